"""The image sizes that a study saw. Its figures say nothing about others."""

import math
from collections.abc import Iterable

from vcm_lightning.imaging.images import Size

_STEP = 1.05
_FEW = 8
# A few sizes are those of fixed cameras. Many are a sample, and new images fall between them.
_TOLERANCE_OF_FEW, _TOLERANCE_OF_MANY = 1.1, 1.6


def representative(sizes: Iterable[Size]) -> list[Size]:
    """Without those that are within 5% of another."""
    cells = {tuple(round(math.log(side, _STEP)) for side in size): size for size in sorted(sizes)}
    return list(cells.values())


def is_among(size: Size, seen: list[Size]) -> bool:
    tolerance = math.log(_TOLERANCE_OF_FEW if len(seen) <= _FEW else _TOLERANCE_OF_MANY)
    return any(
        all(
            abs(math.log(ours / theirs)) <= tolerance
            for ours, theirs in zip(size, own, strict=True)
        )
        for own in seen
    )


def shrinks_to(size: Size, seen: list[Size]) -> Size | None:
    """The largest of the seen sizes that has this shape, if this is larger still."""
    alike = [own for own in seen if abs(math.log(size[0] * own[1] / (size[1] * own[0]))) < 0.02]
    return max(alike) if alike and max(alike) < size else None
