"""The top of the page: the recommendation in figures, an example, and one plot."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.pipelines.pixels import scaled
from vcm_lightning.pipelines.video import even_size
from vcm_lightning.reports.blocks import Picture
from vcm_lightning.reports.plots import logarithmic_rate, plot, style
from vcm_lightning.results.advice_text import size_in_words
from vcm_lightning.results.comparison import Comparison
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.recommendation import Advisor, Choice
from vcm_lightning.results.runs import Result
from vcm_lightning.results.wording import capitalised, gigabytes_a_day, percent
from vcm_lightning.system.files import exists


class Figure(NamedTuple):
    label: str
    value: str
    note: str


class Answer(NamedTuple):
    """`headline` is the advice's first sentence, and `details` are the others."""

    headline: str
    details: str
    figures: list[Figure]
    example: Picture | None
    plot: Picture


def example_path(study: StudyFolder, result: Result) -> Path:
    return study.folder / "evidence" / f"sent-{result.point.id}.png"


def answer(comparison: Comparison, advisor: Advisor, advice: str) -> Answer:
    headline, *details = re.split(r"(?<=\.) (?=[A-Z])", advice, maxsplit=1)
    figures, example, choice = [], None, advisor.recommended
    if choice:
        figures = _figures(advisor, choice)
        if exists(path := example_path(advisor.study, choice.result)):
            example = Picture.from_png("A test image, as it is and as it arrives", path)
    return Answer(headline, "".join(details), figures, example, _plot(comparison, advisor))


def _figures(advisor: Advisor, choice: Choice) -> list[Figure]:
    data, point = advisor.study.manifest.data, choice.result.point
    sent, source = _as_sent(advisor, choice.result), _as_sent(advisor, advisor.reference)
    smaller = even_size if point.video else scaled
    sizes = dict.fromkeys("{}×{}".format(*smaller(size, point.scale)) for size in data.sent_sizes)
    share = sent.bits.sum() / source.bits.sum()
    change = f"{percent(1 - share)} less than" if share < 1 else "as"
    figures = [
        Figure("Size to send", " to ".join(sizes), "pixels"),
        Figure(
            "Rate" if data.video else "An image",
            size_in_words(sent),
            f"{change} the source's {size_in_words(source)}",
        ),
        Figure(
            capitalised(TITLES[advisor.metric]),
            percent(float(sent.score(advisor.metric))),
            f"{percent(float(source.score(advisor.metric)))} without compression",
        ),
    ]
    if data.video:
        fps = data.video.rates[0] / (point.video.step if point.video else 1)
        figures[0] = figures[0]._replace(note=f"pixels, at {fps:.3g} frames a second")
        days = (f"{gigabytes_a_day(one.kbps())} GB" for one in (sent, source))
        figures.insert(2, Figure("A day", next(days), f"the source takes {next(days)}"))
    return figures[choice.result.is_split :]


def _as_sent(advisor: Advisor, result: Result) -> Outcome:
    outcome = advisor.quoted(result)
    if result.point.codec:
        return outcome
    return replace(outcome, bits=8 * advisor.study.images["file_bytes"][outcome.images])


def _plot(comparison: Comparison, advisor: Advisor) -> Picture:
    metric, choice, pictures = advisor.metric, advisor.recommended, list[Picture]()

    def place(outcome: Outcome) -> tuple[float, float]:
        size = outcome.bits.mean() / 8 if outcome.seconds is None else outcome.kbps()
        return float(size), 100 * float(outcome.score(metric))

    unit = "Rate (kbit/s)" if advisor.study.manifest.data.video else "Bytes an image"
    caption = "What each setting costs and keeps, on test data. The advice allows for its noise"
    with plot(pictures, caption, unit, f"{TITLES[metric]} (%)") as axes:
        for series, entry in enumerate(comparison.entries):
            seeds = defaultdict(list)
            for result in comparison.results(entry) if comparison.curves[entry] else ():
                if result.point.codec:
                    seeds[result.point].append(place(advisor.certified(result)))
            if curve := sorted(tuple(np.mean(own, axis=0)) for own in seeds.values()):
                axes.plot(*np.transpose(curve), label=comparison.name(entry), **style(series))
        pristine = place(advisor.quoted(advisor.reference))[1]
        axes.axhline(pristine, color="grey", lw=0.8, linestyle=":", label="Without compression")
        if (limit := choice.limit if choice else advisor.max_drop) is not None:
            label = f"The limit: {limit:g} lower"
            axes.axhline(pristine - limit, color="#b00020", lw=0.8, linestyle="--", label=label)
        if choice:
            ring = {"s": 110, "facecolors": "none", "edgecolors": "#b00020", "zorder": 5}
            axes.scatter(*place(_as_sent(advisor, choice.result)), label="Recommended", **ring)  # type: ignore[arg-type]
        axes.update_datalim([(1, pristine), (1, pristine - (limit or 0))], updatex=False)
        axes.autoscale_view()
        logarithmic_rate(axes)
    return pictures[0]
