"""ONNX classifiers and segmenters, and the classifiers and detectors that Ultralytics exports."""

import ast
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import batched_nms, box_convert

from vcm_lightning.compat.torch import one_thread
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.models.adapters.base import (
    OWN_PREPROCESSING,
    Fields,
    OutsideDetector,
    as_logits,
    distinct,
    mask_logits,
)
from vcm_lightning.models.base import Classifier, Model, Segmenter
from vcm_lightning.networks.onnx import OnnxNetwork
from vcm_lightning.predictors.spec import ONNX_NETWORK, ModelSpec
from vcm_lightning.system.hardware import cores_each

# Ultralytics' own defaults for measuring mAP.
_LEAST_SCORE, _MOST_OVERLAP, _MOST_DETECTIONS, _PADDING = 0.001, 0.7, 300, 114


def describe(path: Path) -> Fields:
    network = OnnxNetwork(path)
    stated: Fields = {"network": ONNX_NETWORK}
    planes = network.planes or 3
    if names := _noted(network, "names"):
        names = [names[n] for n in sorted(names)] if isinstance(names, dict) else names
        stated["classes"] = distinct(names)
    if names and {"stride", "imgsz"} & network.metadata.keys():  # Ultralytics'.
        task, size = network.metadata.get("task", "detect"), _size(network)
        if task == "classify":
            crop = ResizeCrop(size[0], size[0]) if size[0] == size[1] else None
            scale = {"mean": (0,) * planes, "std": (1,) * planes}
            return (
                stated | scale | {"task": "classification", "input_size": size, "resize_crop": crop}
            )
        if task not in ("detect", "segment", "pose"):  # The last two have boxes too.
            raise VcmError(
                f"{path}: Ultralytics' task {task} is not read; wrap it as a --predictor"
            )
        return stated | OWN_PREPROCESSING | {"task": "detection"}
    if network.size:
        stated["input_size"] = network.size
    if network.dtype.__name__ == "uint8":  # It normalises by itself.
        stated |= {"mean": (0,) * planes, "std": (1 / 255,) * planes}
    return stated


def build(spec: ModelSpec, path: Path) -> Model:
    kinds: list[type[Model]] = [_Classifier, _Segmenter, _Yolo]
    model = next(kind for kind in kinds if kind.task == spec.task)(OnnxNetwork(path), spec)
    width, height = spec.input_size or (64, 64)
    model(torch.zeros(1, height, width, spec.planes))  # A misfit shows before any work.
    return model


class _Classifier(Classifier):
    network: OnnxNetwork

    def all_outputs(self, images: Tensor) -> tuple[Tensor, ...]:
        [scores] = super().all_outputs(images)
        if scores[0].numel() != len(self.spec.classes):
            raise _misfit(self.network, scores, self.spec)
        return (as_logits(scores.flatten(1)),)


class _Segmenter(Segmenter):
    network: OnnxNetwork

    def all_outputs(self, images: Tensor) -> tuple[Tensor, ...]:
        [scores], count = super().all_outputs(images), len(self.spec.classes)
        if not scores.is_floating_point() and scores.ndim > 2 and scores.max() < count:
            return (mask_logits(scores.reshape(len(scores), *scores[0].squeeze().shape), count),)
        if (
            scores.ndim == 4
            and scores.shape[3] == count
            and (self.network.planes_last or scores.shape[1] != count)
        ):
            scores = scores.movedim(3, 1)
        if scores.ndim != 4 or scores.shape[1] != count:
            raise _misfit(self.network, scores, self.spec)
        return (scores,)


class _Yolo(OutsideDetector):
    """Letterboxes as Ultralytics does. RT-DETR stretches instead."""

    network: OnnxNetwork
    shares_out_images = True

    def seen_size(self, size: tuple[int, int]) -> tuple[int, int]:
        ratio = min(ours / theirs for ours, theirs in zip(_size(self.network), size, strict=True))
        return max(1, round(size[0] * ratio)), max(1, round(size[1] * ratio))

    def detect(self, images: list[Tensor]) -> list[Tensor]:
        threads = min(len(images), cores_each())
        with one_thread():  # Torch's others would spin while ONNX Runtime needs their cores.
            if (self.network.batch or 1) > 1 or 2 * threads <= cores_each() or threads == 1:
                return self._detect(images)
            session = self.network.single_threaded
            with ThreadPoolExecutor(threads) as pool:  # One at a time, they stay in the cache.
                return list(pool.map(lambda image: self._detect([image], session)[0], images))

    def _detect(self, images: Sequence[Tensor], session: Any = None) -> list[Tensor]:
        size, (height, width) = _size(self.network), map(int, images[0].shape[1:])
        fitted = size if self._is_detr else self.seen_size((width, height))
        spare = size[0] - fitted[0], size[1] - fitted[1]
        left, top = spare[0] // 2, spare[1] // 2
        # With the planes last, as they are in memory.
        pixels = torch.stack([image.movedim(0, 2) for image in images]).movedim(3, 1)
        pixels = F.interpolate(pixels.float(), fitted[::-1], mode="bilinear").round_().div_(255)
        padding = left, spare[0] - left, top, spare[1] - top
        pixels = F.pad(pixels.contiguous(), padding, value=_PADDING / 255)
        outputs = self.network(pixels[:, : self.network.planes], session)
        found = list(map(self._rows, outputs.float().cpu()))
        for rows in found:
            corners = (rows[:, :4] - torch.tensor([left, top] * 2)) / torch.tensor(fitted * 2)
            rows[:, :4] = corners.clamp(0, 1) * torch.tensor([width, height] * 2)
        return found

    @property
    def _is_detr(self) -> bool:
        noted = (self.network.metadata.get(key, "") for key in ("head", "description"))
        return any("rtdetr" in text.lower().replace("-", "") for text in noted)

    def _rows(self, output: Tensor) -> Tensor:
        """In pixels of the letterbox."""
        count, network = len(self.spec.classes), self.network
        if self._is_detr:
            if output.shape[1] != 6 or (output[:, 5] % 1).any():
                raise VcmError(f"{network.path}: is from an older Ultralytics; export it again")
            output[:, :4] = box_convert(output[:, :4], "cxcywh", "xyxy") * torch.tensor(
                _size(network) * 2
            )
        if (
            self._is_detr
            or _noted(network, "end2end")
            or (_noted(network, "args") or {}).get("nms")
        ):
            return output[output[:, 4] > _LEAST_SCORE, :6]
        if "task" not in network.metadata and output.shape[1] == 5 + count:  # YOLOv5's objectness.
            output = torch.cat([output[:, :4], output[:, 4:5] * output[:, 5:]], 1).T
        if output.ndim != 2 or len(output) < 4 + count:
            raise _misfit(network, output[None], self.spec)
        output = output[:, output[4 : 4 + count].amax(0) > _LEAST_SCORE]
        boxes = box_convert(output[:4].T, "cxcywh", "xyxy")
        rows = torch.column_stack([boxes, *output[4 : 4 + count].max(0)])
        return rows[
            batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], _MOST_OVERLAP)[:_MOST_DETECTIONS]
        ]


def _noted(network: OnnxNetwork, key: str) -> Any:
    """Ultralytics writes Python literals. Other text is not its own."""
    try:
        value = ast.literal_eval(network.metadata.get(key, "None"))
    except ValueError, SyntaxError, RecursionError, MemoryError, TypeError:
        return None
    return value if isinstance(value, dict | list | bool) else None


def _size(network: OnnxNetwork) -> tuple[int, int]:
    height, width = _noted(network, "imgsz") or (640, 640)
    return network.size or (width, height)


def _misfit(network: OnnxNetwork, outputs: Tensor, spec: ModelSpec) -> VcmError:
    return VcmError(
        f"{network.path}: gives outputs of shape {list(outputs.shape[1:])}, "
        f"not scores for the {len(spec.classes)} classes"
    )
