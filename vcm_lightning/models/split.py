"""A detector cut in two: the sender has the backbone, and the receiver the heads."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vcm_lightning.codecs import Codec
from vcm_lightning.compat.torch import one_thread
from vcm_lightning.errors import VcmError
from vcm_lightning.features import FeatureCoder, Features, Maps
from vcm_lightning.imaging.images import Pixels, Size, size_of
from vcm_lightning.models.detector import Detector
from vcm_lightning.networks.detection.faster_rcnn import Pyramid
from vcm_lightning.networks.detection.msfc import BRIDGES, Bridge, LevelSizes
from vcm_lightning.predictors.base import SplitPredictor
from vcm_lightning.predictors.spec import ModelSpec

BRIDGE_PREFIX = "bridge."


def add_bridge(network: nn.Module, spec: ModelSpec) -> None:
    """Freezes the detector. The bridge becomes part of it, so that one file holds both."""
    if spec.bridge not in BRIDGES:
        raise VcmError(f"bridge: {spec.bridge!r} is not one of {', '.join(BRIDGES)}")
    network.requires_grad_(False)
    network.bridge = BRIDGES[spec.bridge](network.design.width, spec.channels)  # type: ignore[arg-type, union-attr]


class SplitDetector(Detector, SplitPredictor):
    """The sender takes one image at a time, in float32 on one thread.

    Another order of sums would move a feature by a level here and there, and so change the stream.
    """

    @property
    def bridge(self) -> Bridge:
        return self.network.bridge  # type: ignore[return-value]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.backbone.eval()  # Its statistics are frozen with its weights.
        return self

    def level_sizes(self, sizes: list[Size]) -> LevelSizes:
        return self.network.level_sizes(self.fitted(sizes))

    def extract(self, image: Tensor, size: Size) -> Pyramid:
        with self._repeatable():
            return self.pyramid(image[None], [size])

    def reduce(self, pyramid: Pyramid) -> Maps:
        with self._repeatable():
            return [level[0].cpu().numpy() for level in self.bridge.reduce(pyramid)]

    def features(self, image: Pixels) -> Features:
        seen = self.spec.receive(image)
        return Features(
            self.reduce(self.extract(torch.tensor(seen), size_of(seen))), size_of(image)
        )

    @torch.no_grad()
    def predict(self, inputs: Sequence[Features]) -> list[NDArray]:
        return [
            self.located(self.receive([maps], size)[0].cpu().numpy(), size) for maps, size in inputs
        ]

    def receive(self, versions: Sequence[Maps], size: Size) -> Tensor:
        """The detections in each of several versions of one image's maps."""
        maps = [
            torch.from_numpy(np.stack(level)).to(self.scale, memory_format=self.layout)
            for level in zip(*versions, strict=True)
        ]
        sizes = [self.spec.input_size or size] * len(versions)
        return self.detect(self.bridge.restore(maps, self.level_sizes(sizes)), sizes)

    def coder(self, codec: Codec) -> FeatureCoder:
        def shapes(size: Size) -> list[tuple[int, int, int]]:
            return self.bridge.shapes(self.level_sizes([self.spec.input_size or size]))

        return FeatureCoder(codec, weights_digest(self.network), shapes, self.bridge.limits)

    @contextmanager
    def _repeatable(self) -> Iterator[None]:
        with one_thread(), torch.no_grad(), torch.autocast(self.scale.device.type, enabled=False):
            yield


def weights_digest(*modules: nn.Module) -> bytes:
    state = hashlib.sha256()
    for module in modules:
        for tensor in module.state_dict().values():
            state.update(tensor.cpu().numpy().tobytes())
    return state.digest()
