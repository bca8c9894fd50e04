"""What a shrink study adds to the page: the front, the causes of its gain, and the search."""

from collections.abc import Iterator

import numpy as np

from vcm_lightning.codecs.ladder import Rung
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.reports.blocks import Cell, Section, Table
from vcm_lightning.reports.curves import saving_cell
from vcm_lightning.reports.plots import logarithmic_rate, plot, style
from vcm_lightning.results import causes
from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.records import SEARCH, SHRINK, Records


def shrink_sections(comparison: Comparison, steps: list[causes.Cause]) -> Iterator[Section]:
    entry = Entry(SHRINK, comparison.anchor.codec)
    if comparison.curves.get(entry):
        yield _front(comparison, entry)
        yield _causes(comparison, steps)
        yield _search(comparison.records)


def _front(comparison: Comparison, entry: Entry) -> Section:
    records, scoring = comparison.records, comparison.records.scoring
    metrics = list(dict.fromkeys([scoring.curve, scoring.guard]))
    rows: list[list[str | Cell]] = [
        [
            records.heading(seeds[0]),
            Cell(records.sender_label(records.sender(seeds[0])), prose=True),
            f"{seeds[0].outcome('test').bpp():.4f}",
            *(
                f"{100 * np.mean([point.outcome(split).score(metric) for point in seeds]):.2f}"
                for split in ("test", "val")
                for metric in metrics
            ),
        ]
        for seeds in zip(*comparison.curves[entry].values(), strict=True)
    ]
    header = ["An image", "Sender", "Bits a pixel"]
    header += [f"{TITLES[m]}, {split} (%)" for split in ("test", "validation") for m in metrics]
    note = (
        "One model receives them all. A sender is left out if a cheaper one does as well on "
        "validation data. Compact JPEG has Huffman tables fitted to each image."
    )
    return Section("The front", [note], [Table("", header, rows)])


def _causes(comparison: Comparison, steps: list[causes.Cause]) -> Section:
    metric = comparison.records.scoring.curve
    section = Section(
        "Where the gain comes from",
        [
            "Each step changes one thing, and is compared with the step before, on the test split "
            "and for one seed. The sender's steps share one model, the scout, which has had a "
            "short training on senders of every kind. The steps' ranges of accuracy differ, so "
            "their BD-rates need not multiply to the total."
        ],
    )
    rows: list[list[str | Cell]] = [[causes.TITLES[s.name], saving_cell(s.saving)] for s in steps]
    section.tables.append(Table("", ["Step", "BD-rate (95% interval)"], rows))
    section.paragraphs.extend(
        f"Huffman tables and the header change no pixel, and save {-step.change_in_bits:.1f}% of "
        "the anchor's bits."
        for step in steps
        if step.change_in_bits is not None
    )
    curves = {f"+ {step.name.replace('_', ' ')}": step.curve for step in steps}
    if anchor := comparison.outcomes(comparison.anchor):
        curves = {comparison.anchor.procedure: next(iter(anchor.values()))} | curves
    labels = "Rate (bits a pixel)", f"{TITLES[metric]} (%)"
    with plot(section.pictures, "The curve after each step", *labels) as axes:
        for series, (name, curve) in enumerate(curves.items()):
            points = sorted((float(o.bpp()), 100 * float(o.score(metric))) for o in curve)
            axes.plot(*np.transpose(points), label=name, **style(series))
        logarithmic_rate(axes)
    return section


def _search(records: Records) -> Section:
    metric = records.scoring.curve
    tried = [
        (records.sender_label(Rung(**record.run.rungs[number])), outcome)
        for record in records.all
        if record.run.procedure == SEARCH
        for number, outcome in record.outcomes("val").items()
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
    header = ["Bytes an image", "Sender", f"{TITLES[metric]} (%)", "Cross-entropy"]
    caption = f"The {len(rows)} senders that the scout tried on validation data"
    return Section("The search", tables=[Table(caption, header, rows, folded=True)])
