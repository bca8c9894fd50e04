"""BD-rates between a study's procedures, with their intervals, and what each cost to train."""

from typing import NamedTuple

from vcm_lightning.results.records import COMPACT_ANCHOR, SCOUT, SHRINK, Records
from vcm_lightning.results.runs import Point
from vcm_lightning.results.savings import SEEDS_FOR_NOISE, Bootstrap, Curves, Saving

CLOSE_WITHOUT_SEEDS = 10.0
"""BD-rates nearer than this many points can swap places between seeds."""
RIVALS = {"emsfc_rate_aware": "emsfc_bottom_up"}
"""What a procedure sets out to improve on, where that is not the study's anchor."""


class Entry(NamedTuple):
    procedure: str
    codec: str


class Comparison:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.anchor = Entry(records.manifest["anchor"], records.codecs[0])
        tested = {Entry(p.procedure, p.record.run.codec) for p in records.points("test")}
        entries = [Entry(name, codec) for codec in records.codecs for name in records.procedures]
        self.entries = [entry for entry in entries if entry in tested]
        self.curves = {entry: records.curves(*entry) for entry in self.entries}
        images = records.points("test")[0].outcome("test").images
        self.bootstrap = Bootstrap(records.blocks(images), records.scoring.curve)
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
        if entry.procedure == COMPACT_ANCHOR:
            return self.cost(self.anchor)
        whole = [point for curve in self.curves[entry].values() for point in curve]
        runs = dict.fromkeys(point.record for point in whole or self.points(entry))
        seeds = {record.run.seed for record in runs}
        if entry.procedure == SHRINK:  # Its fits go on from the scouts' weights.
            ours = {(SCOUT, record.run.seed, record.run.variant) for record in runs}
            runs |= dict.fromkeys(
                r for r in self.records.all if (r.run.procedure, r.run.seed, r.run.variant) in ours
            )
        fits, count = [record.fit for record in runs if record.fit], len(seeds) or 1
        return {
            key: sum(fit[key] for fit in fits) / count for key in ("epochs", "steps", "seconds")
        }

    def outcomes(self, entry: Entry) -> Curves:
        curves = self.curves.get(entry, {})
        return {seed: [p.outcome("test") for p in curve] for seed, curve in curves.items()}

    def between(self, anchor: Entry, entry: Entry, bare: bool = False) -> Saving:
        if not self.curves.get(entry):
            return Saving(reason="it has no single point for each quality")
        if not self.curves.get(anchor):
            return Saving(reason=f"the anchor, {anchor.procedure}, has not run")
        if entry == anchor:
            return Saving(0.0, (0.0, 0.0), len(self.curves[anchor]))
        return self.bootstrap.saving(self.outcomes(anchor), self.outcomes(entry), bare)

    def against_rival(self, entry: Entry) -> Saving | None:
        """Without the parameter sets."""
        rival = Entry(RIVALS.get(entry.procedure, ""), entry.codec)
        return self.between(rival, entry, bare=True) if rival in self.curves else None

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
