"""Sends a network's feature maps in place of the image."""

from collections.abc import Sequence

from vcm_lightning.codecs import Codec
from vcm_lightning.features import SUFFIX, FeatureCoder, Features
from vcm_lightning.imaging.images import Pixels
from vcm_lightning.pipelines.base import Pipeline
from vcm_lightning.pipelines.point import OperatingPoint
from vcm_lightning.predictors.base import SplitPredictor


class FeaturePipeline(Pipeline[Pixels | Features, Features]):
    """It also takes features that are extracted already, which several qualities can share."""

    suffix = SUFFIX
    codec: Codec

    def __init__(
        self, point: OperatingPoint, model: SplitPredictor, coder: FeatureCoder | None = None
    ) -> None:
        super().__init__(point, coder.codec if coder else None)
        self.model, self.coder = model, coder or model.coder(self.codec)

    def encode(self, inputs: Sequence[Pixels | Features], cache: bool = False) -> list[bytes]:
        sent = (x if isinstance(x, Features) else self.model.features(x) for x in inputs)
        return self.coder.encode_all([(*one, self.point.quality) for one in sent], cache)

    def decode(self, stream: bytes) -> Features:
        return self.coder.decode(stream)

    def header_bits(self, stream: bytes) -> int | None:
        return self.coder.header_bits(stream)
