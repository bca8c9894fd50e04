"""Changes of geometry. They come before the codec, so that its blocks lie as a camera's would."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from vcm_lightning.datamodules.targets import ClassTarget
from vcm_lightning.datasets.frames import LazyArray
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Pixels, mirrored, resize, size_of
from vcm_lightning.models.batch import FRESH_VIEW


@dataclass(frozen=True)
class Augmentation:
    """Random changes to the training images.

    Args:
        flip: Mirror half of them left to right.
        flip_vertical: Mirror half of them top to bottom.
        rotate: The most degrees to turn them by, either way.
        zoom: The least and the greatest factor to scale them by.
        crop: The (width, height) to cut out after scaling. By default, the image's own.
        sharp: The share that is neither turned nor scaled. Both blur, and test images are sharp.
    """

    flip: bool = False
    flip_vertical: bool = False
    rotate: float = 0.0
    zoom: tuple[float, float] = (1.0, 1.0)
    crop: tuple[int, int] | None = None
    sharp: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.zoom[0] <= self.zoom[1] or min(self.crop or (1,)) < 1:
            raise VcmError(
                "augmentation: zoom needs two rising factors, and crop two sizes, above 0"
            )

    @property
    def view_count(self) -> int:
        """How many different views an image has, or 0 if they do not repeat."""
        if self.rotate or tuple(self.zoom) != (1, 1) or self.crop:
            return 0
        return (1 + self.flip) * (1 + self.flip_vertical)

    def apply(
        self, image: Pixels | LazyArray, target: ClassTarget, seed: int
    ) -> tuple[Pixels, int]:
        """The changed image and the view's number. The target is changed alike, in place."""
        size = image.shape[1], image.shape[0]
        target.resize(size)
        if self.view_count == 1:
            return np.asarray(image), 0
        random = np.random.default_rng(seed)
        resampled = not self.sharp or random.random() >= self.sharp
        if self.rotate and resampled:
            image = _rotate(np.asarray(image), target, random.uniform(-self.rotate, self.rotate))
        if not self.view_count:
            zoom = random.uniform(*self.zoom) if resampled else 1.0
            # Only the part that will be kept is read and scaled.
            window, kept = self._crop(size, zoom, random)
            target.cut(window, size)
            target.resize(kept)
            image = resize(image[window], kept)
        image = np.asarray(image)
        across, down = (bool(on and random.integers(2)) for on in (self.flip, self.flip_vertical))
        if across:
            image = mirrored(image)
            target.mirror(1)
        if down:
            image = image[::-1]
            target.mirror(0)
        view = across + (1 + self.flip) * down if self.view_count else FRESH_VIEW
        return np.ascontiguousarray(image), view

    def _crop(
        self, size: tuple[int, int], zoom: float, random: np.random.Generator
    ) -> tuple[tuple[slice, slice], tuple[int, int]]:
        """The window to cut out, and the size to scale it to."""
        whole = np.array(size)
        kept = np.clip(np.rint(whole * zoom), 1, self.crop or whole).astype(int)
        extent = np.clip(np.rint(kept / zoom), 1, whole).astype(int)
        left, top = random.integers(whole - extent + 1)
        window = np.s_[top : top + extent[1], left : left + extent[0]]
        return window, (int(kept[0]), int(kept[1]))


def _rotate(image: Pixels, target: ClassTarget, degrees: float) -> Pixels:
    """Fills the corners with a reflection: a flat fill would look like an edge in the scene."""
    size = width, height = size_of(image)
    margin = math.ceil((math.hypot(width, height) - min(width, height)) / 2)
    padded = np.pad(image, [(margin, margin)] * 2 + [(0, 0)] * (image.ndim - 2), "reflect")
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = (1 - cos) * width / 2 + sin * height / 2, (1 - cos) * height / 2 - sin * width / 2
    target.turn((cos, -sin, x, sin, cos, y), size)
    matrix = cos, -sin, x + margin, sin, cos, y + margin
    affine, bilinear = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(padded).transform(size, affine, matrix, bilinear))
