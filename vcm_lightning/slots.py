"""Numbered records of known sizes in one file, shared between threads, workers and ranks."""

import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vcm_lightning.cache import cache_folder, cache_limit, trim

_CHECK_BYTES = 8


class SlotFile:
    """A cache, so it never raises: a record that is absent, torn or past `limit` reads as None."""

    def __init__(self, path: Path, sizes: ArrayLike, limit: int) -> None:
        self.path = path
        self.offsets = np.concatenate([[0], np.cumsum(np.asarray(sizes, np.int64) + _CHECK_BYTES)])
        self.capacity = int(np.searchsorted(self.offsets, limit, side="right")) - 1
        self.size = int(self.offsets[max(self.capacity, 0)])
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    def read(self, slot: int) -> memoryview | None:
        if slot >= self.capacity:
            return None
        record = memoryview(bytearray(int(self.offsets[slot + 1] - self.offsets[slot])))
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(self.offsets[slot])
            file.readinto(record)
        content = record[_CHECK_BYTES:]
        return content if record[:_CHECK_BYTES] == _check(content) else None

    def write(self, slot: int, content: bytes) -> None:
        if slot >= self.capacity:
            return
        if len(content) + _CHECK_BYTES != self.offsets[slot + 1] - self.offsets[slot]:
            return
        with suppress(OSError), self.path.open("r+b") as file:
            file.seek(self.offsets[slot])
            file.write(_check(content) + content)


def open_cache(kind: str, name: str, sizes: ArrayLike) -> SlotFile:
    """A file in the user's cache, for which the longest unused of its kind make room."""
    slots = SlotFile(cache_folder(kind) / name, sizes, cache_limit())
    trim(slots.path.parent, cache_limit() - slots.size, spare=slots.path)
    return slots


def _check(content: bytes | memoryview) -> bytes:
    return (zlib.crc32(content) + 1).to_bytes(_CHECK_BYTES)  # Never zero, as unwritten parts are.
