"""The user's cache folder. Losing it, or failing to write to it, costs only time."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from tqdm import tqdm

from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import digest, write_bytes
from vcm_lightning.system.hardware import on_every_core

DEFAULT_LIMIT_GB = 10


def cache_folder(kind: str) -> Path:
    root = os.environ.get("VCM_CACHE_DIR") or platformdirs.user_cache_dir("vcm-lightning")
    return Path(root) / kind


def cache_limit() -> int:
    """The most bytes that each kind of cache may hold."""
    setting = os.environ.get("VCM_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        return int(float(setting) * 1e9)
    except ValueError, OverflowError:
        raise VcmError(f"VCM_CACHE_GB={setting}: not a number of gigabytes") from None


def trim(folder: Path, limit: int, spare: Path | None = None) -> None:
    """Deletes the longest unused files under `folder` until the rest fit in `limit` bytes."""
    entries = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # Another process may be trimming too.
            if path != spare and path.is_file():
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
    excess = sum(size for _, size, _ in entries) - limit
    for _, size, path in sorted(entries):
        if excess <= 0:
            break
        with suppress(OSError):
            path.unlink()
        excess -= size


class Descriptions:
    """What is remembered about some files, until they change.

    Args:
        kind: Names what is described, with a version. A description has to survive JSON.

    Attributes:
        stamp: Changes whenever one of the files does.
        missing: The positions of the files that nothing is known about.
    """

    def __init__(self, root: Path, paths: Sequence[Path], kind: str) -> None:
        self._store = cache_folder("surveys") / f"{digest(kind, str(root.resolve()))}.json"
        try:
            known = json.loads(self._store.read_bytes())
        except OSError, ValueError:
            known = {}
        self._keys = [_identity(path) for path in paths]
        self._entries = [known.get(key) for key in self._keys]
        self.stamp = digest(self._keys)
        self.missing = [index for index, entry in enumerate(self._entries) if entry is None]

    def complete(self, describe: Callable[[int], list[Any]]) -> list[list[Any]]:
        """Every file's description. The missing ones are made on every core."""
        if self.missing:
            described = on_every_core(describe, self.missing)
            progress = tqdm(
                described, "Checking files", len(self.missing), delay=2, leave=False, disable=None
            )
            for index, entry in zip(self.missing, progress, strict=True):
                self._entries[index] = entry
            content = json.dumps(dict(zip(self._keys, self._entries, strict=True)))
            with suppress(OSError):
                write_bytes(self._store, content.encode(), durable=False)
                trim(self._store.parent, cache_limit(), spare=self._store)
        return self._entries


def describe_files(
    root: Path, paths: Sequence[Path], describe: Callable[[Path], list[Any]], kind: str
) -> list[list[Any]]:
    """`describe(path)` for each file, on every core, remembered until the file changes."""
    return Descriptions(root, paths, kind).complete(lambda index: describe(paths[index]))


def _identity(path: Path) -> str:
    try:
        status = path.stat()
    except OSError as error:
        raise VcmError(f"{path}: {error.strerror}") from error
    # The change time moves even when a copy keeps the size and the modification time.
    return f"{path.name}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
