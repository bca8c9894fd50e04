"""The fine-tuning paper's two plots, and the figures behind them."""

from collections import defaultdict

import numpy as np

from vcm_lightning.metrics.bdrate import MeaninglessError, bd_rate
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.reports.blocks import Cell, Section, Table
from vcm_lightning.reports.plots import logarithmic_rate, plot, style
from vcm_lightning.results.bd_rates import SEEDS_FOR_NOISE, BdRate
from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.curve_file import Points
from vcm_lightning.results.wording import capitalised, duration, plain_name

Means = dict[OperatingPoint, tuple[float, float, float]]
"""For each point: the rate, the rate without parameter sets, and the accuracy in percent."""

_RATE, _BARE_RATE, _SCORE = range(3)
_WIDE_RANGE_OF_RATES = 6


def rate_section(comparison: Comparison, added: dict[str, Points]) -> Section:
    study = comparison.study
    title = TITLES[study.scoring.curve]
    section = Section(
        "Rate and accuracy",
        [f"On the test split, for {study.manifest.data.images}; means over the seeds."],
    )
    means = {
        entry: _means(comparison, entry) for entry, curves in comparison.curves.items() if curves
    }
    _plot_rates(section, comparison, means, _RATE, f"Rate against {title}", added)
    rates = {"Bits a pixel": _RATE}
    if comparison.bare_bd_rates:
        rates["Without parameter sets"] = _BARE_RATE
        _plot_rates(section, comparison, means, _BARE_RATE, "Rate without parameter sets", {})
    for codec in study.codecs:
        # Searched points are described in their study's own sections.
        ours = [e for e in means if e.codec == codec and not comparison.results(e)[0].run.searched]
        points, named = [PRISTINE, *study.manifest.points(codec)], len(study.procedures) > 1
        scores: list[list[str | Cell]] = []
        sizes: list[list[list[str | Cell]]] = []
        for entry in ours:
            name = (
                plain_name(entry.procedure, codec=codec) if named else f"{capitalised(title)} (%)"
            )
            scores.append([name, *(_figure(means[entry].get(p), _SCORE, 2) for p in points)])
            sizes.append(
                [
                    [unit, "", *(_figure(means[entry].get(p), column, 4) for p in points[1:])]
                    for unit, column in rates.items()
                ]
            )
        if sizes and all(own == sizes[0] for own in sizes):  # Procedures on images share them.
            rows = sizes[0] + scores
        else:
            rows = [row for first, own in zip(scores, sizes, strict=True) for row in (first, *own)]
        if rows:
            header = [f"{codec}: {title} (%)" if named else codec, *(p.setting for p in points)]
            section.tables.append(Table(codec if len(study.codecs) > 1 else "", header, rows))
    return section


def _figure(means: tuple[float, ...] | None, column: int, digits: int) -> str:
    return f"{means[column]:.{digits}f}" if means else ""


def _plot_rates(
    section: Section,
    comparison: Comparison,
    means: dict[Entry, Means],
    rate: int,
    caption: str,
    added: dict[str, Points],
) -> None:
    study = comparison.study
    x_label = "Rate (kbit/s)" if study.manifest.data.video else "Rate (bits a pixel)"
    y_label = f"{TITLES[study.scoring.curve]} (%)"
    with plot(section.pictures, caption, x_label, y_label) as axes:
        for entry, results in means.items():
            curve = np.array(sorted(result for q, result in results.items() if q.codec))
            look = style(comparison.entries.index(entry))
            axes.plot(curve[:, rate], curve[:, _SCORE], label=comparison.name(entry), **look)
        for series, (name, other) in enumerate(added.items(), len(comparison.entries)):
            rates, scores = np.transpose(sorted(zip(*other, strict=True)))
            # Matplotlib would hide a label that starts with an underscore.
            axes.plot(rates, 100 * scores, label=f" {name}"[name[0] != "_" :], **style(series))
        if pristine := [
            results[PRISTINE][_SCORE] for results in means.values() if PRISTINE in results
        ]:
            dots = 0, (1, 3)
            axes.axhline(
                max(pristine), color="grey", lw=1, linestyle=dots, label="Without compression"
            )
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


def bd_rate_section(comparison: Comparison, added: dict[str, Points]) -> Section | None:
    if len(comparison.entries) + len(added) < 2:
        return None
    anchor = comparison.name(comparison.anchor)
    section = Section(
        "BD-rates",
        [
            "A BD-rate is the mean change in bits at equal accuracy, so a negative one saves bits. "
            f"The anchor, which the others are compared with, is: {anchor}."
        ],
    )
    if verdict := comparison.verdict():
        section.paragraphs.insert(0, verdict)
    section.paragraphs.extend(
        f"{plain_name(entry.procedure)} against {plain_name(comparison.rivals[entry.procedure])}, "
        "without parameter sets: " + bd_rate_cell(change).text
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
        sizes = comparison.sizes_compared(comparison.anchor, entry)
        figures = [
            "anchor" if entry == comparison.anchor else bd_rate_cell(s[entry], None if n else sizes)
            for n, s in enumerate(bd_rates.values())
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
    for name, curve in added.items():
        rows.append([name, _against_the_anchor(comparison, curve), *[""] * (len(header) - 2)])
    if trained:
        section.paragraphs.append("Training costs leave out the first fit, on pristine images.")
    section.tables.append(Table("", header, rows))
    if unit and compared:
        labels = (
            "BD-rate against training time, with the table's intervals",
            "Training time (% of the anchor's)",
        )
        with plot(section.pictures, *labels, "BD-rate (%)") as axes:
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


def _against_the_anchor(comparison: Comparison, curve: Points) -> Cell:
    """Of a curve from elsewhere, whose images are not known."""
    means = [own for point, own in _means(comparison, comparison.anchor).items() if point.codec]
    try:
        anchor = [own[_RATE] for own in means], [own[_SCORE] / 100 for own in means]
        return Cell(f"{bd_rate(anchor, curve):+.1f}% (no interval)".replace("-", "−"))
    except MeaninglessError as error:
        return bd_rate_cell(BdRate(reason=str(error)))


def bd_rate_cell(change: BdRate, sizes: str | None = None) -> Cell:
    """`sizes` stand in where there is no BD-rate."""
    if change.percent is None or change.interval is None:
        instead = f" Compare the sizes: {sizes}." if sizes else ""
        return Cell(f"No BD-rate: {change.reason}.{instead}", prose=True)
    low, high = change.interval
    return Cell(f"{change.percent:+.1f}% ({low:+.1f} to {high:+.1f})".replace("-", "−"))
