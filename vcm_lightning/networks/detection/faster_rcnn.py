"""Faster R-CNN with a feature pyramid, from torchvision's parts, cut at P2 to P5."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import timm
import torch
import torch.nn.functional as F
from timm.utils import freeze
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import FeaturePyramidNetwork

from vcm_lightning.imaging.images import Size
from vcm_lightning.networks.detection.regions import (
    POOLED_SIDE,
    STRIDES,
    ExactAnchors,
    Pooler,
    ProposalHead,
)
from vcm_lightning.networks.hub import timm_network

Pyramid = list[Tensor]
"""P2 to P5, each N × channels × height × width."""

MOST_DETECTIONS = 100


@dataclass(frozen=True)
class Design:
    """The defaults are torchvision's. Pairs are for training, then for testing.

    Attributes:
        width: The channels of each level of the pyramid.
        hidden: The width of the box head.
        sides: Images are scaled to this shorter side, but not beyond this longer one.
        multiple: They are then padded to a multiple of this.
        candidates: Proposals from each level, before overlapping ones are dropped.
        proposals: How many are kept.
        sampled: How many anchors, and how many proposals, each image trains on.
        least_score: Detections below it are dropped.
    """

    width: int = 256
    hidden: int = 1024
    sides: tuple[int, int] | None = (800, 1333)
    multiple: int = STRIDES[-1]
    candidates: tuple[int, int] = (2000, 1000)
    proposals: tuple[int, int] = (2000, 1000)
    sampled: tuple[int, int] = (256, 512)
    least_score: float = 0.05


class TrainingPass(NamedTuple):
    """A training pass: its losses, the proposals that it sampled, and their class logits."""

    losses: dict[str, Tensor]
    regions: list[Tensor]
    logits: Tensor


class FasterRcnn(nn.Module):
    """Boxes are in pixels of the fitted images, and class 0 is the background."""

    def __init__(
        self, backbone: Any, classes: int, design: Design, anchors: AnchorGenerator, pooler: Pooler
    ) -> None:
        super().__init__()
        self.design = design
        self.backbone = backbone
        self.fpn = FeaturePyramidNetwork(backbone.feature_info.channels(), design.width)
        self.rpn = RegionProposalNetwork(
            anchors,
            ProposalHead(design.width, anchors.num_anchors_per_location()[0]),
            fg_iou_thresh=0.7,
            bg_iou_thresh=0.3,
            batch_size_per_image=design.sampled[0],
            positive_fraction=0.5,
            pre_nms_top_n=dict(zip(("training", "testing"), design.candidates, strict=True)),
            post_nms_top_n=dict(zip(("training", "testing"), design.proposals, strict=True)),
            nms_thresh=0.7,
        )
        self.roi_heads = RoIHeads(
            pooler,
            TwoMLPHead(design.width * POOLED_SIDE**2, design.hidden),
            FastRCNNPredictor(design.hidden, classes + 1),
            fg_iou_thresh=0.5,
            bg_iou_thresh=0.5,
            batch_size_per_image=design.sampled[1],
            positive_fraction=0.25,
            bbox_reg_weights=None,
            score_thresh=design.least_score,
            nms_thresh=0.5,
            detections_per_img=MOST_DETECTIONS,
        )

    def fitted(self, size: Size) -> Size:
        """The size at which the backbone sees an image, before padding."""
        if self.design.sides is None:
            return size
        scale = min(self.design.sides[0] / min(size), self.design.sides[1] / max(size))
        return max(1, int(size[0] * scale)), max(1, int(size[1] * scale))

    def fit(self, image: Tensor) -> Tensor:
        """Scales 1 × planes × height × width, with values from 0 to 255."""
        width, height = self.fitted((image.shape[3], image.shape[2]))
        if image.shape[2:] == (height, width):
            return image
        return F.interpolate(image.float(), (height, width), mode="bilinear")

    def canvas(self, sizes: list[Size]) -> Size:
        """What a batch of fitted images is padded to."""
        step = self.design.multiple
        width, height = (math.ceil(max(side) / step) * step for side in zip(*sizes, strict=True))
        return width, height

    def level_sizes(self, sizes: list[Size]) -> list[tuple[int, int]]:
        """The (height, width) of P2 to P5 for a batch of fitted images."""
        width, height = self.canvas(sizes)
        return [(math.ceil(height / stride), math.ceil(width / stride)) for stride in STRIDES]

    def pyramid(self, inputs: Tensor) -> Pyramid:
        return list(self.fpn(dict(enumerate(self.backbone(inputs)))).values())

    def detect(self, pyramid: Pyramid, sizes: list[Size]) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each image's boxes, scores and classes, best first."""
        regions, _ = self._propose(pyramid, sizes, None)
        logits, offsets = self.classify(pyramid, regions)
        shapes = [size[::-1] for size in sizes]
        found = self.roi_heads.postprocess_detections(logits, offsets, regions, shapes)
        return list(zip(*found, strict=True))

    def learn(
        self, pyramid: Pyramid, sizes: list[Size], truths: list[dict[str, Tensor]]
    ) -> TrainingPass:
        """Each truth has `boxes` and `labels`. The module has to be in training mode."""
        proposals, first = self._propose(pyramid, sizes, truths)
        regions, _, labels, wanted = self.roi_heads.select_training_samples(proposals, truths)
        logits, offsets = self.classify(pyramid, regions)
        cross_entropy, box = fastrcnn_loss(logits, offsets, labels, wanted)
        losses = {
            "objectness": first["loss_objectness"],
            "proposal_box": first["loss_rpn_box_reg"],
            "cross_entropy": cross_entropy,
            "box": box,
        }
        return TrainingPass(losses, regions, logits)

    def classify(self, pyramid: Pyramid, regions: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Class logits and box offsets, with one row for each region of each image."""
        heads = self.roi_heads
        logits, offsets = heads.box_predictor(heads.box_head(heads.box_roi_pool(pyramid, regions)))
        return logits.float(), offsets.float()

    def _propose(
        self, pyramid: Pyramid, sizes: list[Size], truths: list[dict[str, Tensor]] | None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        levels = [level.float() for level in pyramid]  # Anchors take their type.
        levels.append(F.max_pool2d(levels[-1], 1, stride=2))  # P6.
        # The anchors need the canvas's size, but none of its pixels.
        canvas = torch.empty(len(sizes), 0, *self.canvas(sizes)[::-1])
        images = ImageList(canvas, [size[::-1] for size in sizes])
        return self.rpn(images, dict(enumerate(levels)), truths)


def faster_rcnn_resnet50(classes: int, pretrained: bool = True) -> FasterRcnn:
    """torchvision's. `pretrained` starts the backbone from ImageNet."""
    anchors = AnchorGenerator(((32,), (64,), (128,), (256,), (512,)), ((0.5, 1.0, 2.0),) * 5)
    backbone = resnet_backbone("resnet50.tv_in1k", pretrained, frozen_norms=True)
    return FasterRcnn(backbone, classes, Design(), anchors, Pooler())


def faster_rcnn_resnet18(classes: int, pretrained: bool = True) -> FasterRcnn:
    """Light enough to train on a CPU: a narrow pyramid, and images at their own size."""
    design = Design(
        width=64,
        hidden=256,
        sides=None,
        multiple=1,
        candidates=(150, 150),
        proposals=(128, 64),
        sampled=(128, 48),
        least_score=0.01,
    )
    anchors = ExactAnchors((24, 48, 96, 192, 384), (0.25, 0.5, 1.0, 2.0, 4.0))
    backbone = resnet_backbone("resnet18.tv_in1k", pretrained, frozen_norms=False)
    return FasterRcnn(backbone, classes, design, anchors, Pooler(112, samples=1, aligned=True))


def resnet_backbone(name: str, pretrained: bool, frozen_norms: bool, **layout: Any) -> nn.Module:
    """The stem and the first stage never train, as is usual in detection."""
    backbone = timm_network(
        name,
        pretrained,
        features_only=True,
        out_indices=(1, 2, 3, 4),
        zero_init_last=not frozen_norms,
        **layout,
    )
    freeze(backbone, ["conv1", "bn1", "layer1"])
    if frozen_norms:  # Two large images make a poor batch to normalise by.
        timm.layers.freeze_batch_norm_2d(backbone)
    return backbone
