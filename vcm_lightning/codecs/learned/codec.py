"""A codec that was trained together with the network that receives its images."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from typing import Any

import constriction
import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.headers import mark_byte, side_bytes, take_mark, take_side
from vcm_lightning.codecs.learned.transforms import BLOCK, PASSES, latent_size
from vcm_lightning.codecs.learned.weights import CodecWeights
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import resize, size_of, with_planes

_MARK, _VERSION = 0xD, 1  # They share the first byte.
_CHECKSUM_BYTES = 4
_MOST_BYTES = 10**8
USUAL_OVERHEAD = 10
"""About the bytes of a stream that are not symbols."""


class Learned(Codec):
    """Its one quality is the bytes an image that it was trained for.

    For a classifier it codes at the network's input size, and decodes to that size.
    """

    name = "learned"
    suffix = ".vcl"
    scale = QualityScale("bytes", _MOST_BYTES, 16, tested=(), high=_MOST_BYTES, mixed=(16, 16))

    def __init__(self) -> None:
        self._file: tuple[bytes, object] | None = None

    @classmethod
    def from_file(cls, content: bytes, source: object) -> Learned:
        """`source` names it in errors."""
        codec = cls()
        codec._file, codec.weights = (content, source), CodecWeights(content, source)
        return codec

    @cached_property
    def weights(self) -> CodecWeights:
        if self._file is None:
            raise VcmError("codec: learned has to be trained first, by vcm study shrink")
        return CodecWeights(*self._file)

    def __getstate__(self) -> dict[str, Any]:
        return {"_file": self._file}

    def describe(self) -> str:
        return f"learned codec {_VERSION}, constriction {version('constriction')}"

    def _encode(self, image: NDArray, quality: int) -> bytes:
        weights, encoder = self.weights, constriction.stream.queue.RangeEncoder()
        if quality != weights.facts.budget:
            raise VcmError(f"quality: this codec was trained for {weights.facts.budget} bytes")
        image = with_planes(image, weights.facts.planes)
        image = resize(image, weights.facts.size or size_of(image))
        padding = [(0, -side % BLOCK) for side in image.shape[:2]]
        pixels = np.pad(np.atleast_3d(image), [*padding, (0, 0)], "edge").astype(np.float64)
        symbols = np.rint(weights.transforms.analyse(weights.convolve, pixels))
        for places, *prediction in self._passes(symbols):
            weights.entropy.encode(encoder, symbols[places], *prediction)
        words = encoder.get_compressed().astype(">u4").tobytes()
        sides = b"" if weights.facts.size else b"".join(map(side_bytes, size_of(image)))
        content = mark_byte(_MARK, _VERSION) + sides + words
        return content + self._checksum(content)

    def decode(self, stream: bytes) -> NDArray:
        weights, rest = self.weights, self._checked(stream)
        if weights.facts.size:
            width, height = weights.facts.size
        else:
            width, rest = take_side(rest, "learned stream")
            height, rest = take_side(rest, "learned stream")
        self.check_size(width, height)
        symbols = np.zeros((*latent_size((height, width)), weights.transforms.channels))
        try:
            decoder = constriction.stream.queue.RangeDecoder(
                np.frombuffer(rest, ">u4").astype(np.uint32)
            )
            for places, *prediction in self._passes(symbols):
                symbols[places] = weights.entropy.decode(decoder, *prediction)
            pixels = weights.transforms.synthesise(weights.convolve, symbols)[:height, :width]
        except (AssertionError, ValueError) as error:
            raise VcmError("damaged learned stream (its symbols do not decode)") from error
        pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
        return pixels[..., 0] if weights.facts.planes == 1 else pixels

    def _passes(self, symbols: NDArray) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Each pass's places, means and log scales. A decoder fills in `symbols` as it goes."""
        transforms = self.weights.transforms
        passes = transforms.passes(*symbols.shape[:2])
        for step in range(PASSES):
            known, places = symbols * (passes < step), passes == step
            means, log_scales = transforms.predict(self.weights.convolve, known, step)
            yield places, means[places], log_scales[places]

    def _checksum(self, content: bytes) -> bytes:
        """It starts from the weights' own, so it also fails for another codec's stream."""
        return zlib.crc32(content, self.weights.identity).to_bytes(_CHECKSUM_BYTES)

    def _checked(self, stream: bytes) -> bytes:
        """What lies between the first byte and the checksum."""
        take_mark(stream, _MARK, _VERSION, "learned stream")
        content = stream[:-_CHECKSUM_BYTES]
        if stream != content + self._checksum(content):
            raise VcmError("the learned stream is damaged, or is from another bundle")
        return content[1:]
