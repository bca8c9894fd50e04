"""Sends the image itself: scaled down with Lanczos, coded, and enlarged bicubically."""

from collections.abc import Sequence

from PIL import Image

from vcm_lightning.codecs import Codec, encode_all
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Pixels, Size, resize, size_of, with_planes
from vcm_lightning.pipelines.base import Pipeline
from vcm_lightning.pipelines.point import OperatingPoint

LEAST_SCALE = 1 / 64
"""Down to here, one byte holds the difference between a side and what the scale gives for it."""
_NO_DIFFERENCE = 128  # So that no byte of a note is zero, which a video stream could not carry.


def scaled(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


class PixelPipeline(Pipeline[Pixels, Pixels]):
    """A stream is the codec's own file. It has a note of the size if the scale does not give that.

    Args:
        planes: Of the decoded images: 1 for grey, or 3.
        size: Resize them to this. It is faster than doing so afterwards, with the same result.
    """

    codec: Codec

    def __init__(
        self,
        point: OperatingPoint,
        planes: int,
        codec: Codec | None = None,
        size: Size | None = None,
    ) -> None:
        super().__init__(point, codec)
        self.codec = self.codec.at(point.quality)
        if not LEAST_SCALE <= point.scale <= 1:
            raise VcmError(f"scale: {point.scale} is not between 1/64 and 1")
        self.planes, self.size, self.suffix = planes, size, self.codec.suffix

    def encode(self, inputs: Sequence[Pixels], cache: bool = False) -> list[bytes]:
        return self.encode_reduced([*map(self.reduce, inputs)], [*map(size_of, inputs)], cache)

    def reduce(self, image: Pixels) -> Pixels:
        """The image as it enters the codec."""
        image = with_planes(image, 1) if self.point.grey else image
        return resize(image, scaled(size_of(image), self.point.scale), Image.Resampling.LANCZOS)

    def encode_reduced(self, images: list[Pixels], sizes: list[Size], cache: bool) -> list[bytes]:
        """`sizes` are those from before `reduce`."""
        streams = encode_all(self.codec, [(image, self.point.quality) for image in images], cache)
        return list(map(self._noted, streams, sizes, strict=True))

    def decode(self, stream: bytes) -> Pixels:
        if self.size and self.point.scale == 1:
            return self.codec.decode_resized(stream, self.planes, self.size)
        image = self._enlarged(stream) if self.point.scale < 1 else self.codec.decode(stream)
        image = with_planes(image, self.planes)
        return resize(image, self.size or size_of(image))

    def header_bits(self, stream: bytes) -> int | None:
        return self.codec.header_bits(stream)

    def check_sender(self, stream: bytes) -> None:
        self.codec.check_sender(stream, self.point.quality, 1 if self.point.grey else self.planes)

    def _noted(self, stream: bytes, size: Size) -> bytes:
        guess = scaled(scaled(size, self.point.scale), 1 / self.point.scale)
        if guess == size:
            return stream
        place = self.codec.note_place(stream)
        note = bytes(_NO_DIFFERENCE + true - near for true, near in zip(size, guess, strict=True))
        return stream[:place] + self.codec.note_opening + note + stream[place:]

    def _enlarged(self, stream: bytes) -> Pixels:
        opening, end = self.codec.note_opening, self.codec.note_place(stream)
        before, note = stream[:end][:-2], bytes([_NO_DIFFERENCE] * 2)
        if before.endswith(opening):
            stream, note = before.removesuffix(opening) + stream[end:], stream[end - 2 : end]
        small = self.codec.decode(stream)
        guess = zip(scaled(size_of(small), 1 / self.point.scale), note, strict=True)
        width, height = (max(1, side + byte - _NO_DIFFERENCE) for side, byte in guess)
        self.codec.check_size(width, height)
        return resize(small, (width, height), Image.Resampling.BICUBIC)
