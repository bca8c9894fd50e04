"""Detectron2's faster_rcnn_X_101_32x8d_FPN_3x, and its weights in our names and conventions."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcm_lightning.imaging.images import Size, resize
from vcm_lightning.networks.detection.faster_rcnn import Design, FasterRcnn, resnet_backbone
from vcm_lightning.networks.detection.regions import ExactAnchors, Pooler
from vcm_lightning.networks.weights.checkpoint_file import renamed

DESIGN = Design(proposals=(1000, 1000))
BLOCKS = 3, 4, 23, 3

_RENAMES = (
    (r"^backbone\.bottom_up\.(stem\.)?", "backbone."),
    *((rf"^backbone\.res{n + 2}\.", f"backbone.layer{n + 1}.") for n in range(4)),
    *((rf"^backbone\.fpn_lateral{n + 2}\.", f"fpn.inner_blocks.{n}.0.") for n in range(4)),
    *((rf"^backbone\.fpn_output{n + 2}\.", f"fpn.layer_blocks.{n}.0.") for n in range(4)),
    (r"\.conv(\d)\.norm\.", r".bn\1."),
    (r"\.shortcut\.norm\.", ".downsample.1."),
    (r"\.shortcut\.", ".downsample.0."),
    (r"^proposal_generator\.rpn_head\.conv\.", "rpn.head.conv.0.0."),
    (r"^proposal_generator\.rpn_head\.objectness_logits\.", "rpn.head.cls_logits."),
    (r"^proposal_generator\.rpn_head\.anchor_deltas\.", "rpn.head.bbox_pred."),
    (r"\.box_head\.fc1\.", ".box_head.fc6."),
    (r"\.box_head\.fc2\.", ".box_head.fc7."),
)
# Constants of the config, which older versions saved as well.
_SETTINGS = "proposal_generator.anchor_generator.", "pixel_mean", "pixel_std"


class Detectron2Rcnn(FasterRcnn):
    """Resizes as Detectron2 does: to the nearest pixel, and with Pillow's filter."""

    def fitted(self, size: Size) -> Size:
        assert self.design.sides is not None
        shorter, longest = self.design.sides
        # In two steps, as the rounding error decides sides that end in exactly a half.
        sides = [shorter if side == min(size) else shorter / min(size) * side for side in size]
        shrink = min(1, longest / max(sides))
        width, height = (max(1, int(side * shrink + 0.5)) for side in sides)
        return width, height

    def fit(self, image: Tensor) -> Tensor:
        size = self.fitted((image.shape[3], image.shape[2]))
        if image.is_floating_point():  # The same filter, without its rounding.
            return F.interpolate(image.float(), size[::-1], mode="bilinear", antialias=True)
        # Torch's 8-bit resize rounds differently from Pillow's.
        planes = np.stack([resize(plane, size) for plane in image[0].cpu().numpy()])
        return torch.from_numpy(planes)[None].to(image.device)


def faster_rcnn_resnext101(classes: int, pretrained: bool = True) -> FasterRcnn:
    """Detectron2's X101-FPN. `pretrained` starts the backbone from ImageNet."""
    anchors = ExactAnchors((32, 64, 128, 256, 512), (0.5, 1.0, 2.0))
    name = "resnext101_32x8d.tv_in1k"
    backbone = resnet_backbone(name, pretrained, frozen_norms=True, layers=BLOCKS)
    return Detectron2Rcnn(backbone, classes, DESIGN, anchors, Pooler(samples=0, aligned=True))


def is_detectron2(state: dict[str, Tensor]) -> bool:
    return any(key.startswith(("backbone.bottom_up.", "proposal_generator.")) for key in state)


def from_detectron2(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Our state dict, for RGB images with ImageNet's mean and std, which are also theirs.

    Weights that we have no place for are kept, for a strict load to report.
    """
    state: dict[str, Tensor] = {}
    for key, tensor in theirs.items():
        if key.startswith(_SETTINGS) or tensor.ndim == 0:  # A norm's count of batches.
            continue
        ours = renamed(key, _RENAMES)
        if key.endswith(".norm.weight"):  # Norms from Caffe2 have their statistics folded in.
            norm = ours.removesuffix("weight")
            state.setdefault(f"{norm}running_mean", torch.zeros_like(tensor))
            state.setdefault(f"{norm}running_var", torch.ones_like(tensor))
        state[ours] = _reordered(key, tensor)
    return state


def _reordered(key: str, tensor: Tensor) -> Tensor:
    if key.endswith(".stem.conv1.weight") and tensor.ndim == 4:  # They feed BGR.
        return tensor.flip(1)
    if ".box_predictor.cls_score." in key:  # Their background is the last class.
        return tensor.roll(1, 0)
    if ".box_predictor.bbox_pred." in key:  # It has no box there, and an unused one here.
        return torch.cat([torch.zeros_like(tensor[:4]), tensor])
    return tensor
