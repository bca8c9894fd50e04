"""The bytes that come before the codec's stream. docs/feature-stream.md gives the format."""

import math
import struct
from dataclasses import dataclass

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging import images

SUFFIX = ".vcf"
IDENTITY_BYTES = 4

# They share the first byte. No stream of an image codec begins with this mark.
_MARK, _VERSION = 0xC, 1
_RANGE = struct.Struct(">2f")
_SIDE_BYTES = 4  # Of seven bits each, which is enough for any side within the limit.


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
        sides = b"".join(map(_side_bytes, self.size))
        return bytes([_MARK << 4 | _VERSION]) + self.identity + sides + _RANGE.pack(*self.limits)


def split(stream: bytes) -> tuple[Header, bytes]:
    """The header, and the codec's stream."""
    [first], rest = _take(stream, 1)
    if first >> 4 != _MARK:
        raise VcmError("not a feature stream")
    if first & 15 != _VERSION:
        raise VcmError(
            f"feature stream of unknown version {first & 15}: this vcm reads version {_VERSION}"
        )
    identity, rest = _take(rest, IDENTITY_BYTES)
    width, rest = _take_side(rest)
    height, rest = _take_side(rest)
    limits, rest = _take(rest, _RANGE.size)
    return Header(identity, (width, height), _RANGE.unpack(limits)), rest


def _side_bytes(side: int) -> bytes:
    """Unsigned LEB128."""
    return bytes([side]) if side < 128 else bytes([side & 127 | 128]) + _side_bytes(side >> 7)


def _take_side(stream: bytes) -> tuple[int, bytes]:
    side = 0
    for place in range(_SIDE_BYTES):
        [byte], stream = _take(stream, 1)
        side |= (byte & 127) << 7 * place
        if byte < 128:
            return side, stream
    raise VcmError(f"feature stream: an image side of over {7 * _SIDE_BYTES} bits is absurd")


def _take(stream: bytes, count: int) -> tuple[bytes, bytes]:
    if len(stream) < count:
        raise VcmError("not a whole feature stream: it is cut short in its header")
    return stream[:count], stream[count:]
