"""Weights from our checkpoints, other libraries', plain state dicts and ONNX files."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vcm_lightning import upgrades
from vcm_lightning.datasets.detection.box_classes import COCO_CLASSES
from vcm_lightning.datasets.splits import SplitRule
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.networks.detection.detectron2 import (
    faster_rcnn_resnext101,
    from_detectron2,
    is_detectron2,
)
from vcm_lightning.networks.detection.faster_rcnn import faster_rcnn_resnet50
from vcm_lightning.networks.detection.torchvision_detector import (
    COCO_CLASSES_BY_ID,
    from_torchvision,
    is_published,
    is_torchvision_detector,
)
from vcm_lightning.networks.weights.checkpoint_file import load_checkpoint
from vcm_lightning.networks.weights.mmseg import from_mmseg, is_mmseg
from vcm_lightning.networks.zoo import Preprocessing
from vcm_lightning.predictors.spec import ONNX_NETWORK, ModelSpec
from vcm_lightning.system.files import check_version, damage_named, is_file

CHECKPOINT_VERSION = 2
NETWORK_PREFIX = "model.network."
_COUNT = "num_batches_tracked"
_STATE_KEYS = "state_dict", "model_state_dict", "model"


@dataclass(frozen=True)
class Weights:
    """A file's tensors, and whichever of the spec's fields the file itself states.

    Attributes:
        specialists: Files beside this one whose weights serve one quality each.
        statistics: By quality or by a point's id: tensors that replace those of `state`.
        codec: The `name` of the codec whose qualities those are, and its `best` quality.
        split_rule: How the data was divided for the fit that made them, if that was ours.
        learned_codec: The file of the codec that they were trained with.
    """

    path: Path
    state: dict[str, Tensor]
    stated: dict[str, Any] = field(default_factory=dict)
    specialists: dict[int, Path] = field(default_factory=dict)
    statistics: dict[int | str, dict[str, Tensor]] = field(default_factory=dict)
    codec: dict[str, Any] | None = None
    split_rule: SplitRule | None = None
    learned_codec: bytes | None = None

    def by_quality(self) -> dict[int | str, Weights]:
        """For the qualities that have weights or statistics of their own."""
        adapted = {q: Weights(self.path, self.state | own) for q, own in self.statistics.items()}
        return adapted | {q: read_weights(path) for q, path in self.specialists.items()}

    def load_into(self, network: nn.Module, name: str) -> None:
        ours = self._below_wrapper(network) if self.misfit(network) else self
        if fault := ours.misfit(network):
            raise VcmError(f"{self.path}: does not fit {name} with these classes: {fault}")
        network.load_state_dict(ours.state, strict=False)

    def _below_wrapper(self, network: nn.Module) -> Weights:
        """A training script's module may hold the network under any name, beside other things."""
        needed = [key for key in network.state_dict() if not key.endswith(_COUNT)]
        state = self.state
        if needed and all(f"model.{key}" in needed for key in state if not key.endswith(_COUNT)):
            return replace(self, state={f"model.{key}": value for key, value in state.items()})
        ends = (
            key.removesuffix(first)
            for first in needed[:1]
            for key in state
            if key.endswith(f".{first}")
        )
        prefixes = [prefix for prefix in ends if all(prefix + key in state for key in needed)]
        if len(prefixes) > 1:
            raise VcmError(
                f"{self.path}: holds the network under both {prefixes[0]} and {prefixes[1]}; "
                "save the state dict of the one that you use"
            )
        inner = {
            k.removeprefix(p): v for p in prefixes for k, v in state.items() if k.startswith(p)
        }
        return replace(self, state=inner or state)

    def misfit(self, network: nn.Module) -> str | None:
        """The first way in which these are not the network's weights."""
        needed = network.state_dict()
        faults = [
            f"{key} is {list(self.state[key].shape)} instead of {list(tensor.shape)}"
            if key in self.state
            else f"it lacks {key}"
            for key, tensor in needed.items()
            if (key not in self.state and not key.endswith(_COUNT))
            or (key in self.state and self.state[key].shape != tensor.shape)
        ]
        spare = (key for key in self.state if key not in needed and not key.endswith(_COUNT))
        faults += [f"{key} has no place" for key in spare]
        return faults[0] if faults else None


def read_weights(path: Path, convert: bool = True) -> Weights:
    """Never runs code from the file. `convert` turns other libraries' networks into ours."""
    recognised = _recognised if convert else lambda state, path: Weights(path, state)
    if not is_file(path):
        raise VcmError(f"{path}: no such weights file")
    if path.suffix.lower() == ".onnx":
        return Weights(path, {}, {"network": ONNX_NETWORK})
    if path.suffix.lower() == ".safetensors":
        try:
            return recognised(_unwrapped(load_file(path), path), path)
        except SafetensorError as error:
            raise VcmError(f"{path}: not a safetensors file ({first_line(error)})") from error
    checkpoint = load_checkpoint(path)
    if "vcm" in checkpoint:
        with damage_named(path):
            return _ours(checkpoint, path)
    if convert and is_mmseg(checkpoint):
        try:
            state, classes = from_mmseg(checkpoint)
        except VcmError as error:
            raise VcmError(f"{path}: {error}") from error
        stated = {"task": "segmentation", "network": "deeplabv3plus_resnet50"}
        stated |= vars(Preprocessing(None))
        return Weights(path, state, stated | ({"classes": classes} if classes else {}))
    return recognised(_averaged(checkpoint, path), path)


def stamp(spec: ModelSpec) -> dict[str, Any]:
    """What makes a checkpoint ours, under its key `vcm`."""
    return {"format_version": CHECKPOINT_VERSION, "card": msgspec.to_builtins(spec)}


def stored_spec(checkpoint: dict[str, Any], path: Path) -> ModelSpec:
    """Also brings the checkpoint up to date."""
    check_version(checkpoint.get("vcm"), CHECKPOINT_VERSION, path)
    with damage_named(path):
        return msgspec.convert(upgrades.checkpoint(checkpoint, path)["vcm"]["card"], ModelSpec)


def _ours(checkpoint: dict[str, Any], path: Path) -> Weights:
    spec = stored_spec(checkpoint, path)
    state = {
        key.removeprefix(NETWORK_PREFIX): tensor
        for key, tensor in checkpoint["state_dict"].items()
        if key.startswith(NETWORK_PREFIX)
    }
    ours = checkpoint["vcm"]
    listed = ours.get("specialists", {})
    specialists = {quality: path.with_name(Path(name).name) for quality, name in listed.items()}
    by_quality = specialists, ours.get("statistics", {}), ours.get("codec")
    learned = ours["learned_codec"].numpy().tobytes() if "learned_codec" in ours else None
    return Weights(path, state, vars(spec), *by_quality, ours.get("split"), learned)


def _recognised(state: dict[str, Tensor], path: Path) -> Weights:
    """A state dict states nothing, unless its names give a published detector away."""
    if is_detectron2(state):
        title = "Detectron2's faster_rcnn_X_101_32x8d_FPN"
        return _detector(from_detectron2(state), path, title, faster_rcnn_resnext101, COCO_CLASSES)
    if is_torchvision_detector(state):
        title = "torchvision's fasterrcnn_resnet50_fpn"
        state = from_torchvision(state, is_published(path))
        return _detector(state, path, title, faster_rcnn_resnet50, COCO_CLASSES_BY_ID)
    return Weights(path, state)


def _detector(
    state: dict[str, Tensor],
    path: Path,
    title: str,
    build: Callable[[int, bool], nn.Module],
    coco: tuple[str, ...],
) -> Weights:
    """The file names no classes. As many as `coco` has are taken to be those."""
    scores = state.get("roi_heads.box_predictor.cls_score.bias")
    count = 1 if scores is None else max(1, scores.numel() - 1)
    stated = {"task": "detection", "network": build.__name__} | vars(Preprocessing(None))
    weights = Weights(path, state, stated | ({"classes": coco} if count == len(coco) else {}))
    with torch.device("meta"):
        fault = weights.misfit(build(count, False))
    if fault:
        raise VcmError(f"{path}: is not {title}, the only one supported from there: {fault}")
    return weights


def _averaged(content: dict[str, Any], path: Path) -> dict[str, Tensor]:
    """A moving average of the weights is what training validated, and what timm takes."""
    for key in ("state_dict_ema", "model_ema", "ema_state_dict", "ema"):
        if isinstance(average := content.get(key), dict):
            with suppress(VcmError):  # Some scripts keep other things under these names.
                tensors = {name: value for name, value in average.items() if name != "n_averaged"}
                average = _unwrapped(tensors, path)
                if not any(name in content for name in _STATE_KEYS):
                    return average
                state = _unwrapped(content, path)
                return {name: average.get(name, tensor) for name, tensor in state.items()}
    return _unwrapped(content, path)


def _unwrapped(content: dict[str, Any], path: Path) -> dict[str, Tensor]:
    """The state dict inside what training scripts and `DataParallel` put around it."""
    for key in (*_STATE_KEYS, "module"):
        if isinstance(content.get(key), dict):
            content = content[key]
    if not content or not all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in content.items()
    ):
        raise VcmError(f"{path}: holds no state dict")
    # `torch.compile` can wrap any part.
    state = {re.sub(r"\b_orig_mod\.", "", key): tensor for key, tensor in content.items()}
    for prefix in ("model.", "module.", "model."):
        if all(key.startswith(prefix) for key in state):
            state = {key.removeprefix(prefix): tensor for key, tensor in state.items()}
    return state
