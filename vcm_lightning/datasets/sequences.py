"""The order that file names give, such as that of a camera's numbered frames."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LEAST_MEAN_LENGTH = 5


def sequences(names: Sequence[str]) -> list[list[int]]:
    """Positions in `names`. The names of a sequence differ only in numbers, and follow those."""
    by_form = defaultdict(list)
    for index, name in enumerate(names):
        parts = re.split(r"(\d+)", name.rpartition(".")[0])
        by_form[*parts[::2]].append((list(map(int, parts[1::2])), index))
    return [[index for _, index in sorted(numbered)] for _, numbered in sorted(by_form.items())]


def give_an_order(found: list[list[int]]) -> bool:
    """Random names, such as hashes, make sequences of one."""
    return sum(map(len, found)) >= LEAST_MEAN_LENGTH * len(found)


def evenly_spaced(images: Sequence[int] | NDArray[np.integer], count: int) -> list[int]:
    """The middle one of each of `count` equal runs, or all if there are fewer."""
    return [int(run[len(run) // 2]) for run in np.array_split(images, min(count, len(images)))]
