"""Telling masks from images by their folders, and pairing them by name."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from vcm_lightning.datasets.folders import SPLIT_NAMES, composed, split_and_rest
from vcm_lightning.datasets.listing import Split
from vcm_lightning.errors import VcmError

Role = Literal["image", "mask"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("image", "images", "img", "imgs", "img_dir"), "image"),
    **dict.fromkeys(("mask", "masks", "label", "labels", "gt", "ann_dir"), "mask"),
    **dict.fromkeys(("annotation", "annotations", "annot", "ann"), "mask"),
}
_SPLIT, _ROLE = "|".join(SPLIT_NAMES), "|".join(_ROLES)
# "train", "masks", and the two in one name: "trainannot", "train_masks", "masks_train".
_FOLDER = re.compile(rf"(?P<before>{_SPLIT})?[-_ ]?(?P<role>{_ROLE})?[-_ ]?(?P<after>{_SPLIT})?")
_MASK_ENDING = re.compile(r"[-_.](mask|label|gt|seg|segmentation|l)$", re.IGNORECASE)


class Place(NamedTuple):
    """What a file's folders say about it; `folders` are those that say nothing."""

    role: Role | None
    split: Split | None
    folders: tuple[str, ...]


class Key(NamedTuple):
    """What an image and its mask have in common."""

    split: Split | None
    folders: tuple[str, ...]
    stem: str


class Pair(NamedTuple):
    image: Path
    mask: Path
    split: Split | None


def place_of(path: Path, root: Path) -> Place:
    role, split, folders = None, None, []
    for name in path.relative_to(root).parts[:-1]:
        match = _FOLDER.fullmatch(name.lower())
        its_role = _ROLES.get(match["role"]) if match else None
        its_split = SPLIT_NAMES.get(match["before"] or match["after"]) if match else None
        if not match and (mentioned := split_and_rest(name))[1] == "":
            its_split = mentioned[0]
        # The outermost decides: images/label/ holds pictures of labels.
        if not (its_role and not role) and not (its_split and not split):
            folders.append(composed(name))
        role, split = role or its_role, split or its_split
    return Place(role, split, tuple(folders))


def pair_folders(root: Path, files: Sequence[Path]) -> tuple[list[Pair], list[Path]]:
    """The images with their masks, and the pictures that were left out."""
    places = {path: place_of(path, root) for path in files}
    keys = {p: Key(place.split, place.folders, composed(p.stem)) for p, place in places.items()}
    masks = [path for path in files if places[path].role == "mask"]
    if not masks:
        raise VcmError(
            f"{root}: holds no masks; put them in masks/ beside images/, "
            "or give the folder that holds Cityscapes' leftImg8bit and gtFine"
        )
    rest = [path for path in files if places[path].role != "mask"]
    images = [path for path in rest if places[path].role] or [p for p in rest if places[p].split]
    images = images or rest
    if not any(places[path].split == "test" for path in masks):
        images = [path for path in images if places[path].split != "test"]
    image_keys = {keys[path] for path in images}
    for path in masks:
        if keys[path] not in image_keys:
            keys[path] = keys[path]._replace(stem=_MASK_ENDING.sub("", keys[path].stem))
    pairs = pair_up(((keys[p], p) for p in images), ((keys[p], p) for p in masks))
    return pairs, sorted(set(rest) - set(images))


def pair_up(images: Iterable[tuple[Key, Path]], masks: Iterable[tuple[Key, Path]]) -> list[Pair]:
    """Every image has to have one mask, and every mask one image."""
    image_of, mask_of = _by_key(images), _by_key(masks)
    for files, partners, partner in ((image_of, mask_of, "mask"), (mask_of, image_of, "image")):
        if lonely := [path for key, path in files.items() if key not in partners]:
            others = f" ({len(lonely)} files have none)" if len(lonely) > 1 else ""
            raise VcmError(f"{lonely[0]}: has no {partner} of the same name{others}")
    return [Pair(image, mask_of[key], key.split) for key, image in image_of.items()]


def _by_key(files: Iterable[tuple[Key, Path]]) -> dict[Key, Path]:
    found: dict[Key, Path] = {}
    for key, path in files:
        if found.setdefault(key, path) != path:
            raise VcmError(f"{path}: has the same name as {found[key]}; keep one of them")
    return found
