"""The byte-stream format that AVC, HEVC and VVC share: NAL units behind start codes.

Our streams end with a unit of a type that the standards leave to applications, and that other
decoders skip. It holds the `Layout`, since 4:2:0 cannot signal an odd size. Its absence also
reveals truncation, which decoders would otherwise conceal.
"""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass

from vcm_lightning.codecs.planes import Layout, Source

_START_CODE = b"\0\0\1"
# The last byte of a closing unit: two bits, then the stop bit that ends every unit.
_LAST_BYTES = {source: source.value << 6 | 0b0010_0000 for source in Source}
_SOURCES = {byte: source for source, byte in _LAST_BYTES.items()}


def content(unit: bytes) -> bytes:
    """A unit without its start code."""
    return unit.partition(_START_CODE)[2]


@dataclass(frozen=True)
class Syntax:
    """How one standard labels its NAL units.

    Attributes:
        type_of: A unit's type, from the 16 bits that begin it.
        parameter_sets: The types of the video, sequence and picture parameter sets.
        optional: The types that decoding does not need: delimiters, SEI and filler.
        closing_header: The header of our closing unit.
    """

    type_of: Callable[[int], int]
    parameter_sets: tuple[int, ...]
    optional: tuple[int, ...]
    closing_header: bytes

    @property
    def own_unit(self) -> bytes:
        """How a unit of ours begins."""
        return _START_CODE + self.closing_header

    def type_of_unit(self, unit: bytes) -> int:
        return self.type_of(int.from_bytes(content(unit)[:2]))

    def units(self, stream: bytes, types: Container[int]) -> list[bytes]:
        """The units of these types, each with its start code."""
        return [
            unit
            for unit in re.split(rb"(?=\0\0\0\x01|(?<!\0)\0\0\x01)", stream)[1:]
            if self.type_of_unit(unit) in types
        ]

    def essential(self, stream: bytes) -> bytes:
        return b"".join(self.units(stream, set(range(64)).difference(self.optional)))

    def close(self, stream: bytes, layout: Layout) -> bytes:
        padding = layout.extra_columns << 4 | layout.extra_rows
        payload = bytes([padding, _LAST_BYTES[layout.source]])
        return stream + self.own_unit + payload

    def open(self, stream: bytes) -> tuple[bytes, Layout] | None:
        """Undoes `close`, or gives `None` if the stream does not end as `close` left it."""
        opening = self.own_unit
        if not stream[:-2].endswith(opening) or stream[-1] not in _SOURCES:
            return None
        padding, last = stream[-2:]
        return stream[: -2 - len(opening)], Layout(padding >> 4, padding & 15, _SOURCES[last])


AVC = Syntax(lambda header: header >> 8 & 31, (7, 8), (6, 9, 12), bytes([30]))
HEVC = Syntax(lambda header: header >> 9 & 63, (32, 33, 34), (35, 38, 39, 40), bytes([56 << 1, 1]))
VVC = Syntax(lambda header: header >> 3 & 31, (14, 15, 16), (20, 23, 24, 25), b"\0\xf1")
