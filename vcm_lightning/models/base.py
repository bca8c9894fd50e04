"""A network with its preprocessing, and the meaning of its output for each task."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from vcm_lightning.models.batch import Batch
from vcm_lightning.networks.inference.fixed import FixedNetwork
from vcm_lightning.predictors.answers import located
from vcm_lightning.predictors.base import Predictor, in_batches
from vcm_lightning.predictors.spec import ModelSpec, TaskName


class Model(nn.Module, Predictor):
    """Takes N × height × width × planes on a scale of 0 to 255."""

    task: ClassVar[TaskName]
    default_network: ClassVar[str]
    resizes: ClassVar[bool]
    """Whether the network needs every image at one size."""
    shares_out_images = False
    """Whether each core takes some images of a call, so that a call should bring several."""

    scale: Tensor
    shift: Tensor

    def __init__(self, network: nn.Module, spec: ModelSpec) -> None:
        super().__init__()
        self.network = network
        self.use_layout(torch.channels_last)
        self.spec = spec
        mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (spec.mean, spec.std))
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
    def labels(self, images: Tensor) -> Tensor:
        """Of each image of a batch that `spec.receive` has prepared."""

    @torch.no_grad()
    def predict(self, inputs: Sequence[Any]) -> list[NDArray]:
        def labels(images: NDArray) -> NDArray:
            return self.labels(torch.tensor(images, device=self.scale.device)).cpu().numpy()

        return in_batches(self.spec, inputs, labels, self.located)

    @abstractmethod
    def logits(self, images: Tensor, batch: Batch) -> Tensor:
        """For another version of the batch's images: what a training step's logits compare with."""

    def located(self, labels: NDArray, size: tuple[int, int]) -> NDArray:
        return located(self.spec, labels, size)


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

    def labels(self, images: Tensor) -> Tensor:
        return self.labels_of(self(images), images)

    def labels_of(self, logits: Tensor, images: Tensor) -> Tensor:
        return self.aligned(logits, images.shape[1:3]).argmax(1)

    def logits(self, images: Tensor, batch: Batch) -> Tensor:
        return self(images)


class Classifier(Labeller):
    task = "classification"
    default_network = "resnet50.tv_in1k"
    resizes = True

    def aligned(self, logits: Tensor, size: tuple[int, ...]) -> Tensor:
        return logits.float()


class Segmenter(Labeller):
    task = "segmentation"
    default_network = "deeplabv3plus_resnet50"
    resizes = False

    def aligned(self, logits: Tensor, size: tuple[int, ...]) -> Tensor:
        return F.interpolate(logits.float(), size, mode="bilinear", align_corners=False)


class BoxModel(Model):
    """Boxes are rows of (left, top, right, bottom, score, class), with `IGNORE` as padding.

    Corners are fractions of the image's sides, so no resize on the way changes them.
    """

    task = "detection"
    default_network = "faster_rcnn_resnet50"
    resizes = False

    def labels(self, images: Tensor) -> Tensor:
        return self(images)
