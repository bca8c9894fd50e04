"""Decides which detections found an object, under COCO's rules and under Open Images'."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.metrics.outcomes import Integers
from vcm_lightning.metrics.precision import AREAS, HIT, IGNORED, MISS, OVERLAPS, Floats, Verdicts

if TYPE_CHECKING:
    from vcm_lightning.datasets.listing import Boxes

Flags = NDArray[np.bool_]

MOST_DETECTIONS = 100
"""How many of an image's best detections of one class COCO looks at."""


class _Pairs(NamedTuple):
    """Detections and the objects of their class that they overlap enough to match."""

    detection: Integers
    truth: Integers
    overlap: Floats

    def take(self, which: Integers | Flags) -> _Pairs:
        return _Pairs(self.detection[which], self.truth[which], self.overlap[which])


def match(
    images: Integers, detections: Floats, truths: Sequence[Boxes]
) -> tuple[Verdicts, Integers]:
    """The `verdicts` and `objects` of a `DetectionOutcome`."""
    # Best first within each image and class; a stable sort leaves ties as they came.
    order = np.lexsort((-detections[:, 5], detections[:, 6], detections[:, 0]))
    found = detections[order]
    pairs, verified = _overlapping(images, found, truths)
    labels, crowd, difficult, areas = (
        np.concatenate([np.zeros(0, kind), *(getattr(boxes, name) for boxes in truths)])
        for name, kind in (("classes", int), ("crowd", bool), ("difficult", bool), ("areas", float))
    )
    starts = _starts(found[:, 0]) | _starts(found[:, 6])
    wanted = _within(areas) & ~(crowd | difficult)[:, None]
    coco = _coco(found, starts, pairs, wanted, crowd)
    judged = np.column_stack([coco, _open_images(len(found), pairs, crowd, difficult)])
    judged[~verified] = IGNORED
    verdicts = np.empty_like(judged)
    verdicts[order] = judged
    owners = np.repeat(images, [len(boxes.classes) for boxes in truths])
    return verdicts, np.column_stack([owners, labels, wanted, ~difficult])


def _overlapping(images: Integers, found: Floats, truths: Sequence[Boxes]) -> tuple[_Pairs, Flags]:
    """Also says of each detection whether anyone looked for its class in its image."""
    verified = np.ones(len(found), bool)
    parts: list[tuple[Integers, Integers, Floats]] = [
        (np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    ]
    firsts, ends = (np.searchsorted(found[:, 0], images + step) for step in (0, 1))
    earlier = 0
    for first, end, boxes in zip(firsts, ends, truths, strict=True):
        rows = found[first:end]
        if boxes.verified is not None:
            verified[first:end] = np.isin(rows[:, 6], boxes.verified)
        row, box = np.nonzero(rows[:, 6, None] == boxes.classes)
        shares = overlap(rows[row, 1:5], boxes.corners[box], boxes.crowd[box])
        near = shares >= OVERLAPS[0]
        parts.append((row[near] + first, box[near] + earlier, shares[near]))
        earlier += len(boxes.classes)
    return _Pairs(*(np.concatenate(column) for column in zip(*parts, strict=True))), verified


def overlap(found: Floats, true: Floats, crowd: Flags | bool) -> Floats:
    """IoU, or for a crowd the share of the detection that lies inside it."""
    sides = np.minimum(found[:, 2:], true[:, 2:]) - np.maximum(found[:, :2], true[:, :2])
    shared = np.maximum(sides, 0).prod(1)
    whole = np.where(crowd, _area(found), _area(found) + _area(true) - shared)
    return shared / np.where(shared > 0, whole, 1)


def _coco(found: Floats, starts: Flags, pairs: _Pairs, wanted: Flags, crowd: Flags) -> Verdicts:
    """Each detection in turn takes the best object that is still free.

    Only detections of one image and class compete, so every such group takes its turn at once.
    """
    looked_at = np.arange(len(found)) - _latest(starts) < MOST_DETECTIONS
    needed = np.tile(OVERLAPS, len(AREAS))
    wanted = np.repeat(wanted, len(OVERLAPS), axis=1)
    fitting = _within(_area(found[:, 1:5])) & looked_at[:, None]
    verdicts = np.repeat(np.where(fitting, MISS, IGNORED).astype(np.int8), len(OVERLAPS), axis=1)
    pairs = pairs.take(looked_at[pairs.detection])
    pairs = pairs.take(np.lexsort((pairs.truth, pairs.overlap, pairs.detection)))
    contenders: Integers = np.cumsum(_starts(pairs.detection), dtype=np.int64)
    groups: Integers = np.cumsum(starts, dtype=np.int64)
    turns = contenders - contenders[_latest(_starts(groups[pairs.detection]))]
    free = np.ones(wanted.shape, bool)
    for turn in np.unique(turns):
        detection, truth, shares = pairs.take(turns == turn)
        # An object that counts beats any that does not; then the later pair is the better.
        count = len(truth)
        merit = np.arange(count)[:, None] + count * wanted[truth]
        merit[(shares[:, None] < needed) | ~free[truth]] = -1
        best = np.maximum.reduceat(merit, np.flatnonzero(_starts(detection)))
        row, rule = np.nonzero(best >= 0)
        pair = best[row, rule] % count
        verdicts[detection[pair], rule] = np.where(wanted[truth[pair], rule], HIT, IGNORED)
        free[truth[pair], rule] = crowd[truth[pair]]
    return verdicts


def _open_images(count: int, pairs: _Pairs, crowd: Flags, difficult: Flags) -> Verdicts:
    """A detection has one try at the single object that it fits best, then one at a group."""
    verdicts = np.full(count, MISS, np.int8)
    pairs = pairs.take(np.lexsort((pairs.truth, -pairs.overlap, pairs.detection)))
    for grouped in (False, True):
        tries = pairs.take((crowd[pairs.truth] == grouped) & (verdicts[pairs.detection] == MISS))
        detection, truth, _ = tries.take(_starts(tries.detection))
        if grouped:
            verdicts[detection] = IGNORED
        verdicts[detection[np.unique(truth, return_index=True)[1]]] = HIT
        verdicts[detection[difficult[truth]]] = IGNORED
    return verdicts


def _area(corners: Floats) -> Floats:
    return (corners[:, 2:] - corners[:, :2]).prod(1)


def _within(areas: Floats) -> Flags:
    """Both ends are included, so an object of exactly 32×32 is both small and medium."""
    least, most = np.array(list(AREAS.values())).T
    return ~((areas[:, None] < least) | (areas[:, None] > most))


def _starts(values: Integers | Floats) -> Flags:
    """Where a run of equal values begins."""
    return np.diff(values, prepend=-1) != 0


def _latest(starts: Flags) -> Integers:
    """For each place, where its run began."""
    return np.maximum.accumulate(np.arange(len(starts)) * starts)
