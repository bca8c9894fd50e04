"""Codes symbols with a range coder, each by the integer table that suits its mean and scale."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import constriction
import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs.learned.transforms import MOST_SYMBOL

LEAST_LOG_SCALE, MOST_LOG_SCALE = -3, 3
_STEPS = 8  # Of a mean for each unit, and of the log of a scale.
_REACH = 2 * MOST_SYMBOL
TABLES_SHAPE = (_STEPS * (MOST_LOG_SCALE - LEAST_LOG_SCALE) + 1) * _STEPS, 2 * _REACH + 1


@cache
def logistic_tables() -> NDArray[np.int32]:
    """They are stored with the weights, since `exp` does not round alike on every machine."""
    scales = np.exp(np.arange(_STEPS * LEAST_LOG_SCALE, _STEPS * MOST_LOG_SCALE + 1) / _STEPS)
    edges = np.arange(-_REACH - 0.5, _REACH + 1) - np.arange(_STEPS)[:, None] / _STEPS
    shares = np.diff(np.tanh(edges / scales[:, None, None] / 2) / 2)
    return np.rint(shares * 2**24).clip(1).astype(np.int32).reshape(TABLES_SHAPE)


class EntropyModel:
    def __init__(self, tables: NDArray[np.integer]) -> None:
        categorical = constriction.stream.model.Categorical
        self.models = [categorical(table.astype(np.float64), perfect=False) for table in tables]

    def encode(self, encoder: Any, symbols: NDArray, means: NDArray, log_scales: NDArray) -> None:
        order, offsets, runs = _by_table(means, log_scales)
        shifted = (symbols - offsets).astype(np.int32)[order]
        for table, start, end in runs:
            encoder.encode(shifted[start:end], self.models[table])

    def decode(self, decoder: Any, means: NDArray, log_scales: NDArray) -> NDArray:
        order, offsets, runs = _by_table(means, log_scales)
        shifted = np.empty(len(order))
        for table, start, end in runs:
            shifted[order[start:end]] = decoder.decode(self.models[table], end - start)
        return shifted + offsets


def _by_table(
    means: NDArray, log_scales: NDArray
) -> tuple[NDArray, NDArray, Iterator[tuple[int, int, int]]]:
    """The symbols that share a table are coded together, in one call.

    Gives their order, each one's offset in its table, and each table's run in that order.
    """
    whole, part = np.divmod(np.rint(_STEPS * means.clip(-MOST_SYMBOL, MOST_SYMBOL)), _STEPS)
    level = np.rint(_STEPS * (log_scales.clip(LEAST_LOG_SCALE, MOST_LOG_SCALE) - LEAST_LOG_SCALE))
    tables = (level * _STEPS + part).astype(np.int16)
    counts = np.bincount(tables)
    used, ends = np.flatnonzero(counts), counts.cumsum()
    runs = zip(used.tolist(), (ends - counts)[used].tolist(), ends[used].tolist(), strict=True)
    return np.argsort(tables, kind="stable"), whole - _REACH, runs
