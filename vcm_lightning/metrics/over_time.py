"""An answer for every frame of the source, from the answers on the frames that were sent."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.metrics.agreement import best_pairs, overlaps_within_classes

_LEAST_SCORE = 0.02
_LEAST_OVERLAP = 0.2  # Of two boxes at twice their size, since things move between frames.


def every_frame(
    answers: Iterable[NDArray], boxes: bool, step: int, smooth: bool
) -> Iterator[NDArray]:
    """`step` for each one, as soon as they can be known. The last is held.

    Boxes move and fade from one sent frame to the next. Classes and masks are the nearest one's.
    """
    before = None
    for answer in _smoothed(iter(answers), boxes) if smooth else answers:
        if before is not None and step > 1:
            shares = np.arange(1, step) / step
            if boxes:
                yield from _between(before, answer, shares)
            else:
                yield from (before if share <= 0.5 else answer for share in shares)
        yield answer
        before = answer
    if before is not None:
        yield from [before] * (step - 1)


def _smoothed(answers: Iterator[NDArray], boxes: bool) -> Iterator[NDArray]:
    """The mean of three boxes in a row, or the majority of three classes. The ends stay."""
    before, now = None, next(answers, None)
    if now is None:
        return
    yield now
    for after in answers:
        if before is not None:
            yield _mean(before, now, after) if boxes else np.where(before == after, before, now)
        before, now = now, after
    if before is not None:
        yield now


def _mean(before: NDArray, now: NDArray, after: NDArray) -> NDArray:
    """A box that a neighbour lacks has no score there, and stays where it is."""
    total, count = now.copy(), np.ones(len(now))
    for other in (before, after):
        ours, theirs = _same_objects(now, other)
        total[ours] += other[theirs]
        count[ours] += 1
    corners = np.where(count[:, None] == 3, total[:, :4] / 3, now[:, :4])
    return _best_first(np.column_stack([corners, total[:, 4] / 3, now[:, 5]]))


def _between(first: NDArray, second: NDArray, shares: NDArray) -> Iterator[NDArray]:
    left, right = _same_objects(first, second)
    leaving, coming = np.delete(first, left, 0), np.delete(second, right, 0)
    unseen = np.array([1, 1, 1, 1, 0, 1])
    starts = np.concatenate([first[left], leaving, coming * unseen])
    ends = np.concatenate([second[right], leaving * unseen, coming])
    return (_best_first(starts + share * (ends - starts)) for share in shares)


def _same_objects(first: NDArray, second: NDArray) -> tuple[NDArray, NDArray]:
    """Among the boxes that score enough to matter, since there can be hundreds of others."""
    left, right = (np.flatnonzero(rows[:, 4] >= _LEAST_SCORE) for rows in (first, second))
    overlaps = overlaps_within_classes(_doubled(first[left]), _doubled(second[right]))
    sure = np.sqrt(first[left, 4, None] * second[right, 4])
    ours, theirs = best_pairs(overlaps * sure * (overlaps > _LEAST_OVERLAP))
    return left[ours], right[theirs]


def _doubled(rows: NDArray) -> NDArray:
    halves = (rows[:, 2:4] - rows[:, :2]) / 2
    return np.column_stack([rows[:, :2] - halves, rows[:, 2:4] + halves, rows[:, 4:]])


def _best_first(rows: NDArray) -> NDArray:
    return rows[np.argsort(-rows[:, 4], kind="stable")]
