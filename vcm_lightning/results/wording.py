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
