"""Average precision from detections that have been matched, for any weighting of the images.

A rule is one way of matching. COCO has one for each of `AREAS` and `OVERLAPS`, and Open Images'
comes last. Stored outcomes depend on this order.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Verdicts = NDArray[np.int8]

HIT, MISS, IGNORED = 1, 0, -1
OVERLAPS = np.linspace(0.5, 0.95, 10)
AREAS = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
OPEN_IMAGES = len(AREAS) * len(OVERLAPS)
_RECALLS = np.linspace(0, 1, 101)
_MOST_CELLS = 2**18
"""Of hits × resamples at a time."""


class Ranking(NamedTuple):
    """One class's detections, best first, and its objects. Images are columns of the weights.

    Attributes:
        verdicts: Rules × detections.
        wanted: For each of `AREAS` and then Open Images, whether each object has to be found.
    """

    found_in: NDArray[np.int64]
    verdicts: Verdicts
    objects_in: NDArray[np.int64]
    wanted: NDArray[np.int64]


@dataclass(frozen=True)
class Rankings:
    """What detection has in place of `Counts`: precision cannot be summed over images."""

    classes: list[Ranking]
    weights: Floats

    def average_precision(self, rules: list[int]) -> Floats:
        """Each class's mean over the rules, on the last axis. NaN for a class without objects."""
        by_image = np.ascontiguousarray(np.atleast_2d(self.weights).T, float)
        values = [
            np.mean([_average_precision(ranking, rule, by_image) for rule in rules], axis=0)
            for ranking in self.classes
        ]
        return np.transpose(values).reshape(*self.weights.shape[:-1], len(self.classes))


def coco_rules(area: str = "all", overlap: float | None = None) -> list[int]:
    first = list(AREAS).index(area) * len(OVERLAPS)
    return [first + n for n, own in enumerate(OVERLAPS) if overlap in (None, round(own, 2))]


def _average_precision(ranking: Ranking, rule: int, weights: Floats) -> Floats:
    """`weights` is images × resamples. Only the precision at each hit can matter."""
    wanted = ranking.wanted[rule // len(OVERLAPS)]
    if not wanted.any():
        return np.full(weights.shape[1], np.nan)
    objects = np.bincount(ranking.objects_in, wanted, len(weights)) @ weights
    values = np.where(objects > 0, 0.0, np.nan)
    counted = ranking.verdicts[rule] != IGNORED
    hits = np.flatnonzero(ranking.verdicts[rule][counted] == HIT)
    if not len(hits):
        return values
    images = ranking.found_in[counted][: hits[-1] + 1]
    # A row for each hit, with the images of the detections since the hit before.
    steps = csr_array((np.ones(len(images)), images, np.r_[0, hits + 1]), (len(hits), len(weights)))
    width = max(1, _MOST_CELLS // len(hits))
    for start in range(0, len(values), width):
        part = slice(start, start + width)
        found, tried = weights[images[hits], part].cumsum(0), (steps @ weights[:, part]).cumsum(0)
        precision = found / np.where(tried > 0, tried, 1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        recall = found / np.where(objects[part] > 0, objects[part], 1)
        if rule != OPEN_IMAGES:
            recall = np.searchsorted(_RECALLS, recall, "right") / len(_RECALLS)
        values[part] += (np.diff(recall, axis=0, prepend=0) * envelope).sum(0)
    return values
