"""Baseline JPEG: as the papers have it, or with tables of our own and nothing to spare."""

from functools import lru_cache
from io import BytesIO
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import features
from PIL.JpegImagePlugin import JpegImageFile

from vcm_lightning.codecs.base import QualityScale
from vcm_lightning.codecs.pillow import PillowCodec, header_segments
from vcm_lightning.errors import VcmError

_STEPS = 64
_MOST_CHANGE_OF_STEPS = 0.1
_JFIF, _HUFFMAN, _SCAN = b"\xff\xe0", b"\xff\xc4", b"\xff\xda"


class Jpeg(PillowCodec):
    """By default Pillow's `save(quality=q)`: 4:2:0, with the standard tables.

    Args:
        compact: Fit Huffman tables to each image, and shorten the header. No pixel changes.
        subsampling: Of the two chroma planes.
        tables: The luma and the chroma steps at Q 50: 64 each, row by row. Other qualities scale
            them as libjpeg scales its own.
    """

    name = "jpeg"
    suffix = ".jpg"
    pillow_format = "JPEG"
    pillow_feature = "jpg"
    library = "libjpeg"
    scale = QualityScale("Q", 100, 1, tested=(30, 20, 15, 10, 7, 5), high=96, mixed=(5, 70))
    note_opening = b"\xff\xfe\0\x04"  # A comment.
    compact = False  # These three also serve a subclass with a constructor of its own.
    subsampling: Literal["4:2:0", "4:4:4"] = "4:2:0"
    tables: list[list[int]] | None = None
    _accepted: object = None

    def __init__(
        self,
        compact: bool = False,
        subsampling: Literal["4:2:0", "4:4:4"] = "4:2:0",
        tables: list[list[int]] | None = None,
    ) -> None:
        if not isinstance(compact, bool):
            raise VcmError(f"compact: {compact!r} is neither true nor false")
        if subsampling not in ("4:2:0", "4:4:4"):
            raise VcmError(f"subsampling: {subsampling!r} is neither '4:2:0' nor '4:4:4'")
        if tables is not None and not _are_tables(tables):
            raise VcmError("tables: give two lists, each of 64 whole numbers from 1 to 65535")
        self.compact, self.subsampling, self.tables = compact, subsampling, tables

    def settings(self) -> dict[str, Any]:
        usual = vars(Jpeg())
        return {name: getattr(self, name) for name in usual if getattr(self, name) != usual[name]}

    def note_place(self, stream: bytes) -> int:
        return len(stream) - 2  # Before the marker that ends the image.

    def steps(self, quality: int, planes: int) -> NDArray[np.int64]:
        """Planes × 64: the quantisation tables that it writes."""
        blank = np.zeros((8, 8, 3) if planes == 3 else (8, 8), np.uint8)
        return _steps_in(self.encode(blank, quality))

    def check_sender(self, stream: bytes, quality: int, planes: int) -> None:
        segments, _ = header_segments(stream, _SCAN)
        header = quality, planes, [one for one in segments if one[:2] != _HUFFMAN]
        if header == self._accepted:  # One sender's files mostly share it.
            return
        ours, theirs = self.steps(quality, planes), _steps_in(stream)[:planes]
        if len(theirs) < planes or np.abs(np.log(theirs / ours)).mean() > _MOST_CHANGE_OF_STEPS:
            raise VcmError(
                "its quantisation tables are not this bundle's, so another sender made it"
            )
        self._accepted = header

    def _options(self, image: NDArray, quality: int) -> dict[str, Any]:
        options: dict[str, Any] = {"optimize": self.compact}
        if image.ndim == 3:
            options["subsampling"] = self.subsampling
        if self.tables is None:
            return options | {"quality": quality}
        return options | {"qtables": _steps_at(tuple(map(tuple, self.tables)), quality)}

    def _encode(self, image: NDArray, quality: int) -> bytes:
        if not self.compact:
            return super()._encode(image, quality)
        try:
            return _compacted(super()._encode(image, quality))
        except VcmError:  # Pillow fits Huffman tables only to streams of a byte or two a pixel.
            return _compacted(Jpeg(False, self.subsampling, self.tables)._encode(image, quality))

    def _encoder(self) -> str:
        turbo = features.version("libjpeg_turbo")
        return f"libjpeg-turbo {turbo}" if turbo else super()._encoder()


def _steps_in(stream: bytes) -> NDArray[np.int64]:
    """Planes × 64, from a stream that decodes."""
    picture = JpegImageFile(BytesIO(stream))
    return np.array([picture.quantization[table] for *_, table in picture.layer]).clip(1)


@lru_cache(maxsize=256)
def _steps_at(tables: tuple[tuple[int, ...], ...], quality: int) -> list[list[int]]:
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    return ((np.asarray(tables, np.int64) * percent + 50) // 100).clip(1, 255).tolist()


def _are_tables(tables: Any) -> bool:
    return (
        isinstance(tables, list)
        and len(tables) == 2
        and all(isinstance(table, list) and len(table) == _STEPS for table in tables)
        and all(isinstance(step, int) and 0 < step < 2**16 for table in tables for step in table)
    )


def _compacted(stream: bytes) -> bytes:
    """Without JFIF's segment, which T.81 does not ask for, and with like tables in one segment."""
    segments, scan = header_segments(stream, _SCAN)
    joined: dict[bytes, bytes] = {}
    for segment in segments:
        joined[segment[:2]] = joined.get(segment[:2], b"") + segment[4:]
    del joined[_JFIF]
    header = (marker + (len(body) + 2).to_bytes(2) + body for marker, body in joined.items())
    return stream[:2] + b"".join(header) + scan
