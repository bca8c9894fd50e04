"""Which values of deep images stand for black and white: one choice for a whole data set."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_WHITES = 255, 1023, 4095, 16383, 65535
_OUTLYING_PIXELS, _OUTLYING_IMAGES = 0.001, 0.01
_FENCE = 2  # Values further than this many usual ranges outside the usual one are faults.
_LEAST_SHARE_OF_A_DEPTH = 1 / 8  # With less, the top 8 bits would hold under 32 levels.
_MARGIN = 0.1


def image_levels(image: NDArray) -> list[float]:
    """The lowest value, the lowest and highest without a few hot or dead pixels, the highest."""
    skipped = math.ceil(_OUTLYING_PIXELS * image.size) if image.size > 2 else 0
    places = [0, skipped, image.size - 1 - skipped, image.size - 1]
    return np.partition(image, places, axis=None)[places].astype(float).tolist()


def value_range(levels: Sequence[list[float]]) -> tuple[float, float]:
    """Of all images, without values that lie far outside what nearly all images have."""
    table = np.sort(levels, axis=0)
    skipped = int(_OUTLYING_IMAGES * len(table))
    low, high = table[skipped, 1], table[-1 - skipped, 2]
    reach = _FENCE * (high - low) or math.inf
    kept = table[(low - reach <= table) & (table <= high + reach)]
    return float(kept.min()), float(kept.max())


def black_and_white(low: float, high: float, floating: bool) -> tuple[float, float]:
    """The smallest usual bit depth that holds the range, or the range itself if that is narrow."""
    white = next((w for w in (1,) * floating + _WHITES if high <= w), math.inf)
    if high - low >= _LEAST_SHARE_OF_A_DEPTH * white or (low == high and white < math.inf):
        return 0, white
    margin = _MARGIN * (high - low)
    if floating:
        return max(0, low - margin), high + margin
    return max(0, math.floor(low - margin)), math.ceil(high + margin)
