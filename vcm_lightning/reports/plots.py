"""Plots at the width of a paper's column. Series differ in marker and dash as well as colour."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from vcm_lightning.reports.blocks import Picture
from vcm_lightning.results.wording import capitalised

_COLOURS = "#000000", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#7A5195"
_MARKERS, _DASHES = "osD^vP*X<>h", ("-", "--", "-.", ":")
COLUMN_INCHES, _HEIGHT, _LEGEND_ROW = 3.45, 2.5, 0.15
_LEGEND_LETTERS, _AXIS_LETTERS = 72, 42
_TICKS = {1.25: (1, 1.5, 2, 3, 4, 5, 7), 1.33: (1, 1.5, 2, 3, 5, 7), 2: (1, 2, 5), 3: (1, 3)}
"""Those of a decade, by the least ratio between neighbours."""
_SETTINGS = {
    "text.parse_math": False,
    "svg.hashsalt": "vcm",
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.linewidth": 0.6,
}


def style(series: int, joined: bool = True) -> dict[str, Any]:
    return {
        "color": _COLOURS[series % len(_COLOURS)],
        "marker": _MARKERS[series % len(_MARKERS)],
        "linestyle": _DASHES[series % len(_DASHES)] if joined else "",
        "markersize": 3.5 if joined else 5,
        "linewidth": 1,
    }


@contextmanager
def plot(pictures: list[Picture], caption: str, x_label: str, y_label: str) -> Iterator[Axes]:
    """Axes to draw on. The finished plot is appended to `pictures`."""
    with matplotlib.rc_context(_SETTINGS):  # type: ignore[arg-type]
        figure = Figure(figsize=(COLUMN_INCHES, _HEIGHT), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=x_label, ylabel=capitalised(y_label))
        axes.grid(alpha=0.3, linewidth=0.5)
        yield axes
        if labels := axes.get_legend_handles_labels()[1]:
            columns = max(1, _LEGEND_LETTERS // (max(map(len, labels)) + 10))
            figure.legend(loc="outside lower center", ncols=columns, frameon=False, handlelength=3)
            figure.set_figheight(_HEIGHT + _LEGEND_ROW * -(-len(labels) // columns))
        files = {}
        for kind, undated in (("svg", "Date"), ("pdf", "CreationDate")):
            figure.savefig(file := BytesIO(), format=kind, metadata={undated: None})
            figure.set_layout_engine("none")  # It is done, and is most of the time.
            files[f".{kind}"] = file.getvalue()
    pictures.append(replace(Picture.of(caption, files[".svg"], "svg+xml"), files=files))


def logarithmic_rate(axes: Axes) -> None:
    """With as many labels as there is room for."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    letters = 1 + max(len(_number(float(f"{end:.1g}"))) for end in (low, high))
    least_ratio = (high / low) ** (letters / _AXIS_LETTERS)
    ticks = next((ticks for ratio, ticks in _TICKS.items() if ratio >= least_ratio), (1,))
    axes.xaxis.set_major_locator(LogLocator(subs=ticks))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _number(x)))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:g}"
