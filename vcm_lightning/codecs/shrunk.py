"""Another codec on fewer pixels or planes. What comes out has the source's shape again."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from vcm_lightning.codecs.base import Codec
from vcm_lightning.errors import VcmError
from vcm_lightning.images import resize, size_of, with_planes

LEAST_FACTOR = 1 / 64
"""Down to here, the source's size is near enough to a guess for one byte to hold the difference."""
_NO_DIFFERENCE = 128  # So that no byte of a note is zero, which a video stream could not carry.


def shrunk_size(size: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


class Shrunk(Codec):
    """Shrinks with Lanczos, and enlarges bicubically. A stream is `codec`'s, of the small image.

    Where the small size does not tell the source's, a note in the stream does.

    Args:
        factor: Of the width and the height.
        grey: Send one plane. It then comes back as one.
    """

    def __init__(self, codec: Codec, factor: float = 1.0, grey: bool = False) -> None:
        if not LEAST_FACTOR <= factor <= 1:
            raise VcmError(f"factor: {factor} is not between 1/64 and 1")
        self.codec, self.factor, self.grey = codec, factor, grey
        self.name, self.suffix, self.scale = codec.name, codec.suffix, codec.scale
        self.slow = codec.slow

    def settings(self) -> dict[str, Any]:
        inner = {"name": self.codec.name} | self.codec.settings()
        return {"codec": inner, "factor": self.factor, "grey": self.grey}

    def describe(self) -> str:
        return self.codec.describe()

    def check_sender(self, stream: bytes, quality: int, planes: int) -> None:
        self.codec.check_sender(stream, quality, 1 if self.grey else planes)

    def header_bits(self, stream: bytes) -> int | None:
        return self.codec.header_bits(stream)

    def encode_many(self, jobs: Sequence[tuple[NDArray, int]]) -> Iterator[tuple[int, bytes]]:
        small = [(self.small(image), quality) for image, quality in jobs]
        for index, stream in self.codec.encode_many(small):
            yield index, self.noted(stream, size_of(jobs[index][0]))

    def _encode(self, image: NDArray, quality: int) -> bytes:
        return self.noted(self.codec.encode(self.small(image), quality), size_of(image))

    def decode(self, stream: bytes) -> NDArray:
        opening, end = self.codec.note_opening, self.codec.note_place(stream)
        before, note = stream[:end][:-2], bytes([_NO_DIFFERENCE] * 2)
        if self.factor < 1 and before.endswith(opening):
            stream, note = before.removesuffix(opening) + stream[end:], stream[end - 2 : end]
        small = self.codec.decode(stream)
        width, height = (
            max(1, side + byte - _NO_DIFFERENCE)
            for side, byte in zip(self._guess(size_of(small)), note, strict=True)
        )
        self._check_size(width, height)
        return resize(small, (width, height), Image.Resampling.BICUBIC)

    def small(self, image: NDArray) -> NDArray:
        image = with_planes(image, 1) if self.grey else image
        return resize(image, shrunk_size(size_of(image), self.factor), Image.Resampling.LANCZOS)

    def _guess(self, small: tuple[int, int]) -> tuple[int, int]:
        return shrunk_size(small, 1 / self.factor)

    def noted(self, stream: bytes, size: tuple[int, int]) -> bytes:
        guess = self._guess(shrunk_size(size, self.factor))
        if guess == size:
            return stream
        place = self.codec.note_place(stream)
        note = bytes(_NO_DIFFERENCE + true - near for true, near in zip(size, guess, strict=True))
        return stream[:place] + self.codec.note_opening + note + stream[place:]
