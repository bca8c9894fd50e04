"""torchvision's classifiers, segmenters and detectors, with the preprocessing of their weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision import models
from torchvision.transforms.functional import resize

from vcm_lightning.compat.torch import as_published
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.models.adapters.base import OWN_PREPROCESSING, Fields, OutsideDetector, distinct
from vcm_lightning.models.base import Classifier, Model, Segmenter
from vcm_lightning.networks.hub import download_checkpoint
from vcm_lightning.networks.weights.reader import Weights
from vcm_lightning.predictors.spec import TORCHVISION, ModelSpec

_TASKS = {
    "classification": models,
    "segmentation": models.segmentation,
    "detection": models.detection,
}


def describe(network: str) -> Fields:
    task, _, published = _find(network)
    classes, steps = distinct(published.meta["categories"]), published.transforms()
    stated: Fields = {"task": task, "network": network, "classes": classes}
    if task == "detection":  # Its class 0 is the background.
        return stated | OWN_PREPROCESSING | {"classes": classes[1:]}
    stated |= {"input_size": None, "mean": tuple(steps.mean), "std": tuple(steps.std)}
    if task == "segmentation":
        return stated
    [short], [side] = steps.resize_size, steps.crop_size
    crop = ResizeCrop(short, side, kernel=steps.interpolation.value)
    return stated | {"input_size": (side, side), "resize_crop": crop}


def build(spec: ModelSpec, weights: Weights | None) -> Model:
    """With as many classes as the published weights have, the network is built as for those."""
    task, name, published = _find(spec.network)
    count = len(spec.classes) + (task == "detection")
    has_auxiliary_head = not weights or any("aux_classifier." in key for key in weights.state)
    if count == len(published.meta["categories"]):
        network: Any = as_published(name, published, None if weights else _download(published))
    elif weights:
        more: Fields = {} if task == "classification" else {"weights_backbone": None}
        more |= {"aux_loss": True} if has_auxiliary_head else {}
        network = models.get_model(name, weights=None, num_classes=count, **more)
    else:
        raise VcmError(f"classes: {spec.network} has other classes, unless you give its --weights")
    if task == "segmentation" and not has_auxiliary_head:
        network.aux_classifier = None
    if task == "segmentation":
        return _Segmenter(network, spec, published.transforms().resize_size)
    return (_Detector if task == "detection" else Classifier)(network, spec)


class _Segmenter(Segmenter):
    def __init__(self, network: nn.Module, spec: ModelSpec, short_side: list[int]) -> None:
        super().__init__(network, spec)
        self.short_side = short_side

    def seen_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return self.spec.input_size or ResizeCrop(self.short_side[0]).size(size)

    def all_outputs(self, images: Tensor) -> tuple[Tensor, ...]:
        planar = images.permute(0, 3, 1, 2)
        inputs = self.normalised(
            planar if self.spec.input_size else resize(planar, self.short_side)
        )
        return tuple(self.network(inputs.contiguous(memory_format=self.layout)).values())


class _Detector(OutsideDetector):
    network: Any

    def seen_size(self, size: tuple[int, int]) -> tuple[int, int]:
        steps = self.network.transform
        return steps.fixed_size or ResizeCrop(steps.min_size[-1]).size(size)

    def detect(self, images: list[Tensor]) -> list[Tensor]:
        found = self.network([image / 255 for image in images])
        rows = [torch.column_stack([x["boxes"], x["scores"], x["labels"] - 1]) for x in found]
        return [own[own[:, 5] >= 0] for own in rows]

    def losses(self, images: list[Tensor], truths: list[Tensor]) -> dict[str, Tensor]:
        targets = [
            {
                "boxes": rows[:, :4] * rows.new_tensor(image.shape[:0:-1] * 2),
                "labels": rows[:, 5].long() + 1,
            }
            for image, rows in zip(images, truths, strict=True)
        ]
        return self.network([image / 255 for image in images], targets)


def _find(network: str) -> tuple[str, str, Any]:
    """The task, the builder's name and the weights, from such as resnet50.IMAGENET1K_V1."""
    name, _, tag = network.removeprefix(TORCHVISION).partition(".")
    task = next((task for task, part in _TASKS.items() if name in models.list_models(part)), None)
    if task is None:
        raise VcmError(f"network: {name!r} is no classifier, segmenter or detector of torchvision")
    offered = models.get_model_weights(name).__members__
    if (tag or "DEFAULT") not in offered:
        raise VcmError(f"network: {name} has no weights {tag}, only {', '.join(offered)}")
    return task, name, offered[tag or "DEFAULT"]


def _download(published: Any) -> dict[str, Any]:
    try:
        return download_checkpoint(published.url)
    except OSError as error:
        raise VcmError(
            f"network: {published.url} could not be fetched ({first_line(error)}); "
            "download it, and give it as --weights"
        ) from error
