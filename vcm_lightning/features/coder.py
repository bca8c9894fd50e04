"""Feature maps to a 10-bit frame, through a codec, and back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcm_lightning import codecs
from vcm_lightning.codecs.base import FRAME_WHITE, Codec
from vcm_lightning.errors import VcmError
from vcm_lightning.features.header import IDENTITY_BYTES, Header, split
from vcm_lightning.features.packing import Packing, Shape
from vcm_lightning.imaging.images import Size

Maps = list[NDArray[np.float32]]
"""One image's feature maps, each channels × height × width."""


class Features(NamedTuple):
    """One image's maps, and the (width, height) of that image."""

    maps: Maps
    size: Size


class FeatureCoder:
    """Writes and reads the streams of one model.

    Args:
        codec: One that takes 10-bit frames.
        identity: A digest of the model. Streams carry its first bytes.
        shapes_for: The shape of each map, for an image of a given size.
        limits: A fixed range of values, instead of each image's minimum and maximum.
    """

    def __init__(
        self,
        codec: Codec,
        identity: bytes,
        shapes_for: Callable[[Size], list[Shape]],
        limits: tuple[float, float] | None = None,
    ) -> None:
        if not codec.takes_frames:
            raise VcmError(f"codec: {codec.name} cannot code features; use avc, hevc or vvc")
        self.codec, self.shapes_for, self.limits = codec, shapes_for, limits
        self._identity = identity[:IDENTITY_BYTES].ljust(IDENTITY_BYTES, b"\0")

    def frame(self, maps: Maps) -> NDArray[np.uint16]:
        """The packed 10-bit frame, as it enters the codec."""
        return _to_frame(maps, self._limits_of(maps))

    def encode_all(self, jobs: Sequence[tuple[Maps, Size, int]], cache: bool = True) -> list[bytes]:
        """The stream of each (maps, image size, quality). Many at once cost less for each."""
        headers, frames = [], []
        for maps, (width, height), quality in jobs:
            size, limits = (int(width), int(height)), self._limits_of(maps)
            self._check_shapes(maps, size)
            headers.append(Header(self._identity, size, limits).to_bytes())
            frames.append((_to_frame(maps, limits), quality))
        coded = codecs.encode_all(self.codec, frames, cache)
        return [header + picture for header, picture in zip(headers, coded, strict=True)]

    def decode(self, stream: bytes) -> Features:
        header, packing, frame = self._open(stream)
        values = np.linspace(*header.limits, FRAME_WHITE + 1).astype(np.float32)
        return Features(packing.unpack(values.take(frame, mode="clip")), header.size)

    def decoded_frame(self, stream: bytes) -> NDArray[np.uint16]:
        """The packed 10-bit frame, as it leaves the codec."""
        return self._open(stream)[2]

    def header_bits(self, stream: bytes) -> int | None:
        """The video codec's parameter sets. Our own header is information, so it is not in this."""
        return self.codec.header_bits(split(stream)[1])

    def _open(self, stream: bytes) -> tuple[Header, Packing, NDArray[np.uint16]]:
        header, picture = split(stream)
        if header.identity != self._identity:
            raise VcmError(
                f"feature stream from another bundle: it was made with model "
                f"{header.identity.hex()}, and this is {self._identity.hex()}"
            )
        shapes = self.shapes_for(header.size)
        if min(map(min, shapes)) < 1:
            width, height = header.size
            raise VcmError(f"feature stream: an image of {width}×{height} has no features")
        packing = Packing(shapes)
        return header, packing, self.codec.decode_frame(picture, packing.shape)

    def _check_shapes(self, maps: Maps, size: Size) -> None:
        """The receiver derives the shapes from the size, so no others could be decoded."""
        found, expected = [x.shape for x in maps], list(map(tuple, self.shapes_for(size)))
        if found != expected:
            raise VcmError(
                f"maps of shapes {found}: an image of {size[0]}×{size[1]} should give {expected}"
            )

    def _limits_of(self, maps: Maps) -> tuple[float, float]:
        extremes = np.array([(x.min(), x.max()) for x in maps], np.float32)
        if not np.isfinite(extremes).all():
            raise VcmError("the features hold NaN or infinity, so they cannot be coded")
        low, high = self.limits or (extremes.min(), extremes.max())
        return float(np.float32(low)), float(np.float32(high))


def _to_frame(maps: Maps, limits: tuple[float, float]) -> NDArray[np.uint16]:
    low, high = limits
    gain = FRAME_WHITE / (high - low) if high > low else 0
    # In float64, since the span of two float32 values can overflow.
    levels = [np.rint((x.astype(np.float64) - low) * gain).clip(0, FRAME_WHITE) for x in maps]
    return Packing([x.shape for x in maps]).pack([x.astype(np.uint16) for x in levels])
