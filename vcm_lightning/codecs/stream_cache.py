"""Bitstreams on disk, so that a slow codec encodes each image once.

An entry is one file that appears whole or not at all, so readers and writers need no lock.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from numpy.typing import NDArray

from vcm_lightning.codecs.base import Codec
from vcm_lightning.system.cache import cache_folder, cache_limit, trim
from vcm_lightning.system.files import digest, write_bytes

_FORMAT = 1  # Raise this when a change to our own code changes any codec's bytes.
_BLOCK = 4096
_SHARDS = 256
_SMALLEST_SHARD = 4_000_000
_SCANS_PER_TURNOVER = 50


def encode_all(
    codec: Codec, jobs: Sequence[tuple[NDArray, int]], cache: bool = True
) -> list[bytes]:
    """The stream of each (image, quality), through the cache if the codec is slow.

    It works on the calling thread, and any number of threads and processes may call it at once.
    """
    if not (cache and codec.slow):
        return [stream for _, stream in sorted(codec.encode_many(jobs))]
    folder, limit = cache_folder("streams"), cache_limit()
    settings = json.dumps(codec.settings(), sort_keys=True)
    encoder = _FORMAT, type(codec).__module__, type(codec).__qualname__, settings, codec.describe()
    entries = []
    for image, quality in jobs:
        pixels = image.shape, image.dtype.str, image.tobytes()
        key = digest(encoder, codec.check_quality(quality), *pixels)
        entries.append(folder / key[:2] / key)
    distinct = dict(zip(entries, jobs, strict=True))
    streams = {entry: stream for entry in distinct if (stream := _read(entry)) is not None}
    missing = [entry for entry in distinct if entry not in streams]
    for index, stream in codec.encode_many([distinct[entry] for entry in missing]):
        streams[missing[index]] = stream
        with suppress(OSError):
            _write(missing[index], stream, limit)
    return [streams[entry] for entry in entries]


def _pack(stream: bytes) -> bytes:
    """Adds a checksum, since a power cut can tear a file that was never synced.

    Most streams are smaller than a disk block. Filling it makes the limit hold for real space.
    """
    content = len(stream).to_bytes(8) + stream + digest(stream).encode()
    return content + bytes(-len(content) % _BLOCK)


def _read(entry: Path) -> bytes | None:
    try:
        content = entry.read_bytes()
    except OSError:
        return None
    stream = content[8 : 8 + int.from_bytes(content[:8])]
    if content != _pack(stream):
        return None
    with suppress(OSError):
        os.utime(entry)  # Trimming goes by the last use.
    return stream


def _write(entry: Path, stream: bytes, limit: int) -> None:
    content = _pack(stream)
    if len(content) > limit:
        return
    write_bytes(entry, content, durable=False)
    # A large cache is trimmed one subfolder at a time, which keeps each scan short.
    sharded = limit // _SHARDS >= _SMALLEST_SHARD
    folder, share = (entry.parent, limit // _SHARDS) if sharded else (entry.parent.parent, limit)
    # The key draws lots for the scan: a counter would restart with every short-lived worker.
    lot = int(entry.name[-8:], 16) / 16**8
    if lot * share < len(content) * _SCANS_PER_TURNOVER:
        trim(folder, share * 9 // 10)
