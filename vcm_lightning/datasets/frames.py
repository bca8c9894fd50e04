"""Images as they enter the codec, and their masks, kept so that a file is decoded only once."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vcm_lightning.datasets.listing import Listing, Mask
from vcm_lightning.imaging.images import PixelRule, Pixels
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.system.files import digest
from vcm_lightning.system.slots import SlotFile, open_cache


class LazyArray:
    """Stands for an array in a slot, so that a crop reads only its own rows."""

    def __init__(
        self,
        slots: SlotFile | None,
        slot: int,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        compute: Callable[[], NDArray],
    ) -> None:
        self.slots, self.slot, self.compute = slots, slot, compute
        self.shape, self.dtype = shape, np.dtype(dtype)

    def __getitem__(self, window: tuple[slice, slice]) -> NDArray:
        top, bottom, _ = window[0].indices(self.shape[0])
        return self._rows(top, bottom)[:, window[1]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return self._rows(0, self.shape[0])

    def _rows(self, top: int, bottom: int) -> NDArray:
        row = math.prod(self.shape[1:]) * self.dtype.itemsize
        if self.slots and (record := self.slots.read(self.slot, top * row, bottom * row)):
            return np.frombuffer(record, self.dtype).reshape(-1, *self.shape[1:])
        values = np.ascontiguousarray(self.compute(), self.dtype).reshape(self.shape)
        if self.slots:
            self.slots.write(self.slot, values.data)
        return values[top:bottom]


class Frames:
    """The cache's name follows from the arguments, none of which needs the files to be decoded.

    So the first reading of a data set can fill the cache that its loaders will open.

    Args:
        stamp: Changes whenever an image file does.
        sizes: The (width, height) of each source.
    """

    def __init__(
        self,
        listing: Listing,
        stamp: str,
        sizes: Sequence[tuple[int, int]],
        rule: PixelRule,
        resize_crop: ResizeCrop,
    ) -> None:
        self.listing, self.sizes, self.rule, self.resize_crop = listing, sizes, rule, resize_crop
        self.mask_type = np.dtype(np.int8 if len(listing.classes) <= 128 else np.int16)
        self.slots: SlotFile | None = None
        if not listing.classes:  # Images to predict on are read too few times for a cache to pay.
            return
        image_bytes = cache(lambda size: math.prod(resize_crop.size(size)) * rule.planes)
        # Each image is followed by its mask, which is empty in other tasks.
        lengths, masks = np.zeros((len(sizes), 2), np.int64), []
        lengths[:, 0] = [image_bytes(size) for size in sizes]
        for index, sample in enumerate(listing.samples):
            if isinstance(sample.label, Mask):
                lengths[index, 1] = math.prod(sample.label.size) * self.mask_type.itemsize
                masks.append(sample.label.digest)
        name = digest("pixels-2", stamp, masks, rule, rule.black, resize_crop, lengths.tobytes())
        self.slots = open_cache("pixels", name, lengths.ravel())

    def image(self, index: int) -> LazyArray:
        width, height = self.resize_crop.size(self.sizes[index])
        shape = (height, width) if self.rule.grey else (height, width, 3)
        return LazyArray(self.slots, 2 * index, shape, np.uint8, partial(self._decode, index))

    def mask(self, index: int) -> LazyArray:
        """It has the size of the source."""
        mask, read = self.listing.samples[index].label, self.listing.read_mask
        assert isinstance(mask, Mask) and read is not None
        compute = partial(read, mask.path)
        return LazyArray(self.slots, 2 * index + 1, mask.size[::-1], self.mask_type, compute)

    def keep(self, index: int, source: NDArray) -> None:
        """Takes an image that has been decoded anyway."""
        if self.slots and 2 * index < self.slots.capacity:
            sent = self.resize_crop.apply(self.rule.apply(source))
            self.slots.write(2 * index, np.ascontiguousarray(sent).data)

    def _decode(self, index: int) -> Pixels:
        return self.resize_crop.apply(self.rule.read(self.listing.samples[index].path))
