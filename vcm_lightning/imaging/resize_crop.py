"""The sender's resize or crop, which comes before the codec."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from PIL import Image

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import MAX_PIXELS, Pixels, resize, size_of, with_planes

Side = Annotated[int, Meta(ge=1, le=math.isqrt(MAX_PIXELS))]
Byte = Annotated[int, Meta(ge=0, le=255)]


@dataclass(frozen=True)
class ResizeCrop:
    """By default an image is sent whole, at its own size.

    Attributes:
        short_side: Resize so that the shorter side has this length, as ImageNet is tested.
        centre_crop: Then keep a central square with this side, padded with black if need be.
        send_size: Then shrink to fit this (width, height), keeping the shape. Never enlarges.
        kernel: Of the first resize.
        squash: That resize gives both sides the length `short_side`.
        border: It gives the longer side that length instead, and pads with this colour.
    """

    short_side: Side | None = None
    centre_crop: Side | None = None
    send_size: tuple[int, int] | None = None
    kernel: Literal["bilinear", "bicubic", "lanczos"] = "bilinear"
    squash: bool = False
    border: tuple[Byte, Byte, Byte] | None = None

    def __post_init__(self) -> None:
        if self.send_size is not None and min(self.send_size) < 1:
            raise VcmError(f"send_size: {list(self.send_size)} is not a size in pixels")

    def size(self, source: tuple[int, int]) -> tuple[int, int]:
        """The (width, height) at which an image of size `source` enters the codec."""
        width, height = (self.centre_crop,) * 2 if self.centre_crop else self._resized(source)
        if self.send_size is None:
            return width, height
        scale = min(self.send_size[0] / width, self.send_size[1] / height, 1)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def apply(self, image: Pixels) -> Pixels:
        source = size_of(image)
        width, height = self._resized(source)
        if width * height > MAX_PIXELS:
            raise VcmError(
                f"an image of {source[0]}×{source[1]} would be resized to {width}×{height}, "
                f"which is larger than the limit of {MAX_PIXELS:,} pixels"
            )
        image = resize(image, (width, height), Image.Resampling[self.kernel.upper()])
        if side := self.centre_crop:
            if min(width, height) < side:
                image = _padded(image, side, self.border or (0, 0, 0))
                width, height = size_of(image)
            top, left = round((height - side) / 2), round((width - side) / 2)
            image = image[top : top + side, left : left + side]
        return resize(image, self.size(source))

    def _resized(self, source: tuple[int, int]) -> tuple[int, int]:
        if self.short_side is None:
            return source
        if self.squash:
            return self.short_side, self.short_side
        if self.border:
            width, height = (max(1, round(x / (max(source) / self.short_side))) for x in source)
        else:
            width, height = (int(self.short_side * side / min(source)) for side in source)
        return width, height


def _padded(image: Pixels, side: int, colour: tuple[int, int, int]) -> Pixels:
    """To at least a square of this side, around its centre."""
    width, height = size_of(image)
    canvas = Image.new("RGB", (max(side, width), max(side, height)), colour)
    canvas.paste(
        Image.fromarray(image), ((canvas.width - width) // 2, (canvas.height - height) // 2)
    )
    return with_planes(np.asarray(canvas), 1 if image.ndim == 2 else 3)


IMAGENET_CROP = ResizeCrop(short_side=256, centre_crop=224)
