"""Any Python class that gives answers for a list of images."""

from functools import cache
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vcm_lightning.codecs.own import resolve
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.images import resize_labels
from vcm_lightning.models.adapters.base import (
    OWN_PREPROCESSING,
    Fields,
    OutsideDetector,
    as_logits,
    as_rgb,
    mask_logits,
)
from vcm_lightning.models.base import Classifier, Model, Segmenter
from vcm_lightning.predictors.spec import PREDICTOR_NETWORK, ModelSpec, TaskName

_WANTED = {
    "classification": "a score for each of its {count} classes",
    "segmentation": "a class index below {count} for each pixel",
    "detection": "rows of left, top, right, bottom, score and a class index below {count}",
}


@cache
def load(name: str) -> Any:
    """One instance for the process, as it may hold a device or a connection."""
    try:
        return resolve(name)()
    except Exception as error:  # The user's code may raise anything.
        raise VcmError(f"predictor: {name} cannot be created ({first_line(error)})") from error


def describe(predictor: Any) -> Fields:
    task, classes = (getattr(predictor, name, None) for name in ("task", "classes"))
    if task not in get_args(TaskName) or not isinstance(classes, list | tuple) or not classes:
        raise VcmError(
            f"predictor: {type(predictor).__name__} needs a list of `classes`, and a `task` that "
            f"is one of {', '.join(get_args(TaskName))}"
        )
    stated = {"task": task, "network": PREDICTOR_NETWORK, "classes": tuple(map(str, classes))}
    return stated | OWN_PREPROCESSING


def build(spec: ModelSpec, predictor: Any) -> Model:
    if predictor is None:
        raise VcmError("predictor: this model is your own class; name it with --predictor")
    stated = describe(predictor)
    if (stated["task"], stated["classes"]) != (spec.task, spec.classes):
        raise VcmError("predictor: its task or classes are not those that were measured")
    kinds: list[type[Model]] = [_Classifier, _Segmenter, _Detector]
    return next(kind for kind in kinds if kind.task == spec.task)(_Asker(predictor, spec), spec)


class _Asker(nn.Module):
    """Calls the predictor, and checks its answers."""

    def __init__(self, predictor: Any, spec: ModelSpec) -> None:
        super().__init__()
        self.ask, self.name, self.spec = predictor.__call__, type(predictor).__name__, spec

    def forward(self, images: list[Tensor]) -> list[Tensor]:
        # Copies, since it may draw on them.
        arrays = [np.array(x.permute(1, 2, 0).cpu().numpy(), np.uint8, order="C") for x in images]
        try:
            answers = [torch.as_tensor(_copy(answer)) for answer in self.ask(arrays)]
        except Exception as error:  # The user's code may raise anything.
            reason = f"{type(error).__name__}: {first_line(error)}"
            raise VcmError(f"predictor: {self.name} failed ({reason})") from error
        if len(answers) != len(images):
            raise VcmError(
                f"predictor: {self.name} gave {len(answers)} answers for {len(images)} images"
            )
        return list(map(self._checked, answers))

    def _checked(self, answer: Tensor) -> Tensor:
        task, count = self.spec.task, len(self.spec.classes)
        if task == "classification":
            fits = answer.shape == (count,)
        elif task == "segmentation":
            fits = answer.ndim == 2 and _are_indices(answer, count)
        else:
            answer = answer if answer.numel() else answer.reshape(0, 6)
            fits = answer.shape[1:] == (6,) and _are_indices(answer[:, 5], count)
        if not (fits and answer.isfinite().all()):
            raise VcmError(
                f"predictor: {self.name} gave an array of shape {list(answer.shape)} that is not "
                + _WANTED[task].format(count=count)
            )
        return answer


class _Classifier(Classifier):
    def all_outputs(self, images: Tensor) -> tuple[Tensor, ...]:
        return (as_logits(torch.stack(self.network(as_rgb(images)))).to(images.device),)


class _Segmenter(Segmenter):
    def all_outputs(self, images: Tensor) -> tuple[Tensor, ...]:
        size = images.shape[2], images.shape[1]
        masks = [resize_labels(mask.numpy(), size) for mask in self.network(as_rgb(images))]
        return (
            mask_logits(
                torch.tensor(np.stack(masks), device=images.device), len(self.spec.classes)
            ),
        )


class _Detector(OutsideDetector):
    def detect(self, images: list[Tensor]) -> list[Tensor]:
        return self.network(images)


def _copy(answer: Any) -> NDArray[np.float32]:
    """An engine may write its next answer into the same buffer."""
    return np.array(
        answer.detach().float().cpu().numpy() if isinstance(answer, Tensor) else answer, np.float32
    )


def _are_indices(values: Tensor, count: int) -> bool:
    return bool(((values >= 0) & (values < count) & (values == values.round())).all())
