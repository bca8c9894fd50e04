"""Plots as SVG. Series differ in marker and dash as well as in colour."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from vcm_lightning.reports.blocks import Picture

_COLOURS = "#000000", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#7A5195"
_MARKERS, _DASHES = "osD^vP*X<>h", ("-", "--", "-.", ":")
_LEGEND_LETTERS = 80
_SETTINGS = {"text.parse_math": False, "svg.hashsalt": "vcm", "font.size": 10}


def style(series: int, joined: bool = True) -> dict[str, Any]:
    return {
        "color": _COLOURS[series % len(_COLOURS)],
        "marker": _MARKERS[series % len(_MARKERS)],
        "linestyle": _DASHES[series % len(_DASHES)] if joined else "",
        "markersize": 5 if joined else 7,
        "linewidth": 1.3,
    }


@contextmanager
def plot(pictures: list[Picture], caption: str, x_label: str, y_label: str) -> Iterator[Axes]:
    """Axes to draw on. The finished plot is appended to `pictures`."""
    with matplotlib.rc_context(_SETTINGS):  # type: ignore[arg-type]
        figure = Figure(figsize=(5.6, 4.4), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.3)
        yield axes
        if labels := axes.get_legend_handles_labels()[1]:
            columns = max(1, _LEGEND_LETTERS // (max(map(len, labels)) + 14))
            figure.legend(
                loc="outside lower center", ncols=columns, frameon=False, fontsize=9, handlelength=3
            )
        file = BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    pictures.append(Picture.of(caption, file.getvalue(), "svg+xml"))


def logarithmic_rate(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
