"""Compares two answers for one image: rows of (first's class, second's class, how many)."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from vcm_lightning.metrics.matching import overlap
from vcm_lightning.metrics.outcomes import NOTHING, Integers

USUAL_THRESHOLD = 0.5
LEAST_OVERLAP = 0.5
_NEAR = 0.7, 0.85, 1, 1.15, 1.3


def compare_labels(first: NDArray, second: NDArray) -> Integers:
    """Classes or masks. Pixels without a class in the first are left out."""
    first, second = np.ravel(first).astype(np.int64), np.ravel(second).astype(np.int64)
    cells, counts = np.unique((first << 32 | second)[first >= 0], return_counts=True)
    return np.column_stack([cells >> 32, cells & (2**32 - 1), counts])


def compare_boxes(first: NDArray, second: NDArray, threshold: float) -> Integers:
    """Boxes from the threshold on, matched one to one within a class, as many as can be."""
    first, second = _from(threshold, first), _from(threshold, second)
    left, right = best_pairs(overlaps_within_classes(first, second) >= LEAST_OVERLAP)
    pairs = [(own, own) for own in first[left, 5]]
    pairs += [(own, NOTHING) for own in np.delete(first[:, 5], left)]
    pairs += [(NOTHING, own) for own in np.delete(second[:, 5], right)]
    table = np.array(pairs, np.int64).reshape(-1, 2)
    return np.column_stack(np.unique(table, axis=0, return_counts=True))


def boxes_near_threshold(first: NDArray, second: NDArray, threshold: float) -> Integers:
    """How many of both answers' boxes match, and how many there are, at five thresholds.

    Their ratio is about the agreement, but owes less to the few boxes that score near one.
    """
    first, second = (_from(_NEAR[0] * threshold, rows) for rows in (first, second))
    alike, counts = overlaps_within_classes(first, second) >= LEAST_OVERLAP, np.zeros(2, np.int64)
    for share in _NEAR:
        ours, theirs = (rows[:, 4] >= share * threshold for rows in (first, second))
        counts[0] += 2 * len(best_pairs(alike[ours][:, theirs])[0])
        counts[1] += ours.sum() + theirs.sum()
    return counts


def box_drift(first: NDArray, second: NDArray, threshold: float) -> float:
    """A smooth count of the boxes that changed, which tells settings apart on fewer images.

    A box fades in around the threshold, and a pair shares as much as its overlap.
    """
    first, second = _from(threshold / 2, first), _from(threshold / 2, second)
    ours, theirs = ((rows[:, 4] / threshold - 0.5).clip(0, 1) for rows in (first, second))
    shared = np.minimum(ours[:, None], theirs) * overlaps_within_classes(first, second)
    return float(ours.sum() + theirs.sum() - 2 * shared[best_pairs(shared)].sum())


def _from(score: float, rows: NDArray) -> NDArray:
    return rows[rows[:, 4] >= score]


def overlaps_within_classes(first: NDArray, second: NDArray) -> NDArray:
    """The IoU of every two boxes, or 0 if their classes differ."""
    left, right = np.nonzero(first[:, 5, None] == second[:, 5])
    overlaps = np.zeros((len(first), len(second)))
    overlaps[left, right] = overlap(first[left, :4], second[right, :4], False)
    return overlaps


def best_pairs(gains: NDArray) -> tuple[NDArray, NDArray]:
    left, right = linear_sum_assignment(gains, maximize=True)
    matched = gains[left, right] > 0
    return left[matched], right[matched]
