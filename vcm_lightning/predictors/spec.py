"""What has to be known about a model, besides its weights, to use it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal
from unicodedata import normalize

from msgspec import Meta

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import MAX_PIXELS, Level, Pixels, Size, resize, with_planes
from vcm_lightning.imaging.resize_crop import ResizeCrop

ONNX_NETWORK, CUSTOM_NETWORK, PREDICTOR_NETWORK = "onnx", "custom", "predictor"
TORCHVISION = "torchvision:"
SPLIT_FIELDS = "bridge", "channels"
MOST_CHANNELS = 4096
TaskName = Literal["classification", "segmentation", "detection"]


def check_channels(count: int | None) -> None:
    if not 1 <= (count or 0) <= MOST_CHANNELS:
        raise VcmError(f"channels: {count} is not between 1 and {MOST_CHANNELS}")


def is_transformers(network: str) -> bool:
    """A name on the Hugging Face hub, or the path of a folder."""
    return "/" in network


def is_imagenet(classes: Sequence[str]) -> bool:
    """Models name its classes by WordNet id or in words, but all in one order."""
    return len(classes) == 1000 and classes[0].startswith(("n01440764", "tench"))


@dataclass(frozen=True)
class ModelSpec:
    """Stored in checkpoints and bundles.

    Attributes:
        classes: The name of each output, in order.
        input_size: The (width, height) that the receiver resizes to, or None to keep the size.
        mean: Subtracted from each plane on a scale of 0 to 1. One value makes the input grey.
        std: Each plane is then divided by this.
        white: The value that stood for white in training images deeper than 8 bits.
        black: The value that stood for black in them.
        bridge: For a split detector, what reduces its pyramid and restores it.
        channels: Of the map that such a bridge sends.
        resize_crop: The part of a classifier's preprocessing that the sender does.
    """

    task: TaskName
    network: str
    classes: Annotated[tuple[str, ...], Meta(min_length=1)]
    input_size: Size | None
    mean: tuple[Level, ...]
    std: tuple[Level, ...]
    white: Level | None = None
    bridge: str | None = None
    channels: int | None = None
    black: Level = 0
    resize_crop: ResizeCrop | None = None

    def __post_init__(self) -> None:
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean) or min(self.std) <= 0:
            raise VcmError("mean and std: give one value each for grey or three for RGB; std > 0")
        if len(set(self.classes)) != len(self.classes):
            raise VcmError("classes: a name is given twice")
        if (size := self.input_size) and not (min(size) > 0 and math.prod(size) <= MAX_PIXELS):
            raise VcmError(f"input_size: {list(size)} is not a size in pixels")
        if self.bridge is not None:
            check_channels(self.channels)
            if self.task != "detection":
                raise VcmError("bridge: only a detector can have one")

    @property
    def planes(self) -> int:
        return len(self.mean)

    @property
    def rebuildable(self) -> bool:
        """Whether `network` is a name that the architecture can be built from."""
        return self.network not in (ONNX_NETWORK, CUSTOM_NETWORK, PREDICTOR_NETWORK)

    @property
    def trainable(self) -> bool:
        return self.network not in (ONNX_NETWORK, PREDICTOR_NETWORK)

    @property
    def is_outside(self) -> bool:
        """Whether it runs through an adapter: it is neither ours, nor timm's, nor a module."""
        name = self.network
        return not self.trainable or name.startswith(TORCHVISION) or is_transformers(name)

    @property
    def has_our_backbone(self) -> bool:
        """Whether it is one of our own segmenters or detectors, and not split."""
        is_ours = self.rebuildable and not self.is_outside
        return is_ours and self.task != "classification" and not self.bridge

    def outputs_for(self, names: Sequence[str]) -> list[int | None]:
        """Where it has each of the data's classes, however their accents are stored."""
        if is_imagenet(names) and is_imagenet(self.classes):
            return list(range(len(names)))
        places = {normalize("NFC", name): index for index, name in enumerate(self.classes)}
        return [places.get(normalize("NFC", name)) for name in names]

    def receive(self, image: Pixels) -> Pixels:
        """A decoded image as height × width × planes. Grey stays one plane until the device."""
        if self.planes == 1:
            image = with_planes(image, 1)
        if self.input_size is not None:
            image = resize(image, self.input_size)
        return image.reshape(*image.shape[:2], -1)
