"""The folder that is deployed: `bundle.json` and the weights."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from vcm_lightning import upgrades
from vcm_lightning.codecs import Codec, Learned, codec_class, load_codec
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule, Size
from vcm_lightning.imaging.resize_crop import ResizeCrop, Side
from vcm_lightning.imaging.sizes import is_among
from vcm_lightning.pipelines import OperatingPoint, Pipeline, PixelPipeline, create_pipeline
from vcm_lightning.predictors.base import Predictor
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.system.files import is_file, read_bytes, read_record, write_record
from vcm_lightning.video.settings import Positive, VideoSettings

FORMAT_VERSION, MOST_MEGABYTES = 4, 10
MANIFEST, SAFETENSORS, ONNX = "bundle.json", "weights.safetensors", "model.onnx"
TRANSFORMERS = "model"
"""The folder that `from_pretrained` takes."""
REFERENCE = "reference.safetensors"
"""The weights that the promise is measured against, if they are not those that receive."""
RECEIVER = "receiver.onnx"
"""The whole model, from pixels to labels, if it could be exported."""
LEARNED_CODEC = "codec.safetensors"
SOURCE = "source"
"""In place of a codec: the source files are sent as they are."""
_RATE_TOLERANCE = 1.3  # Phones vary theirs.


class SenderSpec(Struct):
    """`sizes` are those at which the study's images entered the codec, if they are known.

    A sender of clips has `video`, and the `frame_rates` of the study's. `is_own_codec` marks a
    codec that is the user's.
    """

    codec: str
    codec_settings: dict[str, Any]
    quality: int
    pixels: PixelRule
    resize_crop: ResizeCrop = field(name="framing")
    sizes: list[tuple[Side, Side]] | None = None
    scale: float = 1.0
    grey: bool = False
    video: VideoSettings | None = None
    frame_rates: list[Positive] = []
    is_own_codec: bool = False

    def __post_init__(self) -> None:
        """Settings that name programs stay blank, in a bundle that is written or read."""
        local = self.local_settings
        self.codec_settings = {k: None if k in local else v for k, v in self.codec_settings.items()}
        if self.video and not (self.frame_rates and self.sizes):
            raise VcmError("a sender of video needs sizes and frame_rates")

    @property
    def local_settings(self) -> tuple[str, ...]:
        if self.is_own_codec:  # Its class is not known yet.
            return tuple(name for name, value in self.codec_settings.items() if value is None)
        return () if self.codec == SOURCE or self.video else codec_class(self.codec).local_settings

    def load_codec(self, source: str | type[Codec] | None) -> None:
        """A bundle never names code, so the user has to."""
        if self.is_own_codec and source is None:
            raise VcmError(f"codec: {self.codec} is your own; name it with --codec")
        if source is not None and (name := load_codec(source)) != self.codec:
            raise VcmError(f"codec: this bundle's is {self.codec}, not {name}")

    def point(self, local: dict[str, Any] | None = None) -> OperatingPoint:
        settings = self.codec_settings | (local or {})
        return OperatingPoint(self.codec, self.quality, settings, self.scale, self.grey, self.video)

    def knows_rate(self, fps: float) -> bool:
        return any(
            abs(math.log(fps / seen)) <= math.log(_RATE_TOLERANCE) for seen in self.frame_rates
        )

    def check_size(self, size: Size) -> None:
        if self.sizes and not is_among(size, self.sizes):
            nearest = min(self.sizes, key=partial(math.dist, size))
            raise VcmError(
                f"it comes to {size[0]}×{size[1]} pixels, a size that the study never saw "
                f"(the nearest is {nearest[0]}×{nearest[1]})"
            )


class Bundle(Struct):
    """What both ends need. `measured` is what the study found; only `vcm check` reads it."""

    sender: SenderSpec
    spec: ModelSpec = field(name="receiver")
    measured: dict[str, Any] = {}

    @classmethod
    def read(cls, folder: Path) -> Bundle:
        if not is_file(folder / MANIFEST):
            raise VcmError(f"{folder}: not a bundle (it has no {MANIFEST})")
        return read_record(folder / MANIFEST, cls, FORMAT_VERSION, upgrades.bundle, MOST_MEGABYTES)

    def write(self, folder: Path) -> None:
        write_record(folder / MANIFEST, self, FORMAT_VERSION)

    def pipeline(
        self, folder: Path, load_model: Callable[[], Predictor], local: dict[str, Any] | None = None
    ) -> Pipeline | None:
        """None if it passes source files on. A sender gives the `local` settings that are blank."""
        sender = self.sender
        if sender.codec == SOURCE:
            return None
        needed = sender.codec_settings.keys() & sender.local_settings
        if local is not None and local.keys() != needed:
            names = " and ".join(sorted(needed)) or "nothing"
            raise VcmError(f"codec_settings: this bundle's encoder needs {names} from you")
        if sender.codec == Learned.name:
            path = folder / LEARNED_CODEC
            codec = Learned.from_file(read_bytes(path, MOST_MEGABYTES), path)
            return PixelPipeline(sender.point(), sender.pixels.planes, codec)
        return create_pipeline(sender.point(local), self.spec, sender.pixels.planes, load_model)
