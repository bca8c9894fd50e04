"""Example pictures, predicted masks and boxes."""

import colorsys
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from vcm_lightning.imaging.fonts import lettering
from vcm_lightning.imaging.images import (
    Pixels,
    image_file,
    resize,
    resize_labels,
    size_of,
    with_planes,
)

TILE_WIDTH = 240
_CAPTION_HEIGHT = 20
_GAP = 4
_LEAST_DEPTH_FOR_A_NAME = 6  # Pixels from the nearest border.
_NAME_WIDTH, _NAME_HEIGHT = 64, 12  # Of a usual one.
# Hues a golden angle apart, in three brightnesses, keep neighbouring classes distinct.
_PALETTE = np.array(
    [colorsys.hsv_to_rgb(i * 0.381966 % 1, 0.85, (255, 190, 125)[i % 3]) for i in range(256)]
).astype(np.uint8)


def tile(image: Pixels, most: int = TILE_WIDTH) -> Pixels:
    """The image at a width that leaves room for a caption. Enlarging keeps its blocks sharp."""
    width, height = size_of(image)
    if width > most:
        return resize(image, (most, max(1, height * most // width)))
    factor = most // max(width, height) or 1
    return image.repeat(factor, axis=0).repeat(factor, axis=1)


def captioned(image: Pixels, text: str) -> Pixels:
    strip = Image.new("RGB", (size_of(image)[0], _CAPTION_HEIGHT), "white")
    text, font = lettering(text, 12)
    ImageDraw.Draw(strip).text((2, 2), text, "black", font)
    return np.concatenate([np.asarray(strip), with_planes(image, 3)])


def overlay(image: Pixels, labels: NDArray, classes: Sequence[str]) -> Pixels:
    """Each class's colour over the image, with its borders and, where there is room, its name.

    Pixels without a class stay as they are.
    """
    image = with_planes(image, 3)
    labels = resize_labels(labels, size_of(image))
    blended = (0.35 * image + 0.65 * _PALETTE[labels % 256]).astype(np.uint8)
    blended = np.where(labels[..., None] < 0, image, blended)
    borders = np.zeros(labels.shape, bool)
    borders[1:] |= labels[1:] != labels[:-1]
    borders[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    blended[borders] = 255
    picture = Image.fromarray(blended)
    _name_regions(picture, np.where(borders, -1, labels), classes)
    return np.asarray(picture)


def _name_regions(picture: Image.Image, labels: NDArray, classes: Sequence[str]) -> None:
    """Each class where it lies deepest inside its borders, and clear of the names before it."""
    from scipy.ndimage import distance_transform_edt

    depth = distance_transform_edt(np.pad(labels >= 0, 1))[1:-1, 1:-1]
    rows, columns = np.arange(picture.height)[:, None], np.arange(picture.width)
    while depth.max() >= _LEAST_DEPTH_FOR_A_NAME:
        row, column = divmod(int(depth.argmax()), labels.shape[1])
        width = _write(picture, (column, row), classes[labels[row, column]], "mm")
        near = (abs(rows - row) < _NAME_HEIGHT) & (2 * abs(columns - column) < width + _NAME_WIDTH)
        depth[near | (labels == labels[row, column])] = 0


def outlined(image: Pixels, boxes: NDArray, classes: Sequence[str]) -> Pixels:
    """Draws rows of (left, top, right, bottom, score, class), each with its class's name."""
    picture = Image.fromarray(with_planes(image, 3))
    pen = ImageDraw.Draw(picture)
    for *corners, _, index in boxes[::-1].tolist():  # The surest ends up on top.
        pen.rectangle(corners, outline=tuple(_PALETTE[int(index) % 256].tolist()), width=2)
        _write(picture, (corners[0] + 3, corners[1] + 1), classes[int(index)], "la")
    return np.asarray(picture)


def _write(picture: Image.Image, place: tuple[float, float], name: str, anchor: str) -> int:
    """Moved sideways if it would not fit. Returns its width."""
    name, font = lettering(" ".join(name.split()), 10)
    left, _, right, _ = font.getbbox(name, anchor=anchor)
    place = max(-left, min(place[0], picture.width - right)), place[1]
    ImageDraw.Draw(picture).text(
        place, name, "white", font, anchor, stroke_width=1, stroke_fill="black"
    )
    return int(right - left)


def grid(rows: Sequence[Sequence[Pixels]]) -> Pixels:
    """RGB tiles on white; each row is as tall as its own."""
    width = max(size_of(cell)[0] for row in rows for cell in row) + _GAP
    heights = [max(len(cell) for cell in row) + _GAP for row in rows]
    sheet = np.full((sum(heights), width * max(map(len, rows)), 3), 255, np.uint8)
    for top, row in zip(np.cumsum([0, *heights]), rows, strict=False):
        for column, cell in enumerate(row):
            sheet[top : top + len(cell), column * width : column * width + cell.shape[1]] = cell
    return sheet


def palette_png(labels: NDArray, class_count: int) -> bytes:
    """A PNG whose pixel values are class indices, with colours to view them by."""
    if class_count > 256:
        return image_file(labels.astype(np.uint16))
    mask = Image.fromarray(labels.astype(np.uint8))
    mask.putpalette(_PALETTE.tobytes())
    file = BytesIO()
    mask.save(file, "PNG")
    return file.getvalue()
