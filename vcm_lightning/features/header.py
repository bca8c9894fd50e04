"""The bytes that come before the codec's stream. docs/feature-stream.md gives the format."""

import math
import struct
from dataclasses import dataclass

from vcm_lightning.codecs.headers import mark_byte, side_bytes, take_mark, take_side
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging import images

SUFFIX = ".vcf"
IDENTITY_BYTES = 4

# They share the first byte. No stream of an image codec begins with this mark.
_MARK, _VERSION = 0xC, 1
_RANGE = struct.Struct(">2f")


@dataclass(frozen=True)
class Header:
    """What the receiver needs besides the frame.

    Attributes:
        identity: The first bytes of the model's digest.
        size: The image's (width, height).
        limits: The values of the frame's lowest and highest level.
    """

    identity: bytes
    size: tuple[int, int]
    limits: tuple[float, float]

    def __post_init__(self) -> None:
        width, height = self.size
        if min(width, height) < 1 or width * height > images.MAX_PIXELS:
            raise VcmError(
                f"feature stream: an image of {width}×{height} is absurd "
                f"(the limit is {images.MAX_PIXELS:,} pixels)"
            )
        low, high = self.limits
        if not -math.inf < low <= high < math.inf:
            raise VcmError(f"feature stream: {low:g} to {high:g} is not a range of values")

    def to_bytes(self) -> bytes:
        sides = b"".join(map(side_bytes, self.size))
        return mark_byte(_MARK, _VERSION) + self.identity + sides + _RANGE.pack(*self.limits)


def split(stream: bytes) -> tuple[Header, bytes]:
    """The header, and the codec's stream."""
    rest = take_mark(stream, _MARK, _VERSION, "feature stream")
    identity, rest = _take(rest, IDENTITY_BYTES)
    width, rest = take_side(rest, "feature stream")
    height, rest = take_side(rest, "feature stream")
    limits, rest = _take(rest, _RANGE.size)
    return Header(identity, (width, height), _RANGE.unpack(limits)), rest


def _take(stream: bytes, count: int) -> tuple[bytes, bytes]:
    if len(stream) < count:
        raise VcmError("not a whole feature stream: it is cut short in its header")
    return stream[:count], stream[count:]
