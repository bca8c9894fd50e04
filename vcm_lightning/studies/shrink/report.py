"""What a shrink study adds to the page: the front, the causes of its gain, and the search."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.reports.blocks import Cell, Section, Table, heading
from vcm_lightning.reports.curves import bd_rate_cell
from vcm_lightning.reports.plots import logarithmic_rate, plot, style
from vcm_lightning.reports.report import Report
from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import EVIDENCE_VERSION, StoredRun
from vcm_lightning.results.wording import percent
from vcm_lightning.studies.shrink import causes
from vcm_lightning.system.files import exists, read_json

COSTS = "evidence/learned.json"


class ShrinkReport(Report):
    def sections(self) -> Iterator[Section]:
        entry = Entry(causes.SHRINK, self.anchor.codec)
        if self.curves.get(entry):
            yield _front(self, entry)
            if self._causes:
                yield _causes(self, self._causes)
            yield _search(self.study)
        if self._costs:
            yield _cost_section(self._costs)

    def summary(self) -> dict[str, Any]:
        steps = {
            c.name: {"change_in_bits": c.change_in_bits} | c.bd_rate.to_json() for c in self._causes
        }
        return {name: v for name, v in (("causes", steps), ("learned", self._costs)) if v}

    def fits_behind(self, record: StoredRun) -> list[StoredRun]:
        """Each of shrink's fits goes on from others, and the compact anchor has T0's."""
        run = record.run
        if run.procedure != causes.SHRINK:
            others = self.study.all
            return [r for r in others if r.run.weights == run.weights and r.run.listed and r.fit]
        return [
            other
            for other in self.study.chosen
            if other.run.procedure in (causes.SHRINK, causes.PROXY)
            and (other.run.codec, other.run.seed) == (run.codec, run.seed)
        ]

    @cached_property
    def _costs(self) -> dict[str, Any]:
        path = self.study.folder / COSTS
        return read_json(path, EVIDENCE_VERSION) if exists(path) else {}

    @cached_property
    def _causes(self) -> list[causes.Cause]:
        return causes.causes_of(self)


def _cost_section(costs: dict[str, Any]) -> Section:
    sender, network = costs["sender_operations"], costs["network_operations"]
    paragraphs = [
        f"The sender takes {sender / 1e6:,.1f} million multiply-adds an image, which is "
        f"{percent(sender / network)} of the network's {network / 1e6:,.1f} million.",
        "A sender that ran the whole network would send only its answer, which takes about "
        f"{costs['answer_bytes']:,.0f} bytes without loss.",
    ]
    titles = {"encode": "Encoding", "decode": "Decoding", "network": "The network"}
    rows: list[list[str | Cell]] = [
        [title, f"{1000 * costs['seconds'][name]:,.1f}"] for name, title in titles.items()
    ]
    table = Table("", ["On the CPU, for one test image", "Milliseconds"], rows)
    return Section("What the learned codec costs", paragraphs, [table])


def _front(comparison: Comparison, entry: Entry) -> Section:
    study, scoring = comparison.study, comparison.study.scoring
    metrics = list(dict.fromkeys([scoring.curve, scoring.guard]))
    rows: list[list[str | Cell]] = [
        [
            heading(seeds[0]),
            Cell(study.describe(seeds[0].point), prose=True),
            seeds[0].point.id,
            f"{seeds[0].outcome('test').bpp():.4f}",
            *(
                f"{100 * np.mean([result.outcome(split).score(metric) for result in seeds]):.2f}"
                for split in ("test", "val")
                for metric in metrics
            ),
        ]
        for seeds in zip(*comparison.curves[entry].values(), strict=True)
    ]
    header = ["An image", "Setting", "Its id", "Bits a pixel"]
    header += [f"{TITLES[m]}, {split} (%)" for split in ("test", "validation") for m in metrics]
    note = (
        "A setting is left out if a cheaper one does as well on "
        "validation data. Compact JPEG has Huffman tables fitted to each image."
    )
    return Section("The settings that were found", [note], [Table("", header, rows)])


def _causes(comparison: Comparison, steps: list[causes.Cause]) -> Section:
    metric = comparison.study.scoring.curve
    section = Section(
        "Where the gain comes from",
        [
            "Each step changes one thing, and is compared with the step before, on the test split "
            "and for one seed. The sender's steps share one proxy model, which has had a "
            "short training on settings of every kind. The steps' ranges of accuracy differ, so "
            "their BD-rates need not multiply to the total."
        ],
    )
    rows: list[list[str | Cell]] = [[causes.TITLES[s.name], bd_rate_cell(s.bd_rate)] for s in steps]
    section.tables.append(Table("", ["Step", "BD-rate (95% interval)"], rows))
    section.paragraphs.extend(
        f"Huffman tables and the header change no pixel, and save {-step.change_in_bits:.1f}% of "
        "the anchor's bits."
        for step in steps
        if step.change_in_bits is not None
    )
    curves = {f"+ {causes.TITLES[step.name].partition(',')[0]}": step.curve for step in steps}
    if anchor := comparison.outcomes(comparison.anchor):
        curves = {comparison.name(comparison.anchor): next(iter(anchor.values()))} | curves
    labels = "Rate (bits a pixel)", f"{TITLES[metric]} (%)"
    with plot(section.pictures, "The curve after each step", *labels) as axes:
        for series, (name, curve) in enumerate(curves.items()):
            results = sorted((float(o.bpp()), 100 * float(o.score(metric))) for o in curve)
            axes.plot(*np.transpose(results), label=name, **style(series))
        logarithmic_rate(axes)
    return section


def _search(study: StudyFolder) -> Section:
    metric = study.scoring.curve
    tried = [
        (study.describe(point), outcome)
        for record in study.all
        if record.run.procedure == causes.SEARCH
        for point, outcome in record.outcomes("val").items()
        if point.codec
    ]
    rows: list[list[str | Cell]] = [
        [
            f"{outcome.bits.mean() / 8:,.0f}",
            Cell(label, prose=True),
            f"{100 * outcome.score(metric):.2f}",
            "" if outcome.loss is None else f"{outcome.loss:.4f}",
        ]
        for label, outcome in sorted(tried, key=lambda pair: -pair[1].bits.sum())
    ]
    header = ["Bytes an image", "Setting", f"{TITLES[metric]} (%)", "Loss"]
    caption = f"The {len(rows)} settings that were tried on validation data"
    return Section("The search", tables=[Table(caption, header, rows, folded=True)])
