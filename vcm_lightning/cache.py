"""The user's cache folder. Losing it, or failing to write to it, costs only time."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from tqdm import tqdm

from vcm_lightning.errors import VcmError
from vcm_lightning.files import digest, write_bytes
from vcm_lightning.hardware import usable_cores

DEFAULT_LIMIT_GB = 10


def cache_folder(kind: str) -> Path:
    root = os.environ.get("VCM_CACHE_DIR") or platformdirs.user_cache_dir("vcm-lightning")
    return Path(root) / kind


def cache_limit() -> int:
    """The most bytes that each kind of cache may hold."""
    setting = os.environ.get("VCM_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        return int(float(setting) * 1e9)
    except (ValueError, OverflowError):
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


def describe_files(
    root: Path, paths: Sequence[Path], describe: Callable[[Path], list[Any]], kind: str
) -> list[list[Any]]:
    """`describe(path)` for each file, on every core, remembered until the file changes.

    `kind` names what is described, with a version; the description has to survive JSON.
    """
    store = cache_folder("surveys") / f"{digest(kind, str(root.resolve()))}.json"
    try:
        known = json.loads(store.read_bytes())
    except (OSError, ValueError):
        known = {}
    keys = [_identity(path) for path in paths]
    new = {key: path for key, path in zip(keys, paths, strict=True) if key not in known}
    if new:
        pool = ThreadPoolExecutor(usable_cores())
        try:
            described = pool.map(describe, new.values())
            progress = tqdm(described, "Checking files", len(new), delay=2, leave=False)
            known.update(zip(new, progress, strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
        with suppress(OSError):
            write_bytes(store, json.dumps({key: known[key] for key in keys}).encode(), False)
            trim(store.parent, cache_limit(), spare=store)
    return [known[key] for key in keys]


def _identity(path: Path) -> str:
    try:
        status = path.stat()
    except OSError as error:
        raise VcmError(f"{path}: {error.strerror}") from error
    # The change time moves even when a copy keeps the size and the modification time.
    return f"{path.name}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
