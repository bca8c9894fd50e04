"""Classifiers, segmenters and detectors of `transformers`, from the hub or from a folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.images import resize
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.models.adapters.base import (
    OWN_PREPROCESSING,
    Fields,
    OutsideDetector,
    as_rgb,
    distinct,
)
from vcm_lightning.models.base import Classifier, Labeller, Model, Segmenter
from vcm_lightning.networks.hub import ask_once, cached_file
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.system.files import is_folder

_TASKS = {
    "ForImageClassification": "classification",
    "ForSemanticSegmentation": "segmentation",
    "ForObjectDetection": "detection",
}
_KERNELS: dict[int, Literal["bilinear", "bicubic", "lanczos"]] = {
    1: "lanczos",
    2: "bilinear",
    3: "bicubic",
}
_FILES = "config.json", "preprocessor_config.json", "model.safetensors"
_MOST_LEVELS_APART = 1  # As a mean. Two libraries' resizes round differently.


def describe(network: str) -> Fields:
    with _opening(network) as library:
        config, task, processor = _files(library, network)
        stated: Fields = {"task": task, "network": network}
        stated["classes"] = distinct(config.id2label[n] for n in range(config.num_labels))
        return stated | ((task == "classification" and _as_ours(processor)) or OWN_PREPROCESSING)


def build(spec: ModelSpec) -> Model:
    with _opening(spec.network) as library:
        config, task, processor = _files(library, spec.network)
        network, found = getattr(library, config.architectures[0]).from_pretrained(
            _source(spec.network),
            config=config,
            dtype=torch.float32,
            use_kernels=False,
            output_loading_info=True,
        )
    if lacking := sorted(k for k in found["missing_keys"] if "num_batches_tracked" not in k):
        raise VcmError(f"network: the weights of {spec.network} lack {lacking[0]}")
    if config.num_labels != len(spec.classes):
        raise VcmError(f"classes: {spec.network} has {config.num_labels}, not {len(spec.classes)}")
    kinds: list[type[_Processed]] = [_Classifier, _Segmenter, _Detector]
    return next(kind for kind in kinds if kind.task == task)(network, spec, processor)


def saved(model: Any) -> dict[str, bytes]:
    """The files that `from_pretrained` takes."""
    with TemporaryDirectory() as folder:
        model.network.to(memory_format=torch.contiguous_format).save_pretrained(folder)
        model.processor.save_pretrained(folder)
        return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


class _Processed(Model):
    network: Any

    def __init__(self, network: nn.Module, spec: ModelSpec, processor: Any) -> None:
        super().__init__(network, spec)
        self.processor = processor

    def seen_size(self, size: tuple[int, int]) -> tuple[int, int]:
        blank = torch.zeros(3, size[1], size[0], dtype=torch.uint8)
        height, width = self.processor([blank], return_tensors="pt").pixel_values.shape[2:]
        return width, height

    def run(self, images: list[Tensor], **more: Any) -> Any:
        inputs = self.processor(images, return_tensors="pt", input_data_format="channels_first")
        return self.network(**inputs.to(self.scale.device), **more)


class _Labeller(_Processed, Labeller):
    def all_outputs(self, images: Tensor) -> tuple[Tensor, ...]:
        if self.spec.input_size is None:
            return (self.run(as_rgb(images)).logits,)
        inputs = self.normalised(images.permute(0, 3, 1, 2)).contiguous(memory_format=self.layout)
        return (self.network(inputs).logits,)


class _Classifier(_Labeller, Classifier):
    pass


class _Segmenter(_Labeller, Segmenter):
    pass


class _Detector(_Processed, OutsideDetector):
    def detect(self, images: list[Tensor]) -> list[Tensor]:
        outputs, sizes = self.run(images), [tuple(image.shape[1:]) for image in images]
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        found = self.processor.post_process_object_detection(outputs, 0.0, sizes)
        return [torch.column_stack([x["boxes"], x["scores"], x["labels"]]) for x in found]

    def losses(self, images: list[Tensor], truths: list[Tensor]) -> dict[str, Tensor]:
        labels = [
            {"class_labels": rows[:, 5].long(), "boxes": box_convert(rows[:, :4], "xyxy", "cxcywh")}
            for rows in truths
        ]
        return {"detection": self.run(images, labels=labels).loss}


@contextmanager
def _opening(network: str) -> Iterator[Any]:
    try:
        import transformers
    except ImportError as error:
        raise VcmError(f"network: {network} needs vcm-lightning's transformers extra") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except VcmError:
        raise
    except Exception as error:  # The hub's client and each kind of model raise their own kinds.
        raise VcmError(f"network: {network} cannot be loaded ({first_line(error)})") from error


def _files(library: Any, network: str) -> tuple[Any, str, Any]:
    """The config, the task and the image processor. None of them may bring code."""
    stated, _ = library.PreTrainedConfig.get_config_dict(source := _source(network))
    if (
        re.search(r"_implementation': (\{[^}]*)?'[^']*/", repr(stated))
        or "quantization_config" in stated
    ):
        raise VcmError(f"network: {network} needs kernels from elsewhere; wrap it as a --predictor")
    architecture = (stated.get("architectures") or ["model without a stated architecture"])[0]
    task = next((task for ending, task in _TASKS.items() if ending in architecture), None)
    if task is None or not hasattr(library, architecture):
        raise VcmError(
            f"network: {network} is a {architecture}, not one of transformers' own classifiers, "
            "semantic segmenters or detectors; wrap it as a --predictor"
        )
    config = library.AutoConfig.from_pretrained(source, trust_remote_code=False)
    processor = library.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    return config, task, processor


def _source(network: str) -> str:
    """A finished download is read as a folder, so that no later step depends on the hub."""
    if is_folder(Path(network)):
        return network
    config, *others = (cached_file(network, name) for name in _FILES)
    if config and all(others):
        return str(config.parent)
    ask_once(network, _FILES)
    return network


def _as_ours(processor: Any) -> Fields | None:
    """The usual steps, if they give the processor's pixels. The sender can then do the crop."""
    noise = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    probe = resize(noise, (640, 480)).copy()  # torch warns of an array that is read-only.
    theirs = processor([probe], return_tensors="pt").pixel_values[0].permute(1, 2, 0).numpy()
    side, kernel = len(theirs), _KERNELS.get(getattr(processor, "resample", 0))
    mean, std = (getattr(processor, name, ()) or () for name in ("image_mean", "image_std"))
    if not (kernel and theirs.shape == (side, side, 3) and np.shape(mean) == np.shape(std) == (3,)):
        return None
    shortest = processor.size.get("shortest_edge") or processor.size.get("height") or side
    shorts = {max(side, shortest), int(side / (getattr(processor, "crop_pct", None) or 1))}
    crops = [
        ResizeCrop(n, side, kernel=kernel, squash=s) for n in sorted(shorts) for s in (False, True)
    ]
    for crop in crops:
        if np.abs(crop.apply(probe) - 255 * (theirs * std + mean)).mean() < _MOST_LEVELS_APART:
            return {
                "input_size": (side, side),
                "mean": tuple(mean),
                "std": tuple(std),
                "resize_crop": crop,
            }
    return None
