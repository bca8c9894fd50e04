"""Scores answers that come one image at a time, as a bundle's and a video's do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.listing import IGNORE, Mask
from vcm_lightning.imaging.images import Size, resize_labels
from vcm_lightning.metrics.agreement import compare_boxes, compare_labels
from vcm_lightning.metrics.detections import DetectionOutcome
from vcm_lightning.metrics.outcomes import Integers, Outcome
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.predictors.spec import ModelSpec


class Judge:
    """By the data's labels, or by the pristine answers with this `threshold` for boxes."""

    def __init__(self, data: Catalogue, spec: ModelSpec, threshold: float, labels: bool) -> None:
        self.data, self.spec, self.threshold = data, spec, threshold
        self.order = np.array([*spec.outputs_for(data.listing.classes), IGNORE]) if labels else None

    def rows(self, index: int, size: Size, answer: NDArray, pristine: Any = None) -> NDArray:
        """Of the image with this `index`, which the model saw at this `size`."""
        return np.insert(self._compared(index, size, answer, pristine), 0, index, axis=1)

    def outcome(
        self, point: OperatingPoint, images: Integers, bits: Integers, rows: Sequence[NDArray]
    ) -> Outcome:
        spec, data, table = self.spec, self.data, np.concatenate(rows)
        pixels = np.prod([data.sizes[image] for image in images], axis=1)
        rates = point, images, pixels, bits, np.full_like(bits, -1)
        if self.order is None or spec.task != "detection":
            reference = "pristine" if self.order is None else "labels"
            outcome = Outcome(spec.task, spec.classes, *rates, table, reference=reference)
        else:
            labels: list[Any] = [data.listing.samples[image].label for image in images]
            truths = [boxes.relabelled(self.order) for boxes in labels]
            outcome = DetectionOutcome.judge(spec.classes, *rates, table, truths)
        timeline = getattr(data, "timeline", None)
        return outcome if timeline is None else replace(outcome, seconds=timeline[images, 2])

    def _compared(self, index: int, size: Size, answer: NDArray, pristine: Any) -> NDArray:
        listing, boxes = self.data.listing, self.spec.task == "detection"
        label = listing.samples[index].label
        if self.order is None and boxes:
            return compare_boxes(pristine, answer, self.threshold)
        if self.order is None:
            return compare_labels(pristine, answer)
        if boxes:
            return answer * np.r_[np.tile(np.divide(self.data.sizes[index], size), 2), 1, 1]
        if isinstance(label, Mask) and listing.read_mask:
            truth = self.order[listing.read_mask(label.path)]
            return compare_labels(truth, resize_labels(answer, label.size))
        return compare_labels(self.order[label], answer)  # type: ignore[index]
