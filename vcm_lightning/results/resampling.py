"""How much a figure owes to the luck of which images were in the test split."""

from collections.abc import Callable
from itertools import batched
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.sequences import give_an_order
from vcm_lightning.metrics.scores import Floats

RESAMPLES = 400
FEWEST_GROUPS = 5
_FEWEST_BLOCKS = 25
_STRETCH_SECONDS, _FEWEST_STRETCHES, _WIDER = 2.0, 10, 1.1


def blocks_of(
    images: NDArray[np.integer], groups: NDArray[np.integer], in_order: list[list[int]]
) -> NDArray[np.integer]:
    """What is resampled as one, for each of `images`: a few neighbouring frames, in whole groups.

    Args:
        groups: Of every image of the data set.
        in_order: The data set's sequences.
    """
    present = set(images.tolist())
    count = len(np.unique(groups[images]))
    length = max(1, min(isqrt(count), count // _FEWEST_BLOCKS))
    if length == 1 or not (in_order and give_an_order(in_order)):
        return groups[images]
    block_of: dict[int, int] = {}
    for sequence in in_order:
        ours = dict.fromkeys(groups[[index for index in sequence if index in present]].tolist())
        for block in batched(
            (group for group in ours if group not in block_of), length, strict=False
        ):
            block_of |= dict.fromkeys(block, block[0])
    return np.array([block_of[group] for group in groups[images].tolist()])


def resampling_weights(groups: NDArray[np.integer]) -> Floats:
    """Resamples × images: how often a bootstrap drew each. A group's images move together."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    chances = np.full(len(distinct), 1 / len(distinct))
    draws = np.random.default_rng(0).multinomial(len(distinct), chances, RESAMPLES)
    return draws[:, group_of].astype(float)


def interval_around(estimate: float, resampled: Floats) -> tuple[float, float]:
    """The central 95%, moved onto the estimate: classes that drop out bias a macro mean."""
    low, middle, high = np.nanpercentile(resampled, [2.5, 50, 97.5])
    return float(estimate + low - middle), float(estimate + high - middle)


def stretches_of(
    timeline: Floats, figure: Callable[[Floats], Floats] | None = None
) -> NDArray[np.integer]:
    """What is resampled as one in video, for frames with this `timeline`: a few seconds of a clip.

    Args:
        figure: Gives a loss for each row of weights. Stretches double for as long as that widens
            its interval, which shows that neighbouring ones go wrong together.
    """
    clips, times, _ = timeline.T
    numbers = np.unique(clips, return_inverse=True)[1]
    starts = np.full(numbers.max() + 1, np.inf)
    np.minimum.at(starts, numbers, times)

    def of_length(seconds: float) -> NDArray[np.integer]:
        places = np.column_stack([clips, (times - starts[numbers] + 1e-6) // seconds])
        return np.unique(places, axis=0, return_inverse=True)[1]

    def variance(stretches: NDArray[np.integer]) -> float:
        resampled = np.nan_to_num(figure(resampling_weights(stretches))) if figure else 0
        return float(np.var(resampled) * (stretches.max() + 1) / stretches.max())

    seconds = _STRETCH_SECONDS
    if of_length(seconds).max() + 1 < _FEWEST_STRETCHES:
        return of_length(seconds / 2)
    while (longer := of_length(2 * seconds)).max() + 1 >= _FEWEST_STRETCHES and (
        variance(longer) > _WIDER * variance(of_length(seconds))
    ):
        seconds *= 2
    return of_length(seconds)
