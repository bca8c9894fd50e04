"""The first reading of every image: it checks the file, and leaves the pixels in the cache."""

import math
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.frames import Frames
from vcm_lightning.datasets.levels import image_levels
from vcm_lightning.datasets.listing import Listing
from vcm_lightning.datasets.lookalikes import thumbnail
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule, open_image, read_image, size_of
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.system.cache import Descriptions
from vcm_lightning.system.files import digest
from vcm_lightning.system.hardware import on_every_core

LEAST_PIXELS_TO_KEEP = 100 * 100  # A smaller image decodes about as soon as its header is read.


class Survey(NamedTuple):
    """What one look at a file tells. `levels` are set for images deeper than 8 bits."""

    width: int
    height: int
    grey: bool
    levels: list[float] | None
    floating: bool
    file_bytes: int
    content: str
    thumbnail: str
    """In Base64."""


def survey_images(
    root: Path, listing: Listing, resize_crop: ResizeCrop, grey: bool | None
) -> tuple[list[Survey], str]:
    """Each sample's survey, and a stamp that changes whenever one of the files does."""
    paths = [sample.path for sample in listing.samples]
    known = Descriptions(root, paths, "images-3")
    frames = None
    if listing.classes and 2 * len(known.missing) > len(paths):
        with suppress(VcmError):  # The survey names the first bad file.
            frames = _likely_frames(listing, known.stamp, resize_crop, grey)

    def describe(index: int) -> list[Any]:
        image = read_image(paths[index])
        if frames:
            with suppress(VcmError):  # Deeper than the guess allows.
                frames.keep(index, image)
        levels = None if image.dtype == np.uint8 else image_levels(image)
        facts = _is_grey(image), levels, image.dtype.kind == "f", paths[index].stat().st_size
        content = digest(image.shape, image.tobytes()), b64encode(thumbnail(image)).decode()
        return [*size_of(image), *facts, *content]

    return [Survey(*entry) for entry in known.complete(describe)], known.stamp


def _likely_frames(
    listing: Listing, stamp: str, resize_crop: ResizeCrop, grey: bool | None
) -> Frames | None:
    """A guess from the headers and a few images. If it is wrong, loaders open another cache."""
    paths = [sample.path for sample in listing.samples]
    first = read_image(paths[0])
    if math.prod(size_of(first)) < LEAST_PIXELS_TO_KEEP or first.dtype != np.uint8:
        return None
    if grey is None:
        others = paths[len(paths) // 2], paths[-1]
        grey = _is_grey(first) and all(_is_grey(read_image(path)) for path in others)
    sizes = [size_of(first)] * len(paths)
    if not resize_crop.centre_crop:  # Which gives every image the same size.
        sizes = list(on_every_core(lambda index: _stored_size(paths[index]), range(len(paths))))
    return Frames(listing, stamp, sizes, PixelRule(grey), resize_crop)


def _stored_size(path: Path) -> tuple[int, int]:
    with open_image(path) as image:
        return image.size


def _is_grey(image: NDArray) -> bool:
    if image.ndim == 2 or image.shape[2] < 3:
        return True
    parts = image[::16, ::16], image  # A few pixels settle it for nearly every image in colour.
    return all(np.array_equal(part[..., 0], part[..., c]) for part in parts for c in (1, 2))
