"""Numbered records of known sizes in one file, shared between threads, workers and ranks."""

import shutil
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vcm_lightning.system.cache import cache_folder, cache_limit, trim

_SPARE_BYTES = 2 * 10**9  # Of the disk, for checkpoints and results.
_CHECK_BYTES = 8
_BLOCK = 2**18  # Each has a checksum of its own, so that part of a record can be read.


class SlotFile:
    """A cache, so it never raises: a record that is absent, torn or past `limit` reads as None."""

    def __init__(self, path: Path, sizes: ArrayLike, limit: int) -> None:
        self.path = path
        self.sizes = np.asarray(sizes, np.int64)
        # A record is the checksums of its blocks, then its content.
        lengths = -(-self.sizes // _BLOCK) * _CHECK_BYTES + self.sizes
        self.offsets = np.concatenate([[0], np.cumsum(lengths)])
        self.capacity = int(np.searchsorted(self.offsets, limit, side="right")) - 1
        self.size = int(self.offsets[max(self.capacity, 0)])
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    def read(self, slot: int, start: int = 0, stop: int | None = None) -> memoryview | None:
        """A record, or its bytes from `start` to `stop`."""
        if slot >= self.capacity:
            return None
        size = int(self.sizes[slot])
        stop = size if stop is None else stop
        first, last = start // _BLOCK, -(-stop // _BLOCK)
        content = np.empty(min(last * _BLOCK, size) - first * _BLOCK, np.uint8).data
        with suppress(OSError), self.path.open("rb", buffering=0) as file:
            file.seek(self.offsets[slot] + first * _CHECK_BYTES)
            checks = file.read((last - first) * _CHECK_BYTES)
            file.seek(self.offsets[slot + 1] - size + first * _BLOCK)
            if file.readinto(content) == len(content) and checks == _checks(content):
                return content[start - first * _BLOCK : stop - first * _BLOCK]
        return None

    def write(self, slot: int, content: bytes | memoryview) -> None:
        content = memoryview(content).cast("B")
        if slot >= self.capacity or len(content) != self.sizes[slot]:
            return
        with suppress(OSError), self.path.open("r+b") as file:
            file.seek(self.offsets[slot])
            file.write(_checks(content))
            file.write(content)


def open_cache(kind: str, name: str, sizes: ArrayLike) -> SlotFile:
    """A file in the user's cache, for which the longest unused of its kind make room."""
    slots = SlotFile(cache_folder(kind) / name, sizes, cache_limit())
    trim(slots.path.parent, cache_limit() - slots.size, spare=slots.path)
    with suppress(OSError):
        disk, status = shutil.disk_usage(slots.path.parent), slots.path.stat()
        held = 512 * status.st_blocks if hasattr(status, "st_blocks") else status.st_size
        room = held + max(disk.free - min(_SPARE_BYTES, disk.total // 10), 0)
        if room < slots.size:
            return SlotFile(slots.path, sizes, room)
    return slots


def _checks(content: memoryview) -> bytes:
    sums = (zlib.crc32(content[at : at + _BLOCK]) for at in range(0, len(content), _BLOCK))
    # Never zero, as unwritten parts are.
    return b"".join((checksum + 1).to_bytes(_CHECK_BYTES) for checksum in sums)
