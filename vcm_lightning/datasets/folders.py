"""Finding images and split folders as people really keep them."""

import os
import unicodedata
from pathlib import Path
from typing import Literal, NamedTuple

from vcm_lightning.errors import VcmError
from vcm_lightning.images import SUFFIXES
from vcm_lightning.paths import is_folder

SPLIT_NAMES: dict[str, Literal["train", "val", "test"]] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_CLUTTER = {
    *("thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),  # Windows
    *("__macosx", "icon\r"),  # macOS
    *("lost+found", "@eadir", "#recycle"),  # Linux and file servers
}


class Found(NamedTuple):
    images: list[Path]
    others: list[Path]


def is_clutter(name: str) -> bool:
    """What operating systems leave in folders."""
    return name.startswith(".") or name.lower() in _CLUTTER


def composed(name: str) -> str:
    """For comparing names: macOS may store é as two characters, where other systems use one."""
    return unicodedata.normalize("NFC", name)


def find_images(root: Path, suffixes: frozenset[str] = SUFFIXES) -> Found:
    """Every image under `root`, sorted, following links; and the other visible files."""
    found = Found([], [])
    try:
        if not is_folder(root):
            raise VcmError(f"{root}: no such folder")
        _walk(root, suffixes, found, ancestors=frozenset())
    except OSError as error:
        raise VcmError(f"{error.filename}: {error.strerror}") from error
    if not found.images:
        raise VcmError(f"{root}: holds no images")
    return found


def _walk(folder: Path, suffixes: frozenset[str], found: Found, ancestors: frozenset[Path]) -> None:
    real = folder.resolve()
    if real in ancestors:  # A link back up the tree.
        found.others.append(folder)
        return
    ancestors |= {real, *real.parents}
    with os.scandir(folder) as scan:
        entries = sorted((e for e in scan if not is_clutter(e.name)), key=lambda e: e.name)
    for entry in entries:
        path = folder / entry.name
        if is_folder(path) if entry.is_symlink() else entry.is_dir():
            _walk(path, suffixes, found, ancestors)
        else:
            (found.images if path.suffix.lower() in suffixes else found.others).append(path)
