"""The BD-rate between two curves of test outcomes, with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from vcm_lightning.metrics.bdrate import MeaninglessError, bd_rate, bd_rate_or_nan
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import Floats
from vcm_lightning.results.resampling import FEWEST_GROUPS, interval_around, resampling_weights

SEEDS_FOR_NOISE = 3
MOST_UNDEFINED_RESAMPLES = 0.1

Curves = dict[int, list[Outcome]]
"""For each seed, with the most bits first."""


@dataclass(frozen=True)
class BdRate:
    """A BD-rate in percent with its 95% interval, or the reason that there is none."""

    percent: float | None = None
    interval: tuple[float, float] | None = None
    seeds: int = 0
    reason: str | None = None

    @property
    def covers_training(self) -> bool:
        return self.seeds >= SEEDS_FOR_NOISE

    def to_json(self) -> dict[str, object]:
        return {
            "bd_rate": self.percent,
            "bd_rate_interval": self.interval,
            "bd_rate_interval_covers_training": self.covers_training,
            "bd_rate_reason": self.reason,
        }


class Bootstrap:
    """Every curve meets the same resamples of the test images, whose `groups` these are."""

    def __init__(self, groups: NDArray[np.integer], metric: str) -> None:
        self.groups, self.metric = groups, metric
        self._samples: dict[Outcome, Floats] = {}

    def bd_rate(self, anchor: Curves, test: Curves, bare: bool = False) -> BdRate:
        """Between the curves' means over the seeds that both have. `bare` drops parameter sets."""
        if len(np.unique(self.groups)) < FEWEST_GROUPS:
            return BdRate(reason="the test split has too few independent images or groups")
        shared = sorted(anchor.keys() & test.keys())
        anchors, tests = (
            np.stack([self._resampled(side[seed]) for seed in shared or side])[:, :, [int(bare), 2]]
            for side in (anchor, test)
        )
        try:
            return _with_interval(anchors, tests, len(shared))
        except MeaninglessError as error:
            return BdRate(seeds=len(shared), reason=str(error))

    @cached_property
    def _weights(self) -> Floats:
        """The first row is the test split as it is; the rest are resamples."""
        return np.vstack([np.ones(len(self.groups)), resampling_weights(self.groups)])

    def _resampled(self, curve: Sequence[Outcome]) -> Floats:
        """Resamples × (rate, bare rate, accuracy) × qualities."""
        weights = self._weights
        for one in set(curve) - self._samples.keys():
            figures = one.bpp(weights), one.bpp(weights, bare=True), one.score(self.metric, weights)
            self._samples[one] = np.array(figures)
        return np.transpose([self._samples[outcome] for outcome in curve])


def _with_interval(anchors: Floats, tests: Floats, shared_seeds: int) -> BdRate:
    """Both are seeds × resamples × (rate, accuracy) × qualities."""
    anchor, test = anchors.mean(0), tests.mean(0)
    for name, curves in (("the anchor's", anchor), ("its", test)):
        rise = curves[:, 1, 0] - curves[:, 1, -1]
        if interval_around(rise[0], rise[1:])[0] <= 0:
            raise MeaninglessError(f"{name} settings are all about as accurate")
    percent = bd_rate(tuple(anchor[0]), tuple(test[0]))
    resampled = np.array(
        [bd_rate_or_nan(tuple(a), tuple(t)) for a, t in zip(anchor[1:], test[1:], strict=True)]
    )
    if np.isnan(resampled).mean() > MOST_UNDEFINED_RESAMPLES:
        raise MeaninglessError("whether the curves overlap depends on the choice of test images")
    # Errors add on the logarithm of the rate's ratio, which also keeps the interval above −100%.
    centre = np.log1p(percent / 100)
    spread = np.abs(interval_around(0, np.log1p(resampled / 100)))
    if shared_seeds >= SEEDS_FOR_NOISE:
        spread = np.hypot(spread, _seed_noise(anchors[:, 0], tests[:, 0]))
    low, high = 100 * np.expm1(centre + spread * (-1, 1))
    return BdRate(percent, (float(low), float(high)), shared_seeds)


def _seed_noise(anchors: Floats, tests: Floats) -> float:
    """Half a 95% interval: Student's t on the jackknife over the seeds."""
    count = len(anchors)
    without_one = [
        bd_rate_or_nan(*(tuple(np.delete(side, seed, 0).mean(0)) for side in (anchors, tests)))
        for seed in range(count)
    ]
    if np.isnan(without_one).any():
        raise MeaninglessError("whether the curves overlap depends on the seed")
    error = np.sqrt((count - 1) * np.var(np.log1p(np.array(without_one) / 100)))
    return float(stdtrit(count - 1, 0.975) * error)
