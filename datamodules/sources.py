"""Images as they enter the codec, with their labels."""

import numpy as np

from vcm_lightning.datamodules.targets import BoxTarget, ClassTarget, MaskTarget
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.frames import Frames, LazyArray
from vcm_lightning.datasets.listing import Boxes, Mask
from vcm_lightning.imaging.images import PixelRule


class Sources:
    def __init__(self, data: Catalogue, rule: PixelRule) -> None:
        self.catalogue = data
        self.rule = rule
        self.frames = Frames(data.listing, data.stamp, data.sizes, rule, data.resize_crop)

    def __getitem__(self, index: int) -> tuple[LazyArray, ClassTarget]:
        """The framed image, and its target. A mask has the size of the source."""
        image, label = self.frames.image(index), self.catalogue.listing.samples[index].label
        if isinstance(label, Boxes):
            return image, BoxTarget(label)
        if isinstance(label, Mask):
            return image, MaskTarget(self.frames.mask(index))
        return image, ClassTarget(np.array(label))
