"""Cityscapes (Cordts et al., 2016) as it is downloaded, with its 19 evaluated classes."""

import re
from collections.abc import Sequence
from pathlib import Path

from vcm_lightning.datasets.segmentation.mask_names import ClassNames
from vcm_lightning.datasets.segmentation.mask_pairs import Key, Pair, pair_up, place_of
from vcm_lightning.errors import VcmError

_LABEL_IDS = {
    "road": 7,
    "sidewalk": 8,
    "building": 11,
    "wall": 12,
    "fence": 13,
    "pole": 17,
    "traffic light": 19,
    "traffic sign": 20,
    "vegetation": 21,
    "terrain": 22,
    "sky": 23,
    "person": 24,
    "rider": 25,
    "car": 26,
    "truck": 27,
    "bus": 28,
    "train": 31,
    "motorcycle": 32,
    "bicycle": 33,
}
CITYSCAPES = ClassNames(
    names=tuple(_LABEL_IDS),
    labels=tuple(_LABEL_IDS.values()),
    void=frozenset(range(34)).difference(_LABEL_IDS.values()),
)

_IMAGE_FOLDER = "leftImg8bit"
_IMAGE_ENDING = "_leftImg8bit"
_MASK_ENDING = "_gtFine_labelIds"


def is_cityscapes(files: Sequence[Path]) -> bool:
    return any(path.stem.endswith(_MASK_ENDING) for path in files)


def is_cityscapes_annotation(path: Path) -> bool:
    return re.search(r"_gt(Fine|Coarse)_", path.stem) is not None


def pair_cityscapes(root: Path, files: Sequence[Path]) -> tuple[list[Pair], list[Path]]:
    """The labelled frames with their label ids, and the other frames."""
    frames = [path for path in files if path.stem.endswith(_IMAGE_ENDING)]
    if not frames:
        raise VcmError(f"{root}: has Cityscapes' labels, but not its {_IMAGE_FOLDER} images")
    # The sequence and blurred downloads repeat the same names under other folders.
    main = [path for path in frames if _IMAGE_FOLDER in path.relative_to(root).parts] or frames
    masks = _keyed(root, [path for path in files if path.stem.endswith(_MASK_ENDING)], _MASK_ENDING)
    # The test split's files label nothing that is scored. train_extra and the demo have no split.
    masks = [(key, path) for key, path in masks if key.split != "test"]
    if not masks:
        raise VcmError(f"{root}: has only Cityscapes' test split, whose labels are not public")
    splits = {"train", "val", *(key.split for key, _ in masks)}
    images = [(key, path) for key, path in _keyed(root, main, _IMAGE_ENDING) if key.split in splits]
    return pair_up(images, masks), sorted(set(frames) - {path for _, path in images})


def _keyed(root: Path, paths: Sequence[Path], ending: str) -> list[tuple[Key, Path]]:
    return [(Key(place_of(p, root).split, (), p.stem.removesuffix(ending)), p) for p in paths]
