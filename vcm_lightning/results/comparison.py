"""BD-rates between a study's procedures, with their intervals, and what each cost to train."""

from typing import ClassVar, NamedTuple

import numpy as np

from vcm_lightning.results.advice_text import size_in_words
from vcm_lightning.results.bd_rates import SEEDS_FOR_NOISE, BdRate, Bootstrap, Curves
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import Result, StoredRun
from vcm_lightning.results.wording import percent, plain_name

CLOSE_WITHOUT_SEEDS = 10.0
"""BD-rates nearer than this many points can swap places between seeds."""
_ABOUT_EQUAL = 0.01


class Entry(NamedTuple):
    procedure: str
    codec: str


class Comparison:
    rivals: ClassVar[dict[str, str]] = {}
    """What a procedure sets out to improve on, where that is not the study's anchor."""

    def __init__(self, study: StudyFolder) -> None:
        self.study = study
        self.anchor = Entry(study.manifest.anchor, study.codecs[0])
        tested = {Entry(p.procedure, p.run.codec) for p in study.results("test")}
        entries = [Entry(name, codec) for codec in study.codecs for name in study.procedures]
        self.entries = [entry for entry in entries if entry in tested]
        self.curves = {entry: study.curves(*entry) for entry in self.entries}
        images = study.results("test")[0].outcome("test").images
        self.bootstrap = Bootstrap(study.blocks(images), study.scoring.curve)
        self.bd_rates = {entry: self.between(self.anchor, entry) for entry in self.entries}
        self.bare_bd_rates: dict[Entry, BdRate] = {}
        """Without the parameter sets, where the anchor's codec has any."""
        if any(
            result.outcome("test").header_bits.max() > 0 for result in self.results(self.anchor)
        ):
            self.bare_bd_rates = {e: self.between(self.anchor, e, bare=True) for e in self.entries}

    def name(self, entry: Entry) -> str:
        plain = plain_name(entry.procedure, bool(self.study.manifest.data.video), entry.codec)
        if len({other.procedure for other in self.entries}) == len(self.entries):
            return plain
        return entry.codec if len(self.study.procedures) == 1 else f"{plain}, {entry.codec}"

    def results(self, entry: Entry) -> list[Result]:
        return self.study.tested(*entry)

    def cost(self, entry: Entry) -> dict[str, float]:
        """Epochs, steps and seconds: the sum over a seed's fits, as a mean over finished seeds."""
        whole = [result for curve in self.curves[entry].values() for result in curve]
        runs = dict.fromkeys(result.record for result in whole or self.results(entry))
        behind = dict.fromkeys(one for record in runs for one in self.fits_behind(record))
        fits = [one.fit for one in behind if one.fit]
        count = len({record.run.seed for record in runs}) or 1
        return {
            key: sum(fit[key] for fit in fits) / count for key in ("epochs", "steps", "seconds")
        }

    def fits_behind(self, record: StoredRun) -> list[StoredRun]:
        """The runs whose training counts towards this one's cost."""
        return [record]

    def outcomes(self, entry: Entry) -> Curves:
        curves = self.curves.get(entry, {})
        return {seed: [p.outcome("test") for p in curve] for seed, curve in curves.items()}

    def between(self, anchor: Entry, entry: Entry, bare: bool = False) -> BdRate:
        if not self.curves.get(entry):
            return BdRate(reason="it has no single point for each quality")
        if not self.curves.get(anchor):
            return BdRate(reason=f"the anchor, {anchor.procedure}, has not run")
        if entry == anchor:
            return BdRate(0.0, (0.0, 0.0), len(self.curves[anchor]))
        return self.bootstrap.bd_rate(self.outcomes(anchor), self.outcomes(entry), bare)

    def sizes_compared(self, anchor: Entry, entry: Entry) -> str | None:
        """For curves without a BD-rate: each one's least size near the accuracy that both reach."""
        metric, sides = self.study.scoring.curve, []
        for own in (entry, anchor):
            points = zip(*self.outcomes(own).values(), strict=True)
            sides.append(
                [(float(np.mean([o.score(metric) for o in seeds])), seeds[0]) for seeds in points]
            )
        if not all(sides):
            return None
        level = min(max(score for score, _ in side) for side in sides) - _ABOUT_EQUAL
        cheapest = (
            min((p for p in side if p[0] >= level), key=lambda p: p[1].bits.sum(), default=side[0])
            for side in sides
        )
        return ", against ".join(f"{size_in_words(o)} at {percent(score)}" for score, o in cheapest)

    def against_rival(self, entry: Entry) -> BdRate | None:
        """Without the parameter sets."""
        rival = Entry(self.rivals.get(entry.procedure, ""), entry.codec)
        return self.between(rival, entry, bare=True) if rival in self.curves else None

    def verdict(self) -> str | None:
        """Names a winner only if it beats each of the others beyond doubt."""
        known = {e: s.percent for e, s in self.bd_rates.items() if s.percent is not None}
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
            return f"{self.name(leader)} needs the fewest bits, of those with a BD-rate."
        names = [self.name(entry) for entry in self.entries if entry in close]
        return f"No winner: {', '.join(names[:-1])} and {names[-1]} are too close to tell apart."
