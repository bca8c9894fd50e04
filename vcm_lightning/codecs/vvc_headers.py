"""The few fields of VVC's headers that we read or change ourselves (H.266, 7.3)."""

from vcm_lightning.codecs.annexb import VVC, content

MOST_PICTURES = 64
"""How many `separate` takes: up to here, the order count lies within one byte."""

_SPS, _PPS = 15, 16
_SLICES = range(12)
# An IDR slice that holds its picture's header, up to the top two bits of the order count.
_SLICE_OPENING = b"\0\x41\xc4"
_LONGEST_PREFIX = 1200  # Bytes before a size, with 255 sub-profiles and every constraint flag.


def separate(sequence: bytes) -> list[bytes]:
    """VVenC's IDR pictures, each as it would be first in a stream: with an order count of 0.

    The list stops at the first picture that is not laid out as expected.
    """
    streams: list[bytes] = []
    before = b""
    for unit in VVC.units(sequence, range(32)):
        if VVC.type_of_unit(unit) not in _SLICES:
            before += unit
            continue
        start_code, opening, rest = unit.partition(_SLICE_OPENING)
        if not opening or content(start_code) or not VVC.units(before, [_SPS]):
            break
        # Two zero bytes in a row could need an escape byte after them.
        if len(rest) < 2 or rest[0] >> 2 != len(streams) or rest[1] == 0:
            break
        streams.append(before + start_code + opening + bytes([rest[0] & 3]) + rest[1:])
        before = b""
    return streams


def picture_sizes(stream: bytes) -> list[tuple[int, int]]:
    """The (width, height) that each sequence and picture parameter set claims."""
    sizes = []
    for unit in VVC.units(stream, [_SPS, _PPS]):
        bits = _Bits(content(unit)[2:].replace(b"\0\0\3", b"\0\0")[:_LONGEST_PREFIX])
        if VVC.type_of_unit(unit) == _SPS:
            _skip_to_largest_size(bits)
        else:
            bits.read(11)  # Two identifiers and a flag.
        sizes.append((bits.exp_golomb(), bits.exp_golomb()))
    return sizes


class _Bits:
    """Reads zeros past the end, since the decoder is the judge of what is whole."""

    def __init__(self, payload: bytes) -> None:
        self._payload, self._position = payload, 0

    def read(self, count: int) -> int:
        first, self._position = self._position // 8, self._position + count
        length = -(-self._position // 8) - first
        window = int.from_bytes(self._payload[first : first + length].ljust(length, b"\0"))
        return window >> -self._position % 8 & (1 << count) - 1

    def align(self) -> None:
        self.read(-self._position % 8)

    def exp_golomb(self) -> int:
        zeros = 0
        while zeros < 32 and not self.read(1):
            zeros += 1
        return (1 << zeros) - 1 + self.read(zeros)


def _skip_to_largest_size(bits: _Bits) -> None:
    bits.read(8)  # Two identifiers.
    sublayers = bits.read(3)
    bits.read(4)  # The chroma format and the size of a CTU.
    if bits.read(1):
        bits.read(18)  # The profile, tier and level, and two flags.
        if bits.read(1):
            bits.read(71)  # The general constraints, and then those of later versions.
            bits.read(bits.read(8))
        bits.align()
        levels = bits.read(sublayers).bit_count()
        bits.align()
        bits.read(8 * levels)
        bits.read(32 * bits.read(8))  # Sub-profiles.
    bits.read(1)  # Gradual refresh.
    if bits.read(1):  # Resampling of references, and whether the size may then change.
        bits.read(1)
