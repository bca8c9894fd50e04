"""Images with a class for each pixel: Cityscapes, CamVid, or folders of images and masks."""

from dataclasses import replace
from pathlib import Path

from vcm_lightning.datasets.detection import yolo
from vcm_lightning.datasets.folders import find_images
from vcm_lightning.datasets.listing import Listing, Mask, Reader, Sample
from vcm_lightning.datasets.other_formats import has_mark, not_read, unread_formats
from vcm_lightning.datasets.segmentation.camvid import CAMVID, is_camvid
from vcm_lightning.datasets.segmentation.cityscapes import (
    CITYSCAPES,
    is_cityscapes,
    is_cityscapes_annotation,
    pair_cityscapes,
)
from vcm_lightning.datasets.segmentation.exports import (
    NAMES_FILES,
    is_exported_annotation,
    pair_exports,
)
from vcm_lightning.datasets.segmentation.mask_classes import assign_classes
from vcm_lightning.datasets.segmentation.mask_names import (
    NAMES_FILE,
    ClassNames,
    parse_label,
    parse_names,
    read_names,
)
from vcm_lightning.datasets.segmentation.mask_pairs import pair_folders, place_of
from vcm_lightning.datasets.segmentation.masks import survey_masks
from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import digest

_OUTLINES = (
    ("outlines in COCO's JSON", ".json", r'"(images|annotations|categories)"\s*:\s*\['),
    ("outlines in labelme's JSON", ".json", r'"shapes"\s*:\s*\['),
    ("outlines in CVAT's XML", ".xml", r"<annotations[\s>]"),
    ("outlines in YOLO's text", ".txt", yolo.MARK),
)
_MOST_FILES_TRIED = 100


class SegmentationFolders(Reader):
    """Recognises the layout by itself, and checks every mask.

    Args:
        ignore_label: The mask value, or colour such as "#e0e0c0", of unlabelled pixels. Plain
            folders default to 255; Cityscapes' and CamVid's own void labels are always ignored.
        classes: The class names in the order of their values, or each with its value or colour,
            as in "7 road" or "road #804080". By default, the lines of classes.txt.
    """

    def __init__(
        self, ignore_label: int | str | None = None, classes: list[str] | None = None
    ) -> None:
        self.ignore_label = ignore_label
        self.classes = classes

    def read(self, root: Path) -> Listing:
        ignore = self.ignore_label
        if ignore is not None:
            ignore = parse_label(str(ignore), "ignore_label")
        files, others = find_images(root)
        listed = next(
            (p for p in others if p.parent == root and p.name.lower() == NAMES_FILE), None
        )
        known: ClassNames | None
        if is_cityscapes(files):
            (pairs, skipped), known = pair_cityscapes(root, files), CITYSCAPES
        elif _has_mask_folders(root, files) or not (pairs := pair_exports(root, files, others)):
            if not _has_mask_folders(root, files) and (found := _other_labels(others)):
                raise not_read(*found, "masks as PNG files")
            pairs, skipped = pair_folders(root, files)
            known = CAMVID if is_camvid(pairs) else None
        else:
            paired = {path for pair in pairs for path in pair[:2]}
            skipped, known = [path for path in files if path not in paired], None
            listed = listed or next((path for path in others if path.name in NAMES_FILES), None)
        skipped += [p for p in others if p != listed and not is_cityscapes_annotation(p)]
        named = self._names(listed, known)
        masks = survey_masks(root, [pair.mask for pair in pairs])
        classes, read_mask = assign_classes(masks, named, ignore)
        targets = dict(read_mask.targets)
        samples = []
        for pair, mask in zip(pairs, masks, strict=True):
            indices = [targets[label] for label in mask.labels(read_mask.palette_colours)]
            checked = Mask(mask.path, mask.size, digest(mask.digest, indices))
            samples.append(Sample(pair.image, checked, pair.split))
        return Listing(classes, samples, skipped, read_mask=read_mask)

    def has_labels(self, root: Path, classes: tuple[str, ...]) -> bool:
        files, others = find_images(root)
        return bool(any(_is_mask(root, path) for path in files) or _other_labels(others))

    def inputs(self, root: Path) -> list[Path]:
        images = [path for path in find_images(root).images if not _is_mask(root, path)]
        if not images:
            raise VcmError(f"{root}: holds masks, but no images")
        return images

    def _names(self, file: Path | None, known: ClassNames | None) -> ClassNames | None:
        if self.classes is None:
            given = read_names(file) if file else None
        else:
            given = parse_names(self.classes, "classes")
        if given and known and not given.labels and len(given.names) == len(known.names):
            return replace(known, names=given.names)
        return given or known


def _has_mask_folders(root: Path, files: list[Path]) -> bool:
    return any(place_of(path, root).role == "mask" for path in files)


def _is_mask(root: Path, path: Path) -> bool:
    role = place_of(path, root).role
    exported = role is None and is_exported_annotation(path.relative_to(root))
    return role == "mask" or exported or is_cityscapes_annotation(path)


def _other_labels(others: list[Path]) -> tuple[Path, str] | None:
    for path in others[:_MOST_FILES_TRIED]:
        for name, suffix, mark in _OUTLINES:
            if path.suffix.lower() == suffix and has_mark(path, mark):
                return path, name
    return next(iter(unread_formats(others).items()), None)
