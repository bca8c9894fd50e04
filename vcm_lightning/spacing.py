"""A sample that needs no seed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def evenly_spaced(images: Sequence[int] | NDArray[np.integer], count: int) -> list[int]:
    """The middle one of each of `count` equal runs, or all if there are fewer."""
    return [int(run[len(run) // 2]) for run in np.array_split(images, min(count, len(images)))]
