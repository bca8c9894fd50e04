"""How much a figure owes to the luck of which images were in the test split."""

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.metrics.scores import Floats

RESAMPLES = 400
FEWEST_GROUPS = 5


def resampling_weights(groups: NDArray[np.integer]) -> Floats:
    """Resamples × images: how often a bootstrap drew each. A group's images move together."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    chances = np.full(len(distinct), 1 / len(distinct))
    draws = np.random.default_rng(0).multinomial(len(distinct), chances, RESAMPLES)
    return draws[:, group_of].astype(float)


def interval_around(estimate: float, resampled: Floats) -> tuple[float, float]:
    """The central 95%, moved onto the estimate: classes that drop out bias a macro mean."""
    low, middle, high = np.nanpercentile(resampled, [2.5, 50, 97.5])
    return float(estimate + low - middle), float(estimate + high - middle)
