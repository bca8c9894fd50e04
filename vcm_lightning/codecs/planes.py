"""Images to the 10-bit planes that a video encoder takes, and back."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Planes = list[NDArray[np.uint16]]
"""Luma alone for 4:0:0, or luma and two chroma planes of half its size for 4:2:0."""

SMALLEST_SIDE = 16  # x265 refuses less.
NEUTRAL_CHROMA = 512
BLANK: Planes = [np.zeros((SMALLEST_SIDE, SMALLEST_SIDE), np.uint16)]
"""The cheapest picture with which to try an encoder."""

# Full-range BT.601, as in JPEG.
_RED, _GREEN, _BLUE = 0.299, 0.587, 0.114
_CB_SPAN, _CR_SPAN = 2 * (1 - _BLUE), 2 * (1 - _RED)
YCBCR_TO_RGB = (
    (1, 0, _CR_SPAN),
    (1, -_BLUE * _CB_SPAN / _GREEN, -_RED * _CR_SPAN / _GREEN),
    (1, _CB_SPAN, 0),
)


class Source(Enum):
    """The values are stored in streams."""

    RGB = 0
    GREY = 1
    FRAME = 2


@dataclass(frozen=True)
class Layout:
    """What the planes do not say about their source.

    Attributes:
        extra_columns: Padding on the right.
        extra_rows: Padding at the bottom.
        source: What was coded. AVC decoders add neutral chroma to 4:0:0, so planes do not tell.
    """

    extra_columns: int
    extra_rows: int
    source: Source


def to_planes(image: NDArray) -> tuple[Planes, Layout]:
    """Pads by repeating the edges. 8-bit samples are shifted up by two bits, as VTM does."""
    rows, columns = (max(SMALLEST_SIDE - side, side % 2) for side in image.shape[:2])
    padded = np.pad(image, [(0, rows), (0, columns), (0, 0)][: image.ndim], mode="edge")
    if image.dtype == np.uint16:
        return [padded], Layout(columns, rows, Source.FRAME)
    planes, source = ([padded], Source.GREY) if image.ndim == 2 else (_to_ycbcr(padded), Source.RGB)
    return [plane * np.uint16(4) for plane in planes], Layout(columns, rows, source)


def from_planes(planes: Planes, layout: Layout) -> NDArray:
    if layout.source is Source.RGB:
        image = _to_rgb(*(plane * np.float32(0.25) for plane in planes))
    elif layout.source is Source.FRAME:
        image = planes[0]
    else:
        image = _to_8_bits(planes[0] * np.float32(0.25))
    height, width = image.shape[:2]
    return image[: height - layout.extra_rows, : width - layout.extra_columns].copy()


def raw_bytes(planes: Planes) -> bytes:
    """The planes as a `.yuv` file."""
    return b"".join(plane.astype("<u2").tobytes() for plane in planes)


def _to_ycbcr(image: NDArray) -> list[NDArray]:
    red, green, blue = (image[..., channel].astype(np.float32) for channel in range(3))
    luma = _RED * red + _GREEN * green + _BLUE * blue
    chroma = (_halved(blue - luma) / _CB_SPAN + 128, _halved(red - luma) / _CR_SPAN + 128)
    return [_to_8_bits(plane) for plane in (luma, *chroma)]


def _to_rgb(luma: NDArray, cb: NDArray, cr: NDArray) -> NDArray:
    blue = luma + _doubled((cb - 128) * _CB_SPAN)
    red = luma + _doubled((cr - 128) * _CR_SPAN)
    green = (luma - _RED * red - _BLUE * blue) / _GREEN
    return np.dstack([_to_8_bits(channel) for channel in (red, green, blue)])


def _halved(plane: NDArray) -> NDArray:
    return np.asarray(Image.fromarray(plane).reduce(2))


def _doubled(plane: NDArray) -> NDArray:
    size = 2 * plane.shape[1], 2 * plane.shape[0]
    return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC))


def _to_8_bits(plane: NDArray) -> NDArray:
    return np.rint(plane).clip(0, 255).astype(np.uint8)
