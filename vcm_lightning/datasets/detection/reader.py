"""Images with boxes around their objects: COCO, PASCAL VOC or Open Images."""

import re
from collections.abc import Callable
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from vcm_lightning.datasets.detection.box_classes import choose_classes
from vcm_lightning.datasets.detection.box_files import Annotated, ImageIndex
from vcm_lightning.datasets.detection.box_geometry import Frame, place_boxes, read_headers
from vcm_lightning.datasets.detection.coco import read_coco
from vcm_lightning.datasets.detection.open_images import read_open_images
from vcm_lightning.datasets.detection.voc import TEXT_MARK, read_pascal_text, read_voc
from vcm_lightning.datasets.folders import find_images
from vcm_lightning.datasets.listing import Listing, Reader, Sample
from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import is_file


class _Format(NamedTuple):
    """`mark` is a pattern that the start of at least one file with `suffix` has."""

    suffix: str
    mark: str
    read: Callable[[list[Path], list[Path], ImageIndex], Annotated]


_FORMATS = (
    _Format(".json", r'"(images|annotations|categories)"\s*:\s*\[', read_coco),
    _Format(".xml", r"<annotation[\s>]", read_voc),
    _Format(".csv", r"(?i)Image ?ID.*[XY] ?Min|[XY] ?Min.*Image ?ID", read_open_images),
    _Format(".txt", TEXT_MARK, read_pascal_text),
)
_MARKED_BYTES = 16_384
_MASK_FOLDER = re.compile(r"Segmentation(Class|Object)\w*|PedMasks|panoptic_\w+|\w+_pixelmaps")


class DetectionFolders(Reader):
    """Recognises the layout by itself, and checks every box.

    Args:
        classes: The classes to keep, in order, each as "name" or as "name=old|other" to rename
            and merge. "coco" gives COCO's 80, under the names that a COCO detector has.
        annotations: Reads only the annotation files whose path below the folder matches this
            pattern, such as "*.xml".
        drawn_on: Whether boxes were drawn on images "upright", as EXIF turns them, or as they
            are "stored". By default, the sizes that the annotations state have to tell.
    """

    def __init__(
        self,
        classes: list[str] | Literal["coco"] | None = None,
        annotations: str | None = None,
        drawn_on: Frame | None = None,
    ) -> None:
        self.classes = classes
        self.annotations = annotations
        self.drawn_on = drawn_on

    def read(self, root: Path) -> Listing:
        images, others = find_images(root)
        index = ImageIndex(root, _without_masks(root, images))
        try:
            kind, files = self._recognise(root, others)
            data = kind.read(files, others, index)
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

    def inputs(self, root: Path) -> list[Path]:
        return _without_masks(root, find_images(root).images)

    def _recognise(self, root: Path, others: list[Path]) -> tuple[_Format, list[Path]]:
        if pattern := self.annotations:
            others = [path for path in others if fnmatch(str(path.relative_to(root)), pattern)]
            if not others:
                raise VcmError(f"annotations: no file in {root} matches {pattern!r}")
        files = {f: [path for path in others if path.suffix.lower() == f.suffix] for f in _FORMATS}
        marked = [f for f in _FORMATS if any(_has_mark(path, f.mark) for path in files[f])]
        if len(marked) > 1:
            raise VcmError(
                f"{root}: has boxes in both {marked[0].suffix} and {marked[1].suffix} files; "
                f"choose with the reader's `annotations`, such as '*{marked[0].suffix}'"
            )
        if marked:
            return marked[0], files[marked[0]]
        # The mark may lie further on, or the file be damaged, which reading it will explain.
        for kind in _FORMATS:
            if files[kind]:
                return kind, files[kind]
        raise VcmError(f"{root}: has no boxes in COCO JSON, VOC XML or Open Images CSV")


def _has_mark(path: Path, mark: str) -> bool:
    if not is_file(path):  # Such as a broken link.
        return False
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
    # Without its zeros, UTF-16 shows the mark too.
    return bool(re.search(mark.encode(), start.replace(b"\0", b"")))


def _without_masks(root: Path, images: list[Path]) -> list[Path]:
    """The official sets keep masks beside their images, under the same stems."""
    kept = [path for path in images if not _MASK_FOLDER.fullmatch(path.parent.name)]
    if not kept:
        raise VcmError(f"{root}: holds masks, but no images")
    return kept
