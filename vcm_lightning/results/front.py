"""The Pareto front of a shrink study's senders."""

import numpy as np

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.qualities import PRISTINE


def dominated(seeds: list[dict[int, Outcome]], metrics: list[str]) -> set[int]:
    """The senders that a cheaper one equals or beats in each metric, as means over the seeds."""
    means = {
        rung: np.mean([[-s[rung].bpp(), *map(s[rung].score, metrics)] for s in seeds], 0)
        for rung in (seeds[0].keys() - {PRISTINE} if seeds else ())
    }
    return {
        rung
        for rung, ours in means.items()
        if any(other[0] > ours[0] and all(other >= ours) for other in means.values())
    }
