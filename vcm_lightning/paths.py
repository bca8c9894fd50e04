"""What is at a path. `Path.exists` and its like would call a forbidden place an empty one."""

import errno
import stat
from pathlib import Path

_ABSENT = errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL


def exists(path: Path) -> bool:
    return bool(_mode(path))


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode(path))


def is_folder(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path))


def matching(folder: Path, pattern: str) -> list[Path]:
    """`glob`, sorted and without `**`."""
    found = [folder]
    for part in pattern.split("/"):
        inside = (path for parent in found if is_folder(parent) for path in parent.iterdir())
        found = [path for path in inside if path.match(part)]
    return sorted(found)


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except OSError as error:
        if error.errno in _ABSENT:
            return 0
        raise
