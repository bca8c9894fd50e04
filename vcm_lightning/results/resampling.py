"""How much a figure owes to the luck of which images were in the test split."""

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.metrics.scores import Floats

RESAMPLES = 400


def resampling_weights(groups: NDArray[np.integer]) -> Floats:
    """Resamples × images, for a Bayesian bootstrap in which a group's images move together.

    No weight is ever zero, so a rare class never drops out of a resample's mean.
    """
    distinct, group_of = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).exponential(size=(RESAMPLES, len(distinct)))[:, group_of]


def central_95(values: Floats) -> tuple[float, float]:
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)
