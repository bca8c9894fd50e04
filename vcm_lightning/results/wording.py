"""Figures as the report, the advice and the plan spell them."""

import math


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def in_points(count: float) -> str:
    return f"{count:g} percentage point{'s' * (count != 1)}"


def rounded_up(points: float) -> float:
    """To a tenth, so that a limit as it is printed still holds."""
    return math.ceil(round(10 * points, 6)) / 10


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def kbps(rate: float) -> str:
    return f"{rate:,.{1 if rate < 100 else 0}f} kbit/s"


def gigabytes_a_day(kbps: float) -> str:
    size = kbps * 1000 / 8 * 86_400 / 1e9
    return f"{size:.2g}" if size < 100 and round(size) < 10 else f"{size:,.0f}"
