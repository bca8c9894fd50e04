"""BD-rates between a study's procedures, with their intervals, and what each cost to train."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from vcm_lightning.metrics.bdrate import MeaninglessError, bd_rate, bd_rate_or_nan
from vcm_lightning.metrics.scores import Floats
from vcm_lightning.results.records import Point, Records
from vcm_lightning.results.resampling import FEWEST_GROUPS, interval_around, resampling_weights

SEEDS_FOR_NOISE = 3
MOST_UNDEFINED_RESAMPLES = 0.1
CLOSE_WITHOUT_SEEDS = 10.0
"""BD-rates nearer than this many points can swap places between seeds."""


class Entry(NamedTuple):
    procedure: str
    codec: str


@dataclass(frozen=True)
class Saving:
    """A BD-rate in percent with its 95% interval, or the reason that there is none."""

    percent: float | None = None
    interval: tuple[float, float] | None = None
    seeds: int = 0
    reason: str | None = None


class Comparison:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.anchor = Entry(records.manifest["anchor"], records.codecs[0])
        tested = {Entry(p.procedure, p.record.run.codec) for p in records.points("test")}
        entries = [Entry(name, codec) for codec in records.codecs for name in records.procedures]
        self.entries = [entry for entry in entries if entry in tested]
        self.curves = {entry: records.curves(*entry) for entry in self.entries}
        self._samples: dict[Entry, dict[int, Floats]] = {}
        self.savings = {entry: self.between(self.anchor, entry) for entry in self.entries}
        self.bare_savings: dict[Entry, Saving] = {}
        """Without the parameter sets, where the anchor's codec has any."""
        if any(point.outcome("test").header_bits.max() > 0 for point in self.points(self.anchor)):
            self.bare_savings = {e: self.between(self.anchor, e, bare=True) for e in self.entries}

    def name(self, entry: Entry) -> str:
        if len({other.procedure for other in self.entries}) == len(self.entries):
            return entry.procedure
        return entry.codec if len(self.records.procedures) == 1 else " ".join(entry)

    def points(self, entry: Entry) -> list[Point]:
        return self.records.tested(*entry)

    def cost(self, entry: Entry) -> dict[str, float]:
        """Epochs, steps and seconds: the sum over a seed's fits, as a mean over finished seeds."""
        whole = [point for curve in self.curves[entry].values() for point in curve]
        runs = dict.fromkeys(point.record for point in whole or self.points(entry))
        seeds = len({record.run.seed for record in runs}) or 1
        fits = [record.fit for record in runs if record.fit]
        return {
            key: sum(fit[key] for fit in fits) / seeds for key in ("epochs", "steps", "seconds")
        }

    def between(self, anchor: Entry, entry: Entry, bare: bool = False) -> Saving:
        """Between the curves' means over the seeds that both have. `bare` drops parameter sets."""
        if not self.curves.get(entry):
            return Saving(reason="it has no single point for each quality")
        if not self.curves.get(anchor):
            return Saving(reason=f"the anchor, {anchor.procedure}, has not run")
        if entry == anchor:
            return Saving(0.0, (0.0, 0.0), len(self.curves[anchor]))
        if len(np.unique(self._groups)) < FEWEST_GROUPS:
            return Saving(reason="the test split has too few independent images or groups")
        sides = [self._resampled(anchor), self._resampled(entry)]
        shared = sorted(sides[0].keys() & sides[1].keys())
        stacks = [np.stack([side[seed] for seed in shared or side]) for side in sides]
        stacks = [stack[:, :, [int(bare), 2]] for stack in stacks]
        try:
            return _saving(stacks[0], stacks[1], len(shared))
        except MeaninglessError as error:
            return Saving(seeds=len(shared), reason=str(error))

    def verdict(self) -> str | None:
        """Names a winner only if it beats each of the others beyond doubt."""
        known = {e: s.percent for e, s in self.savings.items() if s.percent is not None}
        if len(known) < 2:
            return None
        leader, *others = sorted(known, key=known.__getitem__)
        close = [leader]
        for other in others:
            gap = self.between(other, leader)
            margin = 0 if gap.seeds >= SEEDS_FOR_NOISE else CLOSE_WITHOUT_SEEDS
            if (
                gap.percent is None
                or not gap.interval
                or gap.interval[1] >= 0
                or -gap.percent < margin
            ):
                close.append(other)
        if len(close) == 1:
            return f"Of those with a BD-rate, {self.name(leader)} needs the fewest bits."
        names = [self.name(entry) for entry in self.entries if entry in close]
        return f"No winner: {', '.join(names[:-1])} and {names[-1]} are too close to tell apart."

    @cached_property
    def _groups(self) -> NDArray[np.integer]:
        return self.records.images["groups"][self.records.points("test")[0].outcome("test").images]

    @cached_property
    def _weights(self) -> Floats:
        """The first row is the test split as it is; the rest are resamples."""
        return np.vstack([np.ones(len(self._groups)), resampling_weights(self._groups)])

    def _resampled(self, entry: Entry) -> dict[int, Floats]:
        """For each seed: resamples × (rate, bare rate, accuracy) × qualities."""
        if entry not in self._samples:
            metric, weights = self.records.scoring.curve, self._weights
            self._samples[entry] = {
                seed: np.transpose(
                    [
                        (o.bpp(weights), o.bpp(weights, bare=True), o.score(metric, weights))
                        for o in (p.outcome("test") for p in curve)
                    ]
                )
                for seed, curve in self.curves[entry].items()
            }
        return self._samples[entry]


def _saving(anchors: Floats, tests: Floats, shared_seeds: int) -> Saving:
    """Both are seeds × resamples × (rate, accuracy) × qualities."""
    anchor, test = anchors.mean(0), tests.mean(0)
    for name, curves in (("the anchor's", anchor), ("its", test)):
        rise = curves[:, 1, 0] - curves[:, 1, -1]
        if interval_around(rise[0], rise[1:])[0] <= 0:
            raise MeaninglessError(
                f"{name} curve is flat within noise: the best quality is not surely more "
                "accurate than the worst"
            )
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
    return Saving(percent, (float(low), float(high)), shared_seeds)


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
