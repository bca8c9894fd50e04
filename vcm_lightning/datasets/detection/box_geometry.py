"""Checks an image's boxes, and brings them onto the image as a viewer shows it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.detection.box_files import Annotation
from vcm_lightning.datasets.listing import Boxes
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import open_image, upright
from vcm_lightning.system.cache import describe_files

Frame = Literal["upright", "stored"]

OVERHANG_PIXELS = 2
OVERHANG_SHARE = 0.05
_PNG_METADATA = (b"Raw profile type exif", b"XML:com.adobe.xmp")


class Header(NamedTuple):
    """The upright size, and the steps that take the stored pixels there, in their order."""

    width: int
    height: int
    transposed: bool
    mirrored: bool
    flipped: bool


def read_headers(root: Path, images: list[Path]) -> list[Header]:
    return [Header(*entry) for entry in describe_files(root, images, _header, "headers-1")]


def place_boxes(
    annotation: Annotation, header: Header, indices: Mapping[str, int], drawn_on: Frame | None
) -> Boxes:
    """Boxes of classes outside `indices`, and boxes without any area, are dropped."""
    boxes = [box for box in annotation.boxes if box.name in indices]
    size = header.width, header.height
    stored = size[::-1] if header.transposed else size
    turn = _is_on_stored(annotation, header, drawn_on if boxes else "upright")
    drawn = stored if turn else size
    sides = np.array(drawn * 2, float)
    corners = np.array([box[1:5] for box in boxes], float).reshape(-1, 4)
    if annotation.relative:
        corners *= sides
    inside = corners.clip(0, sides)
    slack = np.maximum(OVERHANG_PIXELS, OVERHANG_SHARE * sides)
    stated = np.array([box.area or 0 for box in boxes], float)
    faults = {
        "has a corner that is not a finite number": ~np.isfinite(corners).all(1),
        "ends before it starts": (corners[:, 2:] < corners[:, :2]).any(1),
        f"reaches outside the {drawn[0]}×{drawn[1]} image": (abs(corners - inside) > slack).any(1),
        "has an impossible area": ~np.isfinite(stated) | (stated < 0),
    }
    for fault, faulty in faults.items():
        if faulty.any():
            box = boxes[faulty.argmax()]
            raise VcmError(
                f"{annotation.source}: the {box.name!r} box from ({box.left:g}, {box.top:g}) "
                f"to ({box.right:g}, {box.bottom:g}) in {annotation.image.name} {fault}"
            )
    corners = _turned(inside, header) if turn else inside
    areas = (corners[:, 2:] - corners[:, :2]).prod(1)
    kept = areas > 0
    verified = None
    if annotation.verified is not None:
        names = [*annotation.verified, *(box.name for box in boxes)]
        verified = tuple(sorted({indices[name] for name in names if name in indices}))
    return Boxes(
        size,
        corners[kept],
        np.array([indices[box.name] for box in boxes], np.int64)[kept],
        np.array([box.crowd for box in boxes], bool)[kept],
        np.array([box.difficult for box in boxes], bool)[kept],
        np.where(stated > 0, stated, areas)[kept],
        verified,
    )


def _is_on_stored(annotation: Annotation, header: Header, drawn_on: Frame | None) -> bool:
    """Whether the boxes were drawn by a tool that ignored the image's EXIF orientation."""
    size = header.width, header.height
    # Some tools write 0×0 when they do not know.
    stated = annotation.size if annotation.size and any(annotation.size) else None
    if stated and stated != size and not (header.transposed and stated == size[::-1]):
        raise VcmError(
            f"{annotation.source}: says that {annotation.image.name} is "
            f"{stated[0]:g}×{stated[1]:g}, but it is {size[0]}×{size[1]}"
        )
    if not (header.transposed or header.mirrored or header.flipped):
        return False
    if drawn_on:
        return drawn_on == "stored"
    if stated and header.transposed and header.width != header.height:
        return stated != size
    raise VcmError(
        f"{annotation.source}: {annotation.image.name} is turned by its EXIF orientation, and "
        "nothing tells whether its boxes are; set the reader's `drawn_on` to upright or stored"
    )


def _turned(corners: NDArray[np.float64], header: Header) -> NDArray[np.float64]:
    turned = corners[:, [1, 0, 3, 2] if header.transposed else [0, 1, 2, 3]]
    if header.mirrored:
        turned[:, [0, 2]] = header.width - turned[:, [2, 0]]
    if header.flipped:
        turned[:, [1, 3]] = header.height - turned[:, [3, 1]]
    return turned


def _header(path: Path) -> list[Any]:
    # Turning four numbered pixels shows what becomes of the real ones.
    probe = np.arange(4).reshape(2, 2)
    with open_image(path) as image:
        if image.format != "PNG" or _png_has_metadata(path):
            probe = upright(probe, image)
        across, down = int(probe[0, 1] - probe[0, 0]), int(probe[1, 0] - probe[0, 0])
        transposed = abs(across) == 2
        # Pillow gives a TIFF's size upright already.
        size = image.size[::-1] if transposed and image.format != "TIFF" else image.size
    return [*size, transposed, across < 0, down < 0]


def _png_has_metadata(path: Path) -> bool:
    """Pillow decodes all of a PNG to look for its orientation, which may follow the pixels."""
    with path.open("rb") as file:
        file.seek(8)
        while len(start := file.read(32)) == 32:
            if start[4:8] == b"eXIf" or start[8:].startswith(_PNG_METADATA):
                return True
            file.seek(int.from_bytes(start[:4]) + 12 - 32, os.SEEK_CUR)
    return False
