"""The still-image codecs that Pillow brings."""

from abc import abstractmethod
from io import BytesIO
from typing import Any, ClassVar

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError, features

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.errors import VcmError, first_line


class PillowCodec(Codec):
    pillow_format: ClassVar[str]

    @abstractmethod
    def _options(self, quality: int) -> dict[str, Any]:
        """The arguments of `Image.save`."""

    def _encode(self, image: NDArray, quality: int) -> bytes:
        stream = BytesIO()
        # An image made from an array has no comment or profile to leak into the rate.
        Image.fromarray(image).save(stream, self.pillow_format, **self._options(quality))
        return stream.getvalue()

    def decode(self, stream: bytes) -> NDArray:
        try:
            with Image.open(BytesIO(stream), formats=[self.pillow_format]) as image:
                return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
        except UnidentifiedImageError as error:
            raise VcmError(f"not a {self.name} stream") from error
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise VcmError(f"damaged {self.name} stream ({first_line(error)})") from error


class Jpeg(PillowCodec):
    """Pillow's `save(quality=q)`: baseline JPEG, 4:2:0, with the standard tables."""

    name = "jpeg"
    suffix = ".jpg"
    pillow_format = "JPEG"
    scale = QualityScale("Q", 100, 1, tested=(30, 20, 15, 10, 7, 5), high=96, mixed=(5, 70))

    def _options(self, quality: int) -> dict[str, Any]:
        return {"quality": quality}

    def describe(self) -> str:
        return f"libjpeg-turbo {features.version('libjpeg_turbo')} (Pillow {PIL.__version__})"
