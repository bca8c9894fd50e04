"""Masks as labelling tools export them: VOC's layout, and Roboflow's masks beside their images."""

import re
from collections.abc import Sequence
from pathlib import Path

from vcm_lightning.datasets.folders import SPLIT_NAMES, composed, split_of, stem_of
from vcm_lightning.datasets.listing import Split
from vcm_lightning.datasets.segmentation.mask_pairs import Key, Pair, pair_up
from vcm_lightning.system.files import read_text

NAMES_FILES = "class_names.txt", "labelmap.txt", "_classes.csv"
_VOC_IMAGES, _VOC_MASKS = "JPEGImages", ("SegmentationClass", "SegmentationClassPNG")
_ENDING = "_mask"


def is_exported_annotation(path: Path) -> bool:
    """A mask, or a picture of one."""
    folders = path.parts[:-1]
    return path.stem.endswith(_ENDING) or any(
        re.fullmatch(r"Segmentation(Class|Object)\w*|\w+Visualization", name) for name in folders
    )


def pair_exports(root: Path, files: Sequence[Path], others: list[Path]) -> list[Pair]:
    """None for other layouts. VOC's images without a mask are for its other tasks."""
    splits, depth = _listed_splits(others), len(root.parts)

    def key(path: Path, *roles: str) -> Key:
        folders = tuple(name for name in path.parts[depth:-1] if name not in roles)
        stem = composed(path.stem).removesuffix(_ENDING)
        listed = splits.get("/".join([*folders[-1:], stem])) or splits.get(stem)
        return Key(listed or split_of(root, path), folders, stem)

    if masks := [(key(p, *_VOC_MASKS), p) for p in files if {*p.parts[depth:-1]} & {*_VOC_MASKS}]:
        images, wanted = [p for p in files if _VOC_IMAGES in p.parts[depth:-1]], dict(masks)
        return pair_up(((own, p) for p in images if (own := key(p, _VOC_IMAGES)) in wanted), masks)
    masks = [(key(path), path) for path in files if path.stem.endswith(_ENDING)]
    images = [path for path in files if not path.stem.endswith(_ENDING)]
    return pair_up(((key(path), path) for path in images), masks) if masks else []


def _listed_splits(others: list[Path]) -> dict[str, Split]:
    lists = [p for p in others if p.parent.parts[-2:] == ("ImageSets", "Segmentation")]
    return {
        stem_of(composed(line.strip())): SPLIT_NAMES[path.stem.lower()]
        for path in lists
        if path.stem.lower() in SPLIT_NAMES
        for line in read_text(path).splitlines()
    }
