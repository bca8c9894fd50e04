"""The fine-tuning paper's two plots, and the figures behind them."""

from collections import defaultdict

import numpy as np

from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.reports.blocks import Cell, Section, Table
from vcm_lightning.reports.plots import logarithmic_rate, plot, style
from vcm_lightning.results.bd_rates import SEEDS_FOR_NOISE, BdRate
from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.wording import duration

Means = dict[OperatingPoint, tuple[float, float, float]]
"""For each point: the rate, the rate without parameter sets, and the accuracy in percent."""

_RATE, _BARE_RATE, _SCORE = range(3)
_WIDE_RANGE_OF_RATES = 6


def rate_section(comparison: Comparison) -> Section:
    study = comparison.study
    title = TITLES[study.scoring.curve]
    section = Section(
        "Rate and accuracy",
        [f"On the test split, for {study.manifest.data.images}; means over the seeds."],
    )
    means = {
        entry: _means(comparison, entry) for entry, curves in comparison.curves.items() if curves
    }
    columns = {f"{title} (%)": (_SCORE, 2), "Bits a pixel": (_RATE, 4)}
    _plot_rates(section, comparison, means, _RATE, f"Rate against {title}")
    if comparison.bare_bd_rates:
        columns["Bits a pixel without parameter sets"] = _BARE_RATE, 4
        _plot_rates(section, comparison, means, _BARE_RATE, "The same without parameter sets")
    for codec in study.codecs:
        # Searched points are described in their study's own sections.
        plain = [e for e in means if e.codec == codec and not comparison.results(e)[0].run.searched]
        ours = {e.procedure: means[e] for e in plain}
        for name, (column, digits) in columns.items() if ours else ():
            points = [PRISTINE] * (column == _SCORE) + study.manifest.points(codec)
            header = [codec, *(point.setting for point in points)]
            rows: list[list[str | Cell]] = [
                [procedure, *(_figure(results.get(p), column, digits) for p in points)]
                for procedure, results in ours.items()
            ]
            if column != _SCORE and len(rows) > 1 and len({tuple(row[1:]) for row in rows}) == 1:
                rows = [["all", *rows[0][1:]]]  # Procedures that code images share their rates.
            caption = f"{name}: {codec}" if len(study.codecs) > 1 else name
            section.tables.append(Table(caption, header, rows, folded=column == _BARE_RATE))
    return section


def _figure(means: tuple[float, ...] | None, column: int, digits: int) -> str:
    return f"{means[column]:.{digits}f}" if means else ""


def _plot_rates(
    section: Section, comparison: Comparison, means: dict[Entry, Means], rate: int, caption: str
) -> None:
    study = comparison.study
    x_label = "Rate (kbit/s)" if study.manifest.data.video else "Rate (bits a pixel)"
    y_label = f"{TITLES[study.scoring.curve]} (%)"
    with plot(section.pictures, caption, x_label, y_label) as axes:
        for entry, results in means.items():
            curve = np.array(sorted(result for q, result in results.items() if q.codec))
            look = style(comparison.entries.index(entry))
            axes.plot(curve[:, rate], curve[:, _SCORE], label=comparison.name(entry), **look)
        if pristine := [
            results[PRISTINE][_SCORE] for results in means.values() if PRISTINE in results
        ]:
            dots = 0, (1, 3)
            axes.axhline(max(pristine), color="grey", lw=1, linestyle=dots, label="best pristine")
            axes.update_datalim([(1, max(pristine))], updatex=False)
            axes.autoscale_view()
        drawn = [
            result[rate]
            for results in means.values()
            for result in results.values()
            if result[rate]
        ]
        if drawn and max(drawn) > _WIDE_RANGE_OF_RATES * min(drawn):
            logarithmic_rate(axes)


def bd_rate_section(comparison: Comparison) -> Section | None:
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
        f"{entry.procedure} against {comparison.rivals[entry.procedure]}, without parameter sets: "
        + bd_rate_cell(change).text
        for entry in comparison.entries
        if (change := comparison.against_rival(entry))
    )
    costs = {entry: comparison.cost(entry) for entry in comparison.entries}
    trained = any(cost["epochs"] for cost in costs.values())
    compared = [s for e, s in comparison.bd_rates.items() if s.interval and e != comparison.anchor]
    if trained and any(change.seeds < SEEDS_FOR_NOISE for change in compared):
        section.paragraphs.append(
            "With fewer than three seeds, an interval covers the choice of test images but leaves "
            "out training noise, which can be over ten points."
        )
    bd_rates = {"BD-rate (95% interval)": comparison.bd_rates}
    if comparison.bare_bd_rates:
        bd_rates["Without parameter sets"] = comparison.bare_bd_rates
    unit = costs.get(comparison.anchor, {}).get("seconds")
    rows: list[list[str | Cell]] = []
    for entry, cost in costs.items():
        results = comparison.results(entry)
        spent = [f"{cost['epochs']:.4g}", f"{cost['steps']:,.0f}", duration(cost["seconds"])]
        relative = [f"{cost['seconds'] / unit:.0%}"] if unit else []
        seeds = len({result.run.seed for result in results})
        figures = [
            "anchor" if entry == comparison.anchor else bd_rate_cell(s[entry])
            for s in bd_rates.values()
        ]
        rows.append([comparison.name(entry), *figures])
        if trained:
            rows[-1] += [
                str(seeds),
                *spent,
                *relative,
                Cell(results[0].run.variant, prose=True),
            ]
    header = ["", *bd_rates]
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
            for entry, change in comparison.bd_rates.items():
                if change.percent is not None and change.interval is not None:
                    errors = np.abs(np.subtract(change.interval, change.percent))[:, None]
                    look = style(comparison.entries.index(entry), joined=False)
                    time, name = 100 * costs[entry]["seconds"] / unit, comparison.name(entry)
                    axes.errorbar(time, change.percent, errors, capsize=3, label=name, **look)
    return section


def _means(comparison: Comparison, entry: Entry) -> Means:
    """Over the seeds with a whole curve."""
    by_point = defaultdict(list)
    for result in comparison.results(entry):
        if result.run.seed in comparison.curves[entry]:
            outcome = result.outcome("test")
            score = outcome.score(comparison.study.scoring.curve)
            rate = outcome.bpp() if outcome.seconds is None else np.array(outcome.kbps())
            by_point[result.point].append((rate, outcome.bpp(bare=True), 100 * score))
    return {point: tuple(np.mean(seeds, axis=0)) for point, seeds in by_point.items()}


def bd_rate_cell(change: BdRate) -> Cell:
    if change.percent is None or change.interval is None:
        return Cell(f"None: {change.reason}.", prose=True)
    low, high = change.interval
    covers = "" if change.covers_training else ", over test images only"
    return Cell(f"{change.percent:+.1f}% ({low:+.1f} to {high:+.1f}{covers})".replace("-", "−"))
