"""The MOT challenge's `gt/gt.txt`: frame, id, left, top, width, height, counts, class, visible."""

import math
from pathlib import Path

import numpy as np

from vcm_lightning.datasets.listing import Boxes
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Size
from vcm_lightning.system.files import is_file, read_text

PERSON = "person"
_LIKE_A_PERSON = 2, 7, 8, 12  # On a vehicle, static, a distractor and a reflection.
_MOST_MEGABYTES = 500


def labels_beside(path: Path) -> Path | None:
    """Of a video file, or of a folder of frames such as `img1`."""
    places = (folder / "gt" / "gt.txt" for folder in (path, path.parent))
    return next(filter(is_file, places), None)


def read_mot(path: Path, frames: int, size: Size) -> list[Boxes]:
    """Each frame's people. Those that the challenge does not count are difficult."""
    rows: list[list[list[float]]] = [[] for _ in range(frames)]
    for number, line in enumerate(read_text(path, _MOST_MEGABYTES).splitlines(), 1):
        between = next((mark for mark in ";\t," if mark in line), None)
        cells = [cell.strip(' "') for cell in line.rstrip(",; \t").split(between)]
        if not any(cells):
            continue
        try:
            frame, _, left, top, width, height, *more = values = list(map(float, cells))
        except ValueError:
            if number == 1 and "frame" in cells[0].lower():
                continue
            raise VcmError(f"{path}, line {number}: is not six numbers or more") from None
        if not all(map(math.isfinite, values)) or min(width, height) < 0 or len(more) > 4:
            raise VcmError(f"{path}, line {number}: is not a box in MOT's form")
        if frame % 1 or not 1 <= frame <= frames:
            raise VcmError(f"{path}, line {number}: frame {frame:g} is not from 1 to {frames}")
        kind = more[1] if len(more) in (2, 3) else 1  # Ten columns end in a place in the world.
        if kind in (1, -1, *_LIKE_A_PERSON):
            difficult = abs(kind) != 1 or more[:1] == [0]
            box = left - 1, top - 1, left - 1 + width, top - 1 + height
            rows[int(frame) - 1].append([*box, difficult])
    if not any(rows):
        raise VcmError(f"{path}: has no box of class 1, a person")
    return [_boxes(np.reshape(own, (-1, 5)), size) for own in rows]


def _boxes(rows: np.ndarray, size: Size) -> Boxes:
    corners = rows[:, :4].clip(0, size * 2)  # MOT draws the parts outside the frame too.
    areas = (corners[:, 2:] - corners[:, :2]).prod(1)
    corners, difficult, areas = corners[areas > 0], rows[areas > 0, 4] > 0, areas[areas > 0]
    none = np.zeros(len(areas), np.int64)
    return Boxes(size, corners, none, none > 0, difficult, areas)
