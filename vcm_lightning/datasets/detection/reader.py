"""Images with boxes around their objects: in any of the usual formats."""

import re
from collections.abc import Callable
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from vcm_lightning.datasets.detection import yolo
from vcm_lightning.datasets.detection.box_classes import choose_classes
from vcm_lightning.datasets.detection.box_files import Annotated, ImageIndex
from vcm_lightning.datasets.detection.box_geometry import Frame, place_boxes, read_headers
from vcm_lightning.datasets.detection.coco import read_coco
from vcm_lightning.datasets.detection.labelling_tools import read_cvat, read_labelme
from vcm_lightning.datasets.detection.open_images import read_open_images
from vcm_lightning.datasets.detection.voc import TEXT_MARK, read_pascal_text, read_voc
from vcm_lightning.datasets.folders import find_images
from vcm_lightning.datasets.listing import Listing, Reader, Sample
from vcm_lightning.datasets.other_formats import (
    any_named_as_labels,
    has_mark,
    not_read,
    unread_formats,
)
from vcm_lightning.errors import VcmError


class _Format(NamedTuple):
    """`mark` is a pattern that the start of at least one file with `suffix` has."""

    suffix: str
    mark: str
    read: Callable[..., Annotated]


_FORMATS = (
    _Format(".json", r'"(images|annotations|categories)"\s*:\s*\[', read_coco),
    _Format(".xml", r"<annotation[\s>]", read_voc),
    _Format(".csv", r"(?i)Image ?ID.*[XY] ?Min|[XY] ?Min.*Image ?ID", read_open_images),
    _Format(".txt", TEXT_MARK, read_pascal_text),
    _Format(".txt", yolo.MARK, yolo.read_yolo),
    _Format(".xml", r"<annotations[\s>]", read_cvat),
    _Format(".json", r'"shapes"\s*:\s*\[', read_labelme),
)
_MASK_FOLDER = re.compile(
    r"Segmentation(Class|Object)\w*|PedMasks|panoptic_\w+|\w+_pixelmaps|\w*Visualization"
)


class DetectionFolders(Reader):
    """Recognises the layout by itself, and checks every box.

    Args:
        classes: The classes to keep, in order, each as "name" or as "name=old|other" to rename
            and merge. "coco" gives COCO's 80, under the names that a COCO detector has.
        annotations: Reads only the annotation files whose path below the folder matches this
            pattern, such as "*.xml".
        drawn_on: Whether boxes were drawn on images "upright", as EXIF turns them, or as they
            are "stored". By default, the sizes that the annotations state have to tell.
        keep_parents: Keep the category 0 without boxes that Roboflow puts above the others.
    """

    def __init__(
        self,
        classes: list[str] | Literal["coco"] | None = None,
        annotations: str | None = None,
        drawn_on: Frame | None = None,
        keep_parents: bool = False,
    ) -> None:
        self.classes = classes
        self.annotations = annotations
        self.drawn_on, self.keep_parents = drawn_on, keep_parents

    def read(self, root: Path) -> Listing:
        images, others = find_images(root)
        index = ImageIndex(root, _without_masks(root, images))
        try:
            kind, files = self._recognise(root, others)
            more = [self.keep_parents] * (kind.read is read_coco)
            data = kind.read(files, others, index, *more)
        except OSError as error:
            raise VcmError(f"{error.filename or root}: {error.strerror}") from error
        except MemoryError:
            raise VcmError(f"{root}: its boxes do not fit in memory") from None
        annotations = sorted(data.annotations, key=lambda annotation: annotation.image.parts)
        if not any(annotation.boxes for annotation in annotations):
            raise VcmError(f"{root}: its {kind.suffix} files have no box for any of its images")
        for first, second in pairwise(annotations):
            if first.image == second.image:
                raise VcmError(
                    f"{second.source}: {second.image.name} is annotated in {first.source} already"
                )
        classes, indices = choose_classes(data.classes, self.classes)
        labelled = [annotation.image for annotation in annotations]
        samples = []
        for own, header in zip(annotations, read_headers(root, labelled), strict=True):
            split = own.split or index.split_of(own.image) or index.split_of(own.source)
            samples.append(
                Sample(own.image, place_boxes(own, header, indices, self.drawn_on), split)
            )
        used = {*labelled, *data.used}
        skipped = [path for path in (*index.images, *data.absent, *others) if path not in used]
        return Listing(classes, samples, skipped)

    def has_labels(self, root: Path, classes: tuple[str, ...]) -> bool:
        others = find_images(root).others
        asked = self.annotations or self.classes or any_named_as_labels(others)
        return bool(asked or _marked(others) or unread_formats(others))

    def inputs(self, root: Path) -> list[Path]:
        return _without_masks(root, find_images(root).images)

    def _recognise(self, root: Path, others: list[Path]) -> tuple[_Format, list[Path]]:
        if pattern := self.annotations:
            others = [path for path in others if fnmatch(str(path.relative_to(root)), pattern)]
            if not others:
                raise VcmError(f"annotations: no file in {root} matches {pattern!r}")
        unread = unread_formats(others)
        files = {
            f: [p for p in others if p.suffix.lower() == f.suffix and p not in unread]
            for f in _FORMATS
        }
        marked = _marked([path for path in others if path not in unread])
        # Tools export YOLO's, or keep their own files, beside the format that was asked for.
        marked = [kind for kind in marked if kind in _FORMATS[:4]] or marked
        if len(marked) > 1:
            raise VcmError(
                f"{root}: has boxes in both {marked[0].suffix} and {marked[1].suffix} files; "
                f"choose with the reader's `annotations`, such as '*{marked[0].suffix}'"
            )
        if marked:
            return marked[0], files[marked[0]]
        for path, name in unread.items():
            raise not_read(path, name, "COCO, VOC or YOLO")
        # The mark may lie further on, or the file be damaged, which reading it will explain.
        for kind in _FORMATS:
            if files[kind]:
                return kind, files[kind]
        raise VcmError(
            f"{root}: has no boxes in the format of COCO, VOC, YOLO, CVAT, labelme or Open Images"
        )


def _marked(files: list[Path]) -> list[_Format]:
    return [
        kind
        for kind in _FORMATS
        if any(path.suffix.lower() == kind.suffix and has_mark(path, kind.mark) for path in files)
    ]


def _without_masks(root: Path, images: list[Path]) -> list[Path]:
    """The official sets keep masks beside their images, under the same stems."""
    kept = [path for path in images if not _MASK_FOLDER.fullmatch(path.parent.name)]
    if not kept:
        raise VcmError(f"{root}: holds masks, but no images")
    return kept
