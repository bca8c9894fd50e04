"""A network with its preprocessing, and the meaning of its output for each task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from vcm_lightning.batch import Batch
from vcm_lightning.card import Card
from vcm_lightning.drawing import captioned, overlay, palette_png
from vcm_lightning.images import Pixels, with_planes
from vcm_lightning.networks.inference import FixedNetwork

SaveFile = Callable[[str, bytes], str]
"""Takes a suffix and a file's content, and returns the path that it wrote."""


class Model(nn.Module, ABC):
    """Takes N × height × width × planes on a scale of 0 to 255."""

    task: ClassVar[str]
    default_network: ClassVar[str]
    resizes: ClassVar[bool]
    """Whether the network needs every image at one size."""

    scale: Tensor
    shift: Tensor

    def __init__(self, network: nn.Module, card: Card) -> None:
        super().__init__()
        self.network = network
        self.use_layout(torch.channels_last)
        self.card = card
        mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (card.mean, card.std))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def fix_weights(self, fixed: bool = True) -> Self:
        """Promises that they stay as they are until this is taken back, which allows shortcuts."""
        return self

    def seen_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The (width, height) at which the network works on an input of this size."""
        return size

    def use_layout(self, layout: torch.memory_format) -> None:
        self.layout = layout
        self.network.to(memory_format=layout)

    def normalised(self, planar: Tensor) -> Tensor:
        return torch.addcmul(self.shift, planar.to(self.scale.dtype), self.scale)

    @abstractmethod
    def predict(self, images: Tensor) -> Tensor:
        """The labels of each image."""

    @torch.no_grad()
    def predict_one(self, decoded: Pixels, planes: int) -> Tensor:
        """As a receiver does. `planes` are those that were sent; a decoder may give others."""
        return self.predict(torch.tensor(self.card.receive(with_planes(decoded, planes)))[None])[0]

    @abstractmethod
    def logits(self, images: Tensor, batch: Batch) -> Tensor:
        """For another version of the batch's images: what a training step's logits compare with."""

    def located(self, labels: NDArray, size: tuple[int, int]) -> NDArray:
        """One image's labels, with any positions in pixels of that (width, height)."""
        return labels

    @abstractmethod
    def answer(self, labels: NDArray, save: SaveFile) -> Any:
        """One image's located labels as a JSON value for users."""

    @abstractmethod
    def illustrate(self, image: Pixels, labels: NDArray) -> Pixels:
        """An RGB picture of one image with its prediction or its truth."""


class Labeller(Model):
    """Gives logits along axis 1."""

    _fixed: FixedNetwork | None = None

    def fix_weights(self, fixed: bool = True) -> Self:
        self._fixed = FixedNetwork(self.network) if fixed else None
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.all_outputs(images)[0]

    def all_outputs(self, images: Tensor) -> tuple[Tensor, ...]:
        """The logits, then those of any auxiliary heads."""
        inputs = self.normalised(images.permute(0, 3, 1, 2))
        fixed = None if self.training or torch.is_grad_enabled() else self._fixed
        network = self.network if fixed is None else fixed
        outputs = network(inputs.contiguous(memory_format=self.layout))
        return outputs if isinstance(outputs, tuple) else (outputs,)

    @abstractmethod
    def aligned(self, logits: Tensor, size: tuple[int, ...]) -> Tensor:
        """Float32 logits for targets of the given (height, width), where targets have a size."""

    def predict(self, images: Tensor) -> Tensor:
        return self.aligned(self(images), images.shape[1:3]).argmax(1)

    def logits(self, images: Tensor, batch: Batch) -> Tensor:
        return self(images)


class Classifier(Labeller):
    task = "classification"
    default_network = "resnet50.tv_in1k"
    resizes = True

    def aligned(self, logits: Tensor, size: tuple[int, ...]) -> Tensor:
        return logits.float()

    def answer(self, labels: NDArray, save: SaveFile) -> str:
        return self.card.classes[int(labels)]

    def illustrate(self, image: Pixels, labels: NDArray) -> Pixels:
        return captioned(image, self.card.classes[int(labels)])


class Segmenter(Labeller):
    task = "segmentation"
    default_network = "deeplabv3plus_resnet50"
    resizes = False

    def aligned(self, logits: Tensor, size: tuple[int, ...]) -> Tensor:
        return F.interpolate(logits.float(), size, mode="bilinear", align_corners=False)

    def answer(self, labels: NDArray, save: SaveFile) -> str:
        return save(".png", palette_png(labels, len(self.card.classes)))

    def illustrate(self, image: Pixels, labels: NDArray) -> Pixels:
        return np.concatenate([with_planes(image, 3), overlay(image, labels, self.card.classes)])
