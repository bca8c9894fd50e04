"""Images as they enter the codec, with their labels. A file is decoded once, then cached."""

import math

import numpy as np

from vcm_lightning.datamodules.targets import BoxTarget, ClassTarget, MaskTarget
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.listing import Boxes, Mask
from vcm_lightning.files import digest
from vcm_lightning.images import PixelRule, Pixels
from vcm_lightning.slots import SlotFile, open_cache


class Sources:
    def __init__(self, catalogue: Catalogue, rule: PixelRule) -> None:
        self.catalogue = catalogue
        self.rule = rule
        self.slots: SlotFile | None = None
        # Data that nothing trains on is read too few times for a cache to pay.
        if len(catalogue.splits["train"]) and catalogue.listing.classes:
            sizes = [self._record_bytes(index) for index in range(len(catalogue.names))]
            self.slots = open_cache("pixels", digest(catalogue.fingerprint, rule), sizes)

    def __getitem__(self, index: int) -> tuple[Pixels, ClassTarget]:
        """The framed image, and its target. A mask has the size of the source."""
        sample = self.catalogue.listing.samples[index]
        record = self.slots.read(index) if self.slots else None
        if record is None:
            content = self.catalogue.framing.apply(self.rule.read(sample.path)).tobytes()
            if isinstance(sample.label, Mask):
                assert self.catalogue.listing.read_mask is not None
                content += self.catalogue.listing.read_mask(sample.label.path).tobytes()
            if self.slots:
                self.slots.write(index, content)
            record = memoryview(content)
        shape = self._shape(index)
        image = np.frombuffer(record, np.uint8, math.prod(shape)).reshape(shape)
        if isinstance(sample.label, Boxes):
            return image, BoxTarget(sample.label)
        if not isinstance(sample.label, Mask):
            return image, ClassTarget(np.array(sample.label))
        mask = np.frombuffer(record, np.int16, offset=image.size)
        return image, MaskTarget(mask.reshape(sample.label.size[::-1]))

    def _shape(self, index: int) -> tuple[int, ...]:
        width, height = self.catalogue.framing.size(self.catalogue.sizes[index])
        return (height, width) if self.rule.grey else (height, width, 3)

    def _record_bytes(self, index: int) -> int:
        label = self.catalogue.listing.samples[index].label
        mask_bytes = 2 * math.prod(label.size) if isinstance(label, Mask) else 0
        return math.prod(self._shape(index)) + mask_bytes
