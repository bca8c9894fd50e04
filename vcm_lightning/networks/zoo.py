"""Networks by name: ours, and any of timm's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import timm
import torch
from timm.models import PretrainedCfg
from torch import nn

from vcm_lightning.datasets.classification.imagenet import wordnet_ids
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.networks.cnn3 import Cnn3
from vcm_lightning.networks.deeplab import (
    deeplabv3plus_resnet14,
    deeplabv3plus_resnet18,
    deeplabv3plus_resnet50,
)
from vcm_lightning.networks.detection.detectron2 import faster_rcnn_resnext101
from vcm_lightning.networks.detection.faster_rcnn import faster_rcnn_resnet18, faster_rcnn_resnet50
from vcm_lightning.networks.detection.torchvision_detector import COCO_CLASSES_BY_ID, coco_detector
from vcm_lightning.networks.hub import timm_network
from vcm_lightning.predictors.spec import ModelSpec

CNN3 = "cnn3"
CNN3_LONGEST_SIDE = 224
COCO_DETECTOR = faster_rcnn_resnet50.__name__
_BUILDERS: dict[str, tuple[Callable[[int, bool], nn.Module], ...]] = {
    "segmentation": (deeplabv3plus_resnet14, deeplabv3plus_resnet18, deeplabv3plus_resnet50),
    "detection": (faster_rcnn_resnet18, faster_rcnn_resnet50, faster_rcnn_resnext101),
}
_OURS = {task: {build.__name__: build for build in ours} for task, ours in _BUILDERS.items()}


@dataclass(frozen=True)
class Preprocessing:
    input_size: tuple[int, int] | None
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def check_name(task: str, name: str) -> None:
    if task in _OURS:
        if name not in _OURS[task]:
            raise VcmError(f"network: {name!r} is not one of {', '.join(_OURS[task])}")
    elif name != CNN3 and _published(name) is None:
        raise VcmError(f"network: {name!r} is neither {CNN3} nor a classifier in timm")


def usual_preprocessing(name: str, typical_size: tuple[int, int], grey: bool) -> Preprocessing:
    """What the published weights expect; CNN3 has none, so it follows the data."""
    if name == CNN3:
        scale = min(1, CNN3_LONGEST_SIDE / max(typical_size))
        width, height = (max(32, round(side * scale)) for side in typical_size)
        planes = 1 if grey else 3
        return Preprocessing((width, height), (0.5,) * planes, (0.25,) * planes)
    published = _published(name)
    return Preprocessing(None) if published is None else _of_config(published.to_dict())


def stated_preprocessing(module: nn.Module) -> Preprocessing | None:
    """Of a timm network, or of a module around one."""
    configs = (getattr(part, "pretrained_cfg", None) or {} for part in module.modules())
    stated = {_of_config(config) for config in configs if "mean" in config}
    return stated.pop() if len(stated) == 1 else None


def _of_config(config: dict[str, Any]) -> Preprocessing:
    _, height, width = config["input_size"]
    return Preprocessing((width, height), tuple(config["mean"]), tuple(config["std"]))


def published_model(name: str) -> dict[str, Any]:
    """The classes of the published weights where we know them, and a classifier's own crop."""
    classes, config = published_classes(name, ()), _published(name)
    if not (classes and config):
        return {"classes": classes}
    _, height, side = config.input_size
    if height != side:  # Such a network gets the whole image.
        return {"classes": classes, "resize_crop": ResizeCrop()}
    red, green, blue = (round(255 * value) for value in np.resize(config.mean, 3))
    crop = ResizeCrop(
        math.floor(side / config.crop_pct),
        side,
        kernel=config.interpolation,
        squash=config.crop_mode == "squash",
        border=(red, green, blue) if config.crop_mode == "border" else None,
    )
    return {"classes": classes, "resize_crop": crop}


def published_classes(name: str, wanted: tuple[str, ...]) -> tuple[str, ...]:
    """The outputs of the published weights if they serve data of the `wanted` classes, or none."""
    if name == COCO_DETECTOR:  # A detector may know more classes than the data has.
        return COCO_CLASSES_BY_ID if set(wanted) <= set(COCO_CLASSES_BY_ID) else ()
    knows_imagenet = getattr(_published(name), "num_classes", None) == 1000
    return wordnet_ids() if knows_imagenet and wanted in ((), wordnet_ids()) else ()


def create_network(spec: ModelSpec, pretrained: bool, keep_head: bool = False) -> nn.Module:
    """`pretrained` loads the published weights, and `keep_head` their classifier too."""
    check_name(spec.task, spec.network)
    count = len(spec.classes)
    if spec.network == CNN3:
        return Cnn3(count, spec.planes)
    try:
        if pretrained and spec.network == COCO_DETECTOR:
            return coco_detector(count, keep_head)
        if spec.task in _OURS:
            return _OURS[spec.task][spec.network](count, pretrained)
        network = timm_network(spec.network, pretrained, num_classes=count, in_chans=spec.planes)
    except Exception as error:  # The hub's client raises its own kinds, and its transport's.
        if not pretrained:
            raise
        raise VcmError(
            f"network: the weights of {spec.network} could not be fetched ({first_line(error)}); "
            "--model.pretrained false starts without them"
        ) from error
    if pretrained and not keep_head and count == network.pretrained_cfg["num_classes"]:
        network.reset_classifier(count)
    if network.pretrained_cfg.get("fixed_input_size"):
        _check_size(network, spec)
    return network


def _check_size(network: Any, spec: ModelSpec) -> None:
    """Some of the networks that are said to take one size only take others too."""
    _, height, width = network.pretrained_cfg["input_size"]
    if spec.input_size and spec.input_size != (width, height):
        try:
            with torch.no_grad():
                network.eval()(torch.zeros(1, spec.planes, *spec.input_size[::-1]))
        except (AssertionError, RuntimeError) as error:
            raise VcmError(f"input_size: {spec.network} takes only {width}×{height}") from error
        network.train()


def _published(name: str) -> PretrainedCfg | None:
    try:
        return timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # A tag that this architecture does not have.
        return None
