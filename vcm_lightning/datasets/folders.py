"""Finding images and split folders as people really keep them."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Literal, NamedTuple

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import SUFFIXES
from vcm_lightning.system.files import is_folder

SPLIT_NAMES: dict[str, Literal["train", "val", "test"]] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_SPLIT_FOLDER = re.compile(r"([a-z]+?)(\d{4})?([_ -]?(images|imgs?|annotations|set|data))?")
_FILLER = re.compile(r"(data ?)?sets?|data|images?|imgs?|split|files|annotations|\d+")
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|eval(?:uation)?|dev|holdout)"
    r"(?=set|data|im|[^a-z]|$)"
)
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


def split_and_rest(name: str) -> tuple[Literal["train", "val", "test"] | None, str]:
    """The split that a folder's name mentions, and the words that say more than "set" does."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if not (word := _SPLIT_WORD.search(name)):
        return None, name
    rest = re.findall(r"[^\W\d_]+|\d+", _SPLIT_WORD.sub(" ", name, 1))
    split = SPLIT_NAMES.get(word[1], "test" if word[1] == "holdout" else "val")
    return split, " ".join(other for other in rest if not _FILLER.fullmatch(other))


def composed(name: str) -> str:
    """For comparing names: macOS may store é as two characters, where other systems use one."""
    return unicodedata.normalize("NFC", name)


def find_images(root: Path) -> Found:
    """Every image under `root`, sorted, following links; and the other visible files."""
    found = find_files(root)
    if not found.images:
        raise VcmError(f"{root}: holds no images")
    return found


def find_files(root: Path) -> Found:
    found = Found([], [])
    try:
        if not is_folder(root):
            raise VcmError(f"{root}: no such folder")
        _walk(root, found, ancestors=frozenset())
    except OSError as error:
        raise VcmError(f"{error.filename}: {error.strerror}") from error
    return found


def _walk(folder: Path, found: Found, ancestors: frozenset[Path]) -> None:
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
            _walk(path, found, ancestors)
        else:
            (found.images if path.suffix.lower() in SUFFIXES else found.others).append(path)


def stem_of(name: str) -> str:
    """Only an image's suffix is cut, as names may have dots and no suffix."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


def stem_key(stem: str) -> str:
    return composed(stem).strip().lower()


def split_of(root: Path, path: Path) -> Literal["train", "val", "test"] | None:
    """By the outermost folder below the root that is named like one."""
    for folder in path.parts[len(root.parts) : -1]:
        match = _SPLIT_FOLDER.fullmatch(folder.lower())
        if match and match[1] in SPLIT_NAMES:
            return SPLIT_NAMES[match[1]]
    return None
