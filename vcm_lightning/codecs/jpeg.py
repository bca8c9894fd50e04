"""Baseline JPEG: as the papers have it, or with tables of our own and nothing to spare."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import features

from vcm_lightning.codecs.base import QualityScale
from vcm_lightning.codecs.pillow import PillowCodec
from vcm_lightning.errors import VcmError

BLOCK = 8
_SAMPLES = np.arange(BLOCK)
DCT = np.cos(np.outer(_SAMPLES, _SAMPLES + 0.5) * np.pi / BLOCK) / 2
DCT[0] /= np.sqrt(2)
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])

_JFIF, _QUANTISATION, _HUFFMAN, _SCAN = 0xE0, 0xDB, 0xC4, 0xDA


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
    note_frame = b"\xff\xfe\0\x04", b"\xff\xd9"  # A comment, before the end of the image.

    def __init__(
        self,
        compact: bool = False,
        subsampling: Literal["4:2:0", "4:4:4"] = "4:2:0",
        tables: list[list[int]] | None = None,
        deadzone: float = 0,
    ) -> None:
        if subsampling not in ("4:2:0", "4:4:4"):
            raise VcmError(f"subsampling: {subsampling!r} is neither '4:2:0' nor '4:4:4'")
        if tables is not None and not _are_tables(tables):
            raise VcmError("tables: give two lists, each of 64 whole numbers from 1 to 65535")
        self.compact, self.subsampling, self.tables = compact, subsampling, tables
        self.deadzone = deadzone

    def settings(self) -> dict[str, Any]:
        usual = vars(Jpeg())
        return {name: getattr(self, name) for name in usual if getattr(self, name) != usual[name]}

    def _options(self, image: NDArray, quality: int) -> dict[str, Any]:
        options: dict[str, Any] = {"optimize": self.compact}
        if image.ndim == 3:
            options["subsampling"] = self.subsampling
        if self.tables is None:
            return options | {"quality": quality}
        return options | {"qtables": steps_at(self.tables, quality).tolist()}

    def _encode(self, image: NDArray, quality: int) -> bytes:
        if self.deadzone:
            image = _thinned(image, steps_at(self.tables[0], quality), self.deadzone)
        stream = super()._encode(image, quality)
        return _compacted(stream) if self.compact else stream

    def _encoder(self) -> str:
        turbo = features.version("libjpeg_turbo")
        return f"libjpeg-turbo {turbo}" if turbo else super()._encoder()


def steps_at(tables: ArrayLike, quality: int) -> NDArray[np.int64]:
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    return ((np.asarray(tables, np.int64) * percent + 50) // 100).clip(1, 255)


def block_spectra(plane: NDArray) -> NDArray:
    """Rows × columns × 8 × 8 coefficients, with the edges repeated as libjpeg does."""
    padded = np.pad(plane, [(0, -side % BLOCK) for side in plane.shape], "edge")
    blocks = padded.reshape(len(padded) // BLOCK, BLOCK, -1, BLOCK).swapaxes(1, 2)
    return DCT @ blocks @ DCT.T


def _thinned(image: NDArray, steps: NDArray, deadzone: float) -> NDArray:
    spectra = block_spectra(image @ LUMA_WEIGHTS if image.ndim == 3 else image.astype(float))
    levels = np.abs(spectra) / steps.reshape(BLOCK, BLOCK)
    close = (levels % 1 > 0.45) & (levels % 1 < 0.5 + deadzone)
    close[..., 0, 0] = False
    change = DCT.T @ (-np.sign(spectra) * close * (levels % 1 - 0.3) * steps.reshape(8, 8)) @ DCT
    change = change.swapaxes(1, 2).reshape(BLOCK * len(change), -1)[: len(image), : image.shape[1]]
    return (
        np.rint(image + (change[..., None] if image.ndim == 3 else change))
        .clip(0, 255)
        .astype(np.uint8)
    )


def _are_tables(tables: Any) -> bool:
    return (
        isinstance(tables, list)
        and len(tables) == 2
        and all(isinstance(table, list) and len(table) == BLOCK**2 for table in tables)
        and all(isinstance(step, int) and 0 < step < 2**16 for table in tables for step in table)
    )


def _compacted(stream: bytes) -> bytes:
    """Without JFIF's segment, which T.81 does not ask for, and with like tables in one segment."""
    segments: dict[int, bytes] = {}
    start = 2
    while (marker := stream[start + 1]) != _SCAN:
        end = start + 2 + int.from_bytes(stream[start + 2 : start + 4])
        segments[marker] = segments.get(marker, b"") + stream[start + 4 : end]
        start = end
    del segments[_JFIF]
    header = (bytes([0xFF, m]) + (len(s) + 2).to_bytes(2) + s for m, s in segments.items())
    return stream[:2] + b"".join(header) + stream[start:]
