"""The fine-tuning paper's two plots, and the figures behind them."""

from collections import defaultdict

import numpy as np

from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.reports.blocks import Cell, Section, Table
from vcm_lightning.reports.plots import logarithmic_rate, plot, style
from vcm_lightning.results.comparison import SEEDS_FOR_NOISE, Comparison, Entry, Saving
from vcm_lightning.results.wording import duration, sent_size

_WIDE_RANGE_OF_RATES = 6


def rate_section(comparison: Comparison) -> Section:
    records, metric = comparison.records, comparison.records.scoring.curve
    title = TITLES[metric]
    section = Section(
        "Rate and accuracy",
        [f"On the test split, for {sent_size(records.manifest['data'])}; means over the seeds."],
    )
    means = {
        entry: _means(comparison, entry) for entry, curves in comparison.curves.items() if curves
    }
    with plot(
        section.pictures, f"Rate against {title}", "Rate (bits a pixel)", f"{title} (%)"
    ) as axes:
        for entry, points in means.items():
            rates, values = zip(*(points[q] for q in records.qualities(entry.codec)), strict=True)
            axes.plot(
                rates,
                values,
                label=comparison.name(entry),
                **style(comparison.entries.index(entry)),
            )
        if pristine := [points[PRISTINE][1] for points in means.values() if PRISTINE in points]:
            axes.axhline(
                max(pristine),
                color="grey",
                linewidth=1,
                linestyle=(0, (1, 3)),
                label="best pristine",
            )
            axes.update_datalim([(1, max(pristine))], updatex=False)
            axes.autoscale_view()
        drawn = [rate for points in means.values() for rate, _ in points.values() if rate]
        if drawn and max(drawn) > _WIDE_RANGE_OF_RATES * min(drawn):
            logarithmic_rate(axes)
    for codec in records.codecs:
        ours = {entry: points for entry, points in means.items() if entry.codec == codec}
        if not ours:
            continue
        qualities, any_points = [PRISTINE, *records.qualities(codec)], next(iter(ours.values()))
        rows: list[list[str | Cell]] = [
            ["bpp", "", *(f"{any_points[q][0]:.4f}" for q in qualities[1:])]
        ]
        for entry, points in ours.items():
            rows.append(
                [
                    entry.procedure,
                    *(f"{points[q][1]:.2f}" if q in points else "" for q in qualities),
                ]
            )
        header = [codec, *(records.setting(codec, quality) for quality in qualities)]
        section.tables.append(Table(f"The points: {title} (%)", header, rows))
    return section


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
    costs = {entry: comparison.cost(entry) for entry in comparison.entries}
    trained = any(cost["epochs"] for cost in costs.values())
    compared = [s for e, s in comparison.savings.items() if s.interval and e != comparison.anchor]
    if trained and any(saving.seeds < SEEDS_FOR_NOISE for saving in compared):
        section.paragraphs.append(
            "With fewer than three seeds, an interval covers the choice of test images but leaves "
            "out training noise, which is often several points."
        )
    unit = costs.get(comparison.anchor, {}).get("seconds")
    rows: list[list[str | Cell]] = []
    for entry, cost in costs.items():
        points = comparison.points(entry)
        spent = [f"{cost['epochs']:.4g}", f"{cost['steps']:,.0f}", duration(cost["seconds"])]
        relative = f"{cost['seconds'] / unit:.0%}" if unit else ""
        seeds = len({point.record.run.seed for point in points})
        figure = "anchor" if entry == comparison.anchor else _saving(comparison.savings[entry])
        rows.append([comparison.name(entry), figure])
        if trained:
            rows[-1] += [str(seeds), *spent, relative, points[0].record.run.variant]
    header = ["", "BD-rate (95% interval)"]
    header += ["Seeds", "Epochs", "Steps", "Time", "Relative time", "Variant"] * trained
    caption = "Cost is the sum over a procedure's fits, without training on pristine images first."
    section.tables.append(Table(caption if trained else "", header, rows))
    if unit and compared:
        labels = (
            "BD-rate against training time, with 95% intervals",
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


def _means(comparison: Comparison, entry: Entry) -> dict[int, tuple[float, float]]:
    """The rate and the accuracy in percent at each quality, over the seeds with a whole curve."""
    by_quality = defaultdict(list)
    for point in comparison.points(entry):
        if point.record.run.seed in comparison.curves[entry]:
            outcome = point.outcome("test")
            score = outcome.score(comparison.records.scoring.curve)
            by_quality[point.quality].append((outcome.bpp(), 100 * score))
    return {quality: tuple(np.mean(seeds, axis=0)) for quality, seeds in by_quality.items()}


def _saving(saving: Saving) -> Cell:
    if saving.percent is None or saving.interval is None:
        return Cell(f"None: {saving.reason}.", prose=True)
    low, high = saving.interval
    return Cell(f"{saving.percent:+.1f}% ({low:+.1f} to {high:+.1f})".replace("-", "−"))
