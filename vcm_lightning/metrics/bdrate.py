"""The Bjøntegaard delta rate between two rate–accuracy curves."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.scores import Floats

LEAST_OVERLAP = 0.25
"""Of the narrower curve's range of accuracy."""
LEAST_RISE = 0.01
"""Of a curve's best accuracy."""

Curve = tuple[ArrayLike, ArrayLike]
"""Rates, and the accuracy at each."""


class MeaninglessError(VcmError):
    """The curves have no BD-rate. The message says why."""


def pareto_front(rates: ArrayLike, values: ArrayLike) -> tuple[Floats, Floats]:
    """The points that every cheaper point is worse than, cheapest first."""
    rates, values = np.asarray(rates, float), np.asarray(values, float)
    order = np.lexsort((-values, rates))
    rates, values = rates[order], values[order]
    best_before = np.concatenate([[-np.inf], np.maximum.accumulate(values)[:-1]])
    return rates[values > best_before], values[values > best_before]


def bd_rate(anchor: Curve, test: Curve) -> float:
    """The mean change in rate at equal accuracy, in percent. Negative saves bits.

    Task curves are often not monotonic, so each is cut to its Pareto front. Log rate is then
    interpolated with PCHIP, as in MPEG's test conditions.
    """
    fronts = {"the anchor's": pareto_front(*anchor), "the tested": pareto_front(*test)}
    for name, (_, values) in fronts.items():
        if len(values) < 2 or np.ptp(values) < LEAST_RISE * abs(values[-1]):
            raise MeaninglessError(f"{name} curve is flat: more bits buy it next to no accuracy")
    low = max(values[0] for _, values in fronts.values())
    high = min(values[-1] for _, values in fronts.values())
    if high - low < LEAST_OVERLAP * min(np.ptp(values) for _, values in fronts.values()):
        extent = "barely" if high > low else "do not"
        raise MeaninglessError(f"the curves {extent} overlap in accuracy")
    anchor_area, test_area = (
        PchipInterpolator(values, np.log(rates)).integrate(low, high)
        for rates, values in fronts.values()
    )
    return float(100 * np.expm1((test_area - anchor_area) / (high - low)))


def bd_rate_or_nan(anchor: Curve, test: Curve) -> float:
    try:
        return bd_rate(anchor, test)
    except MeaninglessError:
        return np.nan
