"""Figures as the report, the advice and the plan spell them."""

import math

from vcm_lightning.codecs import Learned


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def in_points(count: float) -> str:
    return f"{count:g} percentage point{'s' * (count != 1)}"


def rounded_up(points: float) -> float:
    """To a tenth, so that a limit as it is printed still holds."""
    return math.ceil(round(10 * points, 6)) / 10


def capitalised(title: str) -> str:
    """But for names such as mAP."""
    return title[0].upper() + title[1:] if title[:2].islower() else title


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def kbps(rate: float) -> str:
    return f"{rate:,.{1 if rate < 100 else 0}f} kbit/s"


def gigabytes_a_day(kbps: float) -> str:
    size = kbps * 1000 / 8 * 86_400 / 1e9
    return f"{size:.2g}" if size < 100 and round(size) < 10 else f"{size:,.0f}"


_PROCEDURES = {
    "baseline": "Model as it is",
    "baseline_star": "Tuned at a high quality",
    "da": "Tuned on mixed qualities",
    "stability": "Stability training",
    "t0": "Tuned for each quality",
    "t0_compact": "Each quality, compact files",
    "t1": "Progressive tuning",
    "t2": "Each quality, with a teacher",
    "t3": "Progressive, with a teacher",
    "adaptive": "Adaptive schedule",
    "universal": "One model for all qualities",
    "shrink": "Searched settings",
    "higher": "Model as it is, higher qualities",
    "matched": "Trained at the tested quality",
    "cross": "Trained at another quality",
    "augmented": "Trained at all qualities",
    "image_anchor": "The image",
    "feature_anchor": "The whole feature pyramid",
    "msfc": "MSFC",
    "emsfc": "E-MSFC",
    "emsfc_bottom_up": "E-MSFC, bottom-up",
    "emsfc_rate_aware": "E-MSFC, rate-aware",
}
_ON_VIDEO = {"baseline": "Plain encoder", "stock": "Tuned encoder", "shrink": "Our own sender"}


def plain_name(procedure: str, video: bool = False, codec: str = "") -> str:
    """With the name that options and files have for it."""
    title = (_ON_VIDEO if video else _PROCEDURES).get(procedure)
    title = "Learned codec" if codec == Learned.name else title
    return f"{title} ({procedure})" if title else procedure
