"""A rate–accuracy curve through noisy results."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression


@dataclass(frozen=True)
class Curve:
    """Scores in percent that never fall, over the logarithm of the rate."""

    rates: np.ndarray
    scores: np.ndarray

    @classmethod
    def through(cls, results: list[tuple[float, float]]) -> Curve:
        rates, scores = np.transpose(sorted(results))
        return cls(rates, isotonic_regression(scores).x + 1e-6 * np.arange(len(scores)))

    def score_at(self, rate: float) -> float:
        return float(np.interp(rate, self.rates, self.scores, left=-np.inf))

    def rate_at(self, score: float) -> float:
        return float(np.interp(score, self.scores, self.rates))

    def slope_at(self, rate: float) -> float:
        """Points for a doubling, and at least one."""
        low, high = np.interp([rate - 0.75, rate + 0.75], self.rates, self.scores)
        return max(1, float(high - low))
