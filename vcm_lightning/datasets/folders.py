"""Finding images and split folders as people really keep them."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from vcm_lightning.errors import VcmError
from vcm_lightning.images import SUFFIXES

SPLIT_NAMES: dict[str, Literal["train", "val", "test"]] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


class Found(NamedTuple):
    images: list[Path]
    others: list[Path]


def is_clutter(name: str) -> bool:
    """What operating systems leave in folders."""
    return name.startswith(".") or name.lower() in _CLUTTER


def find_images(root: Path, suffixes: frozenset[str] = SUFFIXES) -> Found:
    """Every image under `root`, sorted, following links; and the other visible files."""
    if not root.is_dir():
        raise VcmError(f"{root}: no such folder")
    found = Found([], [])
    _walk(root, suffixes, found, ancestors=frozenset())
    if not found.images:
        raise VcmError(f"{root}: holds no images")
    return found


def _walk(folder: Path, suffixes: frozenset[str], found: Found, ancestors: frozenset[Path]) -> None:
    real = folder.resolve()
    if real in ancestors:  # A link back up the tree.
        return
    with os.scandir(folder) as scan:
        entries = sorted((e for e in scan if not is_clutter(e.name)), key=lambda e: e.name)
    for entry in entries:
        path = folder / entry.name
        if entry.is_dir():
            _walk(path, suffixes, found, ancestors | {real})
        else:
            (found.images if path.suffix.lower() in suffixes else found.others).append(path)
