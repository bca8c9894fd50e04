"""The fine-tuning paper's two plots, and the figures behind them."""

from collections import defaultdict

import numpy as np

from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.reports.blocks import Cell, Section, Table
from vcm_lightning.reports.plots import logarithmic_rate, plot, style
from vcm_lightning.results.comparison import RIVALS, Comparison, Entry
from vcm_lightning.results.records import COMPACT_ANCHOR, SHRINK
from vcm_lightning.results.savings import SEEDS_FOR_NOISE, Saving
from vcm_lightning.wording import duration, sent_size

Means = dict[int, tuple[float, float, float]]
"""For each quality: the rate, the rate without parameter sets, and the accuracy in percent."""

_RATE, _BARE_RATE, _SCORE = range(3)
_WIDE_RANGE_OF_RATES = 6


def rate_section(comparison: Comparison) -> Section:
    records = comparison.records
    title = TITLES[records.scoring.curve]
    section = Section(
        "Rate and accuracy",
        [f"On the test split, for {sent_size(records.manifest['data'])}; means over the seeds."],
    )
    means = {
        entry: _means(comparison, entry) for entry, curves in comparison.curves.items() if curves
    }
    columns = {f"{title} (%)": (_SCORE, 2), "Bits a pixel": (_RATE, 4)}
    _plot_rates(section, comparison, means, _RATE, f"Rate against {title}")
    if comparison.bare_savings:
        columns["Bits a pixel without parameter sets"] = _BARE_RATE, 4
        _plot_rates(section, comparison, means, _BARE_RATE, "The same without parameter sets")
    if records.manifest["settings"]["study"] == "features":
        section.paragraphs.append("For features, pristine means that the maps are sent uncoded.")
    for codec in records.codecs:
        ours = {e.procedure: points for e, points in means.items() if e.codec == codec}
        for name in (SHRINK, COMPACT_ANCHOR):  # Their senders are described further down.
            ours.pop(name, None)
        for name, (column, digits) in columns.items() if ours else ():
            qualities = [PRISTINE] * (column == _SCORE) + records.qualities(codec)
            header = [codec, *(records.setting(codec, quality) for quality in qualities)]
            rows: list[list[str | Cell]] = [
                [procedure, *(_figure(points.get(q), column, digits) for q in qualities)]
                for procedure, points in ours.items()
            ]
            if column != _SCORE and len(rows) > 1 and len({tuple(row[1:]) for row in rows}) == 1:
                rows = [["all", *rows[0][1:]]]  # Procedures that code images share their rates.
            caption = f"{name}: {codec}" if len(records.codecs) > 1 else name
            section.tables.append(Table(caption, header, rows, folded=column == _BARE_RATE))
    return section


def _figure(point: tuple[float, ...] | None, column: int, digits: int) -> str:
    return f"{point[column]:.{digits}f}" if point else ""


def _plot_rates(
    section: Section, comparison: Comparison, means: dict[Entry, Means], rate: int, caption: str
) -> None:
    records = comparison.records
    y_label = f"{TITLES[records.scoring.curve]} (%)"
    with plot(section.pictures, caption, "Rate (bits a pixel)", y_label) as axes:
        for entry, points in means.items():
            curve = np.array(sorted(point for q, point in points.items() if q != PRISTINE))
            look = style(comparison.entries.index(entry))
            axes.plot(curve[:, rate], curve[:, _SCORE], label=comparison.name(entry), **look)
        if pristine := [
            points[PRISTINE][_SCORE] for points in means.values() if PRISTINE in points
        ]:
            dots = 0, (1, 3)
            axes.axhline(max(pristine), color="grey", lw=1, linestyle=dots, label="best pristine")
            axes.update_datalim([(1, max(pristine))], updatex=False)
            axes.autoscale_view()
        drawn = [
            point[rate] for points in means.values() for point in points.values() if point[rate]
        ]
        if drawn and max(drawn) > _WIDE_RANGE_OF_RATES * min(drawn):
            logarithmic_rate(axes)


def saving_section(comparison: Comparison) -> Section | None:
    if len(comparison.entries) < 2:
        return None
    anchor = comparison.name(comparison.anchor)
    section = Section(
        f"Against {anchor}",
        [
            "BD-rate is the mean change in bits at equal accuracy; negative saves bits. Each "
            "compares the seeds that both sides have."
        ],
    )
    if verdict := comparison.verdict():
        section.paragraphs.insert(0, verdict)
    section.paragraphs.extend(
        f"{entry.procedure} against {RIVALS[entry.procedure]}, without parameter sets: "
        + saving_cell(saving).text
        for entry in comparison.entries
        if (saving := comparison.against_rival(entry))
    )
    costs = {entry: comparison.cost(entry) for entry in comparison.entries}
    trained = any(cost["epochs"] for cost in costs.values())
    compared = [s for e, s in comparison.savings.items() if s.interval and e != comparison.anchor]
    if trained and any(saving.seeds < SEEDS_FOR_NOISE for saving in compared):
        section.paragraphs.append(
            "With fewer than three seeds, an interval covers the choice of test images but leaves "
            "out training noise, which can be over ten points."
        )
    savings = {"BD-rate (95% interval)": comparison.savings}
    if comparison.bare_savings:
        savings["Without parameter sets"] = comparison.bare_savings
    unit = costs.get(comparison.anchor, {}).get("seconds")
    rows: list[list[str | Cell]] = []
    for entry, cost in costs.items():
        points = comparison.points(entry)
        spent = [f"{cost['epochs']:.4g}", f"{cost['steps']:,.0f}", duration(cost["seconds"])]
        relative = [f"{cost['seconds'] / unit:.0%}"] if unit else []
        seeds = len({point.record.run.seed for point in points})
        figures = [
            "anchor" if entry == comparison.anchor else saving_cell(s[entry])
            for s in savings.values()
        ]
        rows.append([comparison.name(entry), *figures])
        if trained:
            rows[-1] += [
                str(seeds),
                *spent,
                *relative,
                Cell(points[0].record.run.variant, prose=True),
            ]
    header = ["", *savings]
    if trained:
        header += ["Seeds", "Epochs", "Steps", "Time", *["Relative time"] * bool(unit), "Variant"]
    caption = "Cost is the sum over a procedure's fits, without training on pristine images first."
    section.tables.append(Table(caption if trained else "", header, rows))
    if unit and compared:
        labels = (
            "BD-rate against training time, with the table's intervals",
            f"Training time (% of {anchor})",
        )
        with plot(section.pictures, *labels, f"BD-rate against {anchor} (%)") as axes:
            axes.axhline(0, color="grey", linewidth=1)
            for entry, saving in comparison.savings.items():
                if saving.percent is not None and saving.interval is not None:
                    errors = np.abs(np.subtract(saving.interval, saving.percent))[:, None]
                    look = style(comparison.entries.index(entry), joined=False)
                    time, name = 100 * costs[entry]["seconds"] / unit, comparison.name(entry)
                    axes.errorbar(time, saving.percent, errors, capsize=3, label=name, **look)
    return section


def _means(comparison: Comparison, entry: Entry) -> Means:
    """Over the seeds with a whole curve."""
    by_quality = defaultdict(list)
    for point in comparison.points(entry):
        if point.record.run.seed in comparison.curves[entry]:
            outcome = point.outcome("test")
            score = outcome.score(comparison.records.scoring.curve)
            by_quality[point.quality].append((outcome.bpp(), outcome.bpp(bare=True), 100 * score))
    return {quality: tuple(np.mean(seeds, axis=0)) for quality, seeds in by_quality.items()}


def saving_cell(saving: Saving) -> Cell:
    if saving.percent is None or saving.interval is None:
        return Cell(f"None: {saving.reason}.", prose=True)
    low, high = saving.interval
    covers = "" if saving.covers_training else ", over test images only"
    return Cell(f"{saving.percent:+.1f}% ({low:+.1f} to {high:+.1f}{covers})".replace("-", "−"))
