"""A detector's outcome: boxes are matched once, and scored for any choice of images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.metrics.matching import match
from vcm_lightning.metrics.outcomes import Integers, Outcome
from vcm_lightning.metrics.precision import Floats, Ranking, Rankings, Verdicts
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.system.files import digest

if TYPE_CHECKING:
    from vcm_lightning.datasets.listing import Boxes


@dataclass(frozen=True, eq=False)
class DetectionOutcome(Outcome):
    """Made by `judge`. It has no `confusions`.

    Attributes:
        detections: Rows of (image, left, top, right, bottom, score, class), in source pixels.
        verdicts: For each detection and rule of matching: a hit, a miss, or ignored.
        objects: Rows of (image, class), then whether the object has to be found in each of
            COCO's ranges of area, and under Open Images' rule.
    """

    detections: Floats
    verdicts: Verdicts
    objects: Integers

    @classmethod
    def judge(
        cls,
        classes: tuple[str, ...],
        point: OperatingPoint,
        images: Integers,
        pixels: Integers,
        bits: Integers,
        header_bits: Integers,
        detections: Floats,
        truths: Sequence[Boxes],
    ) -> Self:
        """`truths` has the boxes of each of `images`."""
        detections = np.asarray(detections, np.float64).reshape(-1, 7)
        if not np.isin(detections[:, 0], images).all():
            raise ValueError("there are detections in an image that is not among `images`")
        rates, confusions = (pixels, bits, header_bits), np.zeros((0, 4), np.int64)
        matches = match(images, detections, truths)
        return cls("detection", classes, point, images, *rates, confusions, detections, *matches)

    def counts(self, weights: Floats | None = None) -> Rankings:
        return Rankings(self._rankings, self._or_ones(weights))

    def score(self, metric: str, weights: Floats | None = None) -> Floats:
        """Remembered, since resampling takes a second and the advice asks again and again."""
        key = metric, None if weights is None else digest(weights.shape, weights.tobytes())
        if key not in self._scores:
            self._scores[key] = super().score(metric, weights)
        return self._scores[key]

    @cached_property
    def _scores(self) -> dict[tuple[str, str | None], Floats]:
        return {}

    def only(self, images: NDArray[np.integer]) -> Self:
        if np.isin(self.images, images).all():
            return self
        kept = np.isin(self.detections[:, 0], images)
        return replace(
            super().only(images),
            detections=self.detections[kept],
            verdicts=self.verdicts[kept],
            objects=self.objects[np.isin(self.objects[:, 0], images)],
        )

    def _truths(self) -> Integers:
        return self.objects

    @cached_property
    def _rankings(self) -> list[Ranking]:
        image, score, label = self.detections[:, [0, 5, 6]].T
        order = np.lexsort((image, -score, label))
        edges = np.searchsorted(label[order], np.arange(len(self.classes) + 1))
        rankings = []
        for index in range(len(self.classes)):
            ours = order[edges[index] : edges[index + 1]]
            objects = self.objects[self.objects[:, 1] == index]
            found_in, objects_in = (
                np.searchsorted(self.images, owners) for owners in (image[ours], objects[:, 0])
            )
            verdicts = np.ascontiguousarray(self.verdicts[ours].T)
            rankings.append(Ranking(found_in, verdicts, objects_in, objects[:, 2:].T))
        return rankings
