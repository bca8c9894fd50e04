"""Compares two answers for one image: rows of (first's class, second's class, how many)."""

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.metrics.matching import overlap
from vcm_lightning.metrics.outcomes import NOTHING, Integers

USUAL_THRESHOLD = 0.5
LEAST_OVERLAP = 0.5


def compare_labels(first: NDArray, second: NDArray) -> Integers:
    """Classes or masks. Pixels without a class in the first are left out."""
    first, second = np.ravel(first).astype(np.int64), np.ravel(second).astype(np.int64)
    cells, counts = np.unique((first << 32 | second)[first >= 0], return_counts=True)
    return np.column_stack([cells >> 32, cells & (2**32 - 1), counts])


def compare_boxes(first: NDArray, second: NDArray, threshold: float) -> Integers:
    """Boxes from the threshold on, matched one to one within a class, as many as can be."""
    from scipy.optimize import linear_sum_assignment  # It is slow to import.

    first, second = (
        rows[(rows[:, 4] >= threshold) & (rows[:, 5] >= 0)] for rows in (first, second)
    )
    left, right = np.nonzero(first[:, 5, None] == second[:, 5])
    fits = np.zeros((len(first), len(second)), bool)
    fits[left, right] = overlap(first[left, :4], second[right, :4], False) >= LEAST_OVERLAP
    left, right = linear_sum_assignment(fits, maximize=True)
    left, right = left[fits[left, right]], right[fits[left, right]]
    pairs = [(own, own) for own in first[left, 5]]
    pairs += [(own, NOTHING) for own in np.delete(first[:, 5], left)]
    pairs += [(NOTHING, own) for own in np.delete(second[:, 5], right)]
    return np.column_stack(
        np.unique(np.array(pairs, np.int64).reshape(-1, 2), axis=0, return_counts=True)
    )
