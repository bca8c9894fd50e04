"""The still-image codecs that Pillow brings."""

from abc import abstractmethod
from functools import cached_property
from io import BytesIO
from typing import Any, ClassVar

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError, features

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging import images

_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError)


class PillowCodec(Codec):
    pillow_format: ClassVar[str]
    pillow_feature: ClassVar[str]
    library: ClassVar[str]

    @abstractmethod
    def _options(self, image: NDArray, quality: int) -> dict[str, Any]:
        """The arguments of `Image.save`."""

    def _encode(self, image: NDArray, quality: int) -> bytes:
        self._require_library()
        stream = BytesIO()
        try:
            # An image made from an array has no comment or profile to leak into the rate.
            Image.fromarray(image).save(stream, self.pillow_format, **self._options(image, quality))
        except _PILLOW_ERRORS as error:
            raise VcmError(f"the {self.name} encoder failed ({first_line(error)})") from error
        return stream.getvalue()

    def decode(self, stream: bytes) -> NDArray:
        return np.asarray(self._picture(stream))

    def decode_resized(self, stream: bytes, planes: int, size: tuple[int, int]) -> NDArray:
        """Without two copies of a large picture on the way."""
        if type(self).decode is not PillowCodec.decode:  # A subclass's own must not be bypassed.
            return super().decode_resized(stream, planes, size)
        picture, mode = self._picture(stream), "L" if planes == 1 else "RGB"
        return images.resize(picture if picture.mode == mode else picture.convert(mode), size)

    def _picture(self, stream: bytes) -> Image.Image:
        self._require_library()
        try:
            image = Image.open(BytesIO(stream), formats=[self.pillow_format])
            self.check_size(*image.size)
            image.load()
            return image if image.mode in ("L", "RGB") else image.convert("RGB")
        except UnidentifiedImageError as error:
            raise VcmError(f"not a {self.name} stream") from error
        except Image.DecompressionBombError as error:
            raise VcmError(
                f"{self.name}: the image is larger than the limit of {images.MAX_PIXELS:,} pixels"
            ) from error
        except _PILLOW_ERRORS as error:
            raise VcmError(f"damaged {self.name} stream ({first_line(error)})") from error

    def describe(self) -> str:
        self._require_library()
        return f"{self._encoder()} (Pillow {PIL.__version__})"

    def _encoder(self) -> str:
        return f"{self.library} {features.version(self.pillow_feature)}"

    @cached_property
    def _has_library(self) -> bool:
        return bool(features.check(self.pillow_feature))

    def _require_library(self) -> None:
        if not self._has_library:
            raise VcmError(
                f"{self.name} needs a Pillow built with {self.library}: "
                "pip install --force-reinstall --only-binary pillow pillow"
            )


class Jpeg2000(PillowCodec):
    """A bare codestream with the 9/7 wavelet and one layer.

    JPEG 2000 has no quality setting, so Q sets the rate after the headers: 8 bits a pixel at
    Q100, halved every 12 steps.
    """

    name = "jpeg2000"
    suffix = ".j2k"
    pillow_format = "JPEG2000"
    pillow_feature = "jpg_2000"
    library = "OpenJPEG"
    scale = QualityScale("Q", 100, 1, tested=(60, 52, 44, 36, 28, 20), high=90, mixed=(20, 72))
    slow = True

    # Without this allowance, the headers would use up a small image's whole budget.
    _HEADER_BYTES = 160
    _COMMENT, _START_OF_TILE = b"\xff\x64", b"\xff\x90"
    note_opening = _COMMENT + b"\0\x06\0\0"

    def note_place(self, stream: bytes) -> int:
        return max(0, stream.find(self._START_OF_TILE + b"\0\x0a\0\0"))

    def _options(self, image: NDArray, quality: int) -> dict[str, Any]:
        pixels = image.shape[0] * image.shape[1]
        budget = self._HEADER_BYTES + pixels * 2 ** ((quality - 100) / 12)
        return {
            "no_jp2": True,
            "irreversible": True,
            "mct": int(image.ndim == 3),
            "quality_mode": "rates",
            "quality_layers": [image.size / budget],
        }

    def _encode(self, image: NDArray, quality: int) -> bytes:
        """OpenJPEG signs the main header with a comment, which no option turns off."""
        stream = super()._encode(image, quality)
        segments, tiles = header_segments(stream, self._START_OF_TILE)
        return stream[:2] + b"".join(s for s in segments if s[:2] != self._COMMENT) + tiles


class Webp(PillowCodec):
    """Lossy WebP. The format has no grey mode, so a grey image comes back as RGB."""

    name = "webp"
    suffix = ".webp"
    pillow_format = "WEBP"
    pillow_feature = "webp"
    library = "libwebp"
    scale = QualityScale("Q", 100, 0, tested=(40, 20, 10, 5, 2, 1), high=96, mixed=(1, 75))

    _METHOD = 4

    def _options(self, image: NDArray, quality: int) -> dict[str, Any]:
        return {"quality": quality, "method": self._METHOD}

    def _encoder(self) -> str:
        return f"{super()._encoder()}, method {self._METHOD}"


class Avif(PillowCodec):
    """AV1 intra in its image container: 8 bits, full range, 4:2:0 or 4:0:0."""

    name = "avif"
    suffix = ".avif"
    pillow_format = "AVIF"
    pillow_feature = "avif"
    library = "libavif"
    scale = QualityScale("Q", 100, 0, tested=(42, 34, 26, 18, 10, 2), high=90, mixed=(2, 60))
    note_opening = b"\0\0\0\x0afree"  # A box that readers skip.
    slow = True

    _SPEED = 6

    def _options(self, image: NDArray, quality: int) -> dict[str, Any]:
        return {
            "quality": quality,
            "speed": self._SPEED,
            "subsampling": "4:0:0" if image.ndim == 2 else "4:2:0",
            # By default the bytes depend on the number of cores.
            "max_threads": 1,
            "autotiling": False,
        }

    def _encoder(self) -> str:
        from PIL import _avif

        encoders = [codec for codec in _avif.codec_versions().split(", ") if "enc" in codec]
        return f"{super()._encoder()} with {', '.join(encoders)}, speed {self._SPEED}"


def header_segments(stream: bytes, last: bytes) -> tuple[list[bytes], bytes]:
    """Of an encoder's own stream: those after its first marker, and all from the marker `last`."""
    segments, start = [], 2
    while stream[start : start + 2] not in (last, b""):
        end = start + 2 + int.from_bytes(stream[start + 2 : start + 4])
        segments.append(stream[start:end])
        start = end
    return segments, stream[start:]
