"""Runs as rows of a Markdown table. Figures are medians, and a range spans the repeats."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from tests.benchmarks.timing import Run


class Row(NamedTuple):
    work: str
    images: str = ""
    baseline: str = ""
    ours: str = ""
    ratio: str = ""
    memory: str = ""
    limit: str = ""
    note: str = ""

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


HEADER = Row("Work", "Images", "Baseline", "Ours", "Ratio (range)", "Peak GB", "Limit", "Note")
RULE = Row(*["---"] * len(HEADER))


def compared(
    work: str,
    images: int,
    baseline: Sequence[Run],
    ours: Sequence[Run],
    limit: float | None = None,
    note: str = "",
) -> Row:
    distance = f"{limit:.1f} s; ours takes {_seconds(ours) / limit:.1f}×" if limit else ""
    times = (f"{_seconds(runs):.1f} s" for runs in (baseline, ours))
    memory = f"{_peak(baseline):.2f}, {_peak(ours):.2f}"
    return Row(work, f"{images:,}", *times, _ratio(baseline, ours), memory, distance, note)


def scaled(work: str, images: int, few: Sequence[Run], many: Sequence[Run]) -> Row:
    return compared(work, images, few, many)._replace(
        images=f"{images:,}, then {10 * images:,}",
        ratio=f"Takes {_ratio(many, few)}",
        note=f"Memory {_peak(many) / _peak(few) - 1:+.0%}",
    )


def alone(work: str, runs: Sequence[Run], note: str) -> Row:
    times = [run.seconds for run in runs]
    ours = f"{median(times):.2f} s ({min(times):.2f}–{max(times):.2f})"
    return Row(work, ours=ours, memory=f"{_peak(runs):.2f}", note=note)


def not_run(work: str, reason: str) -> Row:
    return Row(work, note=f"Not run: {reason}")


def _ratio(above: Sequence[Run], below: Sequence[Run]) -> str:
    ratios = [first.seconds / second.seconds for first, second in zip(above, below, strict=True)]
    return f"{median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"


def _seconds(runs: Sequence[Run]) -> float:
    return median(run.seconds for run in runs)


def _peak(runs: Sequence[Run]) -> float:
    return median(run.gigabytes for run in runs)
