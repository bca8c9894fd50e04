"""Each task's metrics, from counts summed over a data set.

Counts have the classes on their last axis, and any leading axes for resamples. Detection's metrics
take `Rankings` instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.precision import OPEN_IMAGES, Floats, Rankings, coco_rules

Metric = Callable[[Any], Floats]
"""Takes what the `counts` of its task's outcomes gives."""


class Counts(NamedTuple):
    """For each class: how many images or pixels were right, truly it, and predicted as it."""

    hits: Floats
    truths: Floats
    predicted: Floats


def accuracy(counts: Counts) -> Floats:
    return _ratio(counts.hits.sum(-1), counts.truths.sum(-1), counts.truths.sum(-1) > 0)


def class_precision(counts: Counts) -> Floats:
    return _ratio(counts.hits, counts.predicted, counts.truths > 0)


def class_recall(counts: Counts) -> Floats:
    return _ratio(counts.hits, counts.truths, counts.truths > 0)


def class_f1(counts: Counts) -> Floats:
    return _ratio(2 * counts.hits, counts.truths + counts.predicted, counts.truths > 0)


def class_iou(counts: Counts) -> Floats:
    union = counts.truths + counts.predicted - counts.hits
    return _ratio(counts.hits, union, union > 0)


def pooled_f1(counts: Counts) -> Floats:
    both = counts.truths.sum(-1) + counts.predicted.sum(-1)
    return _ratio(2 * counts.hits.sum(-1), both, both > 0)


def _class_ap(rules: list[int]) -> Metric:
    return partial(Rankings.average_precision, rules=rules)


def _ratio(top: Floats, bottom: Floats, defined: NDArray[np.bool_]) -> Floats:
    """NaN where not `defined`, which keeps a class out of the mean; 0 for any other 0/0."""
    return np.where(defined, top / np.where(bottom > 0, bottom, 1), np.nan)


def _macro(per_class: Metric) -> Metric:
    def mean(counts: Counts | Rankings) -> Floats:
        values = per_class(counts)
        defined = (~np.isnan(values)).sum(-1, dtype=np.float64)
        return _ratio(np.nansum(values, -1), defined, defined > 0)

    return mean


balanced_accuracy = _macro(class_recall)


@dataclass(frozen=True)
class Scoring:
    """How a task is scored.

    Attributes:
        curve: The metric of rate–accuracy curves and BD-rates, and of choices on validation data.
        guard: The metric that recommendations protect, in which rare classes count.
        per_class: The name and function of the figure that shows which class suffers.
        lists_classes: Whether that figure is among the results for every class.
    """

    metrics: dict[str, Metric]
    curve: str
    guard: str
    per_class: tuple[str, Metric]
    lists_classes: bool

    def by(self, metric: str) -> Scoring:
        """With one metric for curves, choices and recommendations."""
        if metric not in self.metrics:
            raise VcmError(f"metric: {metric!r} is not one of {', '.join(self.metrics)}")
        return replace(self, curve=metric, guard=metric)


SCORINGS = {
    "classification": Scoring(
        {
            "top1": accuracy,
            "precision": _macro(class_precision),
            "recall": balanced_accuracy,
            "f1": _macro(class_f1),
        },
        curve="top1",
        guard="f1",
        per_class=("recall", class_recall),
        lists_classes=False,
    ),
    "segmentation": Scoring(
        {"miou": _macro(class_iou), "pixel_accuracy": accuracy},
        curve="miou",
        guard="miou",
        per_class=("IoU", class_iou),
        lists_classes=True,
    ),
    "detection": Scoring(
        {
            "map50": _macro(_class_ap(coco_rules(overlap=0.5))),
            "map": _macro(_class_ap(coco_rules())),
            "map75": _macro(_class_ap(coco_rules(overlap=0.75))),
            "map_small": _macro(_class_ap(coco_rules("small"))),
            "map_medium": _macro(_class_ap(coco_rules("medium"))),
            "map_large": _macro(_class_ap(coco_rules("large"))),
            "map_open_images": _macro(_class_ap([OPEN_IMAGES])),
        },
        curve="map50",
        guard="map50",
        per_class=("AP50", _class_ap(coco_rules(overlap=0.5))),
        lists_classes=True,
    ),
}

AGREEMENT = "agreement"
_AGREEMENTS = {
    "classification": (accuracy, class_recall),
    "segmentation": (_macro(class_iou), class_iou),
    "detection": (pooled_f1, class_f1),
}


def scoring_of(task: str, reference: str) -> Scoring:
    """Against labels, or against the model's own answers on pristine images."""
    if reference == "labels":
        return SCORINGS[task]
    overall, per_class = _AGREEMENTS[task]
    return Scoring({AGREEMENT: overall}, AGREEMENT, AGREEMENT, (AGREEMENT, per_class), False)


TITLES = {
    AGREEMENT: "agreement",
    "top1": "top-1 accuracy",
    "precision": "macro precision",
    "recall": "macro recall",
    "f1": "macro F1",
    "miou": "mIoU",
    "pixel_accuracy": "pixel accuracy",
    "map50": "mAP50",
    "map": "COCO mAP",
    "map75": "mAP75",
    "map_small": "mAP on small objects",
    "map_medium": "mAP on medium objects",
    "map_large": "mAP on large objects",
    "map_open_images": "Open Images mAP",
}
