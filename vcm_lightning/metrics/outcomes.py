"""What became of each image at one operating point. Every figure and interval follows from this."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vcm_lightning.metrics.precision import Rankings
from vcm_lightning.metrics.scores import Counts, Floats, Scoring, scoring_of
from vcm_lightning.pipelines import PRISTINE, OperatingPoint

Integers = NDArray[np.int64]
NOTHING = -1
_PER_IMAGE = ("images", "pixels", "bits", "header_bits")


@dataclass(frozen=True, eq=False)
class Outcome:
    """Per-image arrays are in the order of `images`.

    Attributes:
        images: Sorted positions in the catalogue.
        header_bits: -1 for a codec without parameter sets.
        confusions: Rows of (image, true class, predicted class, how many). A box that only one
            side has is `NOTHING` on the other.
        loss: The mean cross-entropy over the whole split, or a detector's `box_drift`. In video,
            a detector's share of unmatched boxes near the threshold.
        reference: What the true classes are: the labels, or the answers on pristine images.
        seconds: In video, how long each frame lasts.
    """

    task: str
    classes: tuple[str, ...]
    point: OperatingPoint
    images: Integers
    pixels: Integers
    bits: Integers
    header_bits: Integers
    confusions: Integers
    loss: float | None = field(default=None, kw_only=True)
    reference: str = field(default="labels", kw_only=True)
    seconds: Floats | None = field(default=None, kw_only=True)

    @property
    def scoring(self) -> Scoring:
        return scoring_of(self.task, self.reference)

    @property
    def quality(self) -> int:
        return self.point.quality

    def counts(self, weights: Floats | None = None) -> Counts | Rankings:
        """Summed over the images, or once for each row of `weights`."""
        weights = self._or_ones(weights)
        return Counts(*(weights @ counts for counts in self._counts_by_image))

    def score(self, metric: str, weights: Floats | None = None) -> Floats:
        return self.scoring.metrics[metric](self.counts(weights))

    def scores(self) -> dict[str, float]:
        scoring, counts = self.scoring, self.counts()
        scores = {name: float(metric(counts)) for name, metric in scoring.metrics.items()}
        if scoring.lists_classes:
            name, metric = scoring.per_class
            for label, value in zip(self.classes, metric(counts), strict=True):
                scores[f"{name.lower()}/{label}"] = float(value)
        return {name: value for name, value in scores.items() if not np.isnan(value)}

    def bpp(self, weights: Floats | None = None, bare: bool = False) -> Floats:
        """`bare` leaves out the parameter sets, which a fixed link would send only once."""
        weights = self._or_ones(weights)
        return (weights @ (self.bits - bare * self.header_bits.clip(0))) / (weights @ self.pixels)

    def kbps(self) -> float:
        assert self.seconds is not None
        return float(self.bits.sum() / self.seconds.sum() / 1000)

    def images_of_classes(self) -> Integers:
        """How many images truly hold each class."""
        held = np.unique(self._truths()[:, :2], axis=0)
        return np.bincount(held[:, 1], minlength=len(self.classes))

    def occupied(self) -> NDArray[np.bool_]:
        """Which images truly hold anything."""
        return np.isin(self.images, self._truths()[:, 0])

    def _truths(self) -> Integers:
        """Rows that begin with an image and a class that it holds."""
        return self.confusions[self.confusions[:, 1] != NOTHING]

    def confusion_matrix(self) -> Integers:
        """True classes down, predicted classes across."""
        matrix = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(matrix, (self.confusions[:, 1], self.confusions[:, 2]), self.confusions[:, 3])
        return matrix

    def only(self, images: NDArray[np.integer]) -> Self:
        kept = np.isin(self.images, images)
        arrays = {name: getattr(self, name)[kept] for name in _PER_IMAGE}
        rows = self.confusions[np.isin(self.confusions[:, 0], images)]
        seconds = None if self.seconds is None else self.seconds[kept]
        return replace(self, **arrays, confusions=rows, seconds=seconds)

    def rows(self) -> list[dict[str, Any]]:
        """One for each metric, with the columns that results files have."""
        coded = self.point != PRISTINE
        totals = {
            "quality": self.point.quality_label,
            "images": len(self.images),
            "pixels": int(self.pixels.sum()),
            "bits": int(self.bits.sum()) if coded else None,
            "bpp": float(self.bpp()) if coded else None,
            "header_bits": int(self.header_bits.sum()) if self.header_bits.min() >= 0 else None,
        }
        if self.seconds is not None:
            totals["kbps"] = self.kbps() if coded else None
        return [totals | {"metric": name, "value": value} for name, value in self.scores().items()]

    def _or_ones(self, weights: Floats | None) -> Floats:
        return np.ones(len(self.images)) if weights is None else weights

    @cached_property
    def _counts_by_image(self) -> list[csr_array]:
        image, truth, predicted, count = self.confusions.T
        row = np.searchsorted(self.images, image)
        shape = len(self.images), len(self.classes)
        entries = (count * (truth == predicted), truth), (count, truth), (count, predicted)
        return [
            csr_array((values * (column != NOTHING), (row, column.clip(0))), shape)
            for values, column in entries
        ]
