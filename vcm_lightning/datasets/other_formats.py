"""Formats of labels that we know but do not read. They are named, and never taken for no labels."""

import re
from collections import Counter
from pathlib import Path

from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import is_file

_MARKED_BYTES = 16_384
_MOST_OF_A_SUFFIX = 20
_UNREAD = (
    ("TFRecord", ".tfrecord", ""),
    ("Create ML's JSON", ".json", r'"coordinates"\s*:\s*\{'),
    ("Label Studio's JSON", ".json", r'"from_name"\s*:'),
    ("Datumaro's JSON", ".json", r'"categories"\s*:\s*\{\s*"label"'),
    ("VIA's JSON", ".json", r'"shape_attributes"\s*:'),
    ("Supervisely's JSON", ".json", r'"classTitle"\s*:'),
    ("CVAT's XML for video", ".xml", r"<mode>interpolation</mode>|<track\s"),
    ("KITTI's text", ".txt", r"(?m)^[A-Za-z]\w* [\d.-]+ -?\d( [\d.-]+){12}"),
    ("MOT's text for video (give --fps)", ".txt", r"\A\d+,-?\d+(,[\d.-]+){5,8}\s"),
    ("TensorFlow's CSV", ".csv", r"(?i)filename,width,height,class,xmin"),
)


def has_mark(path: Path, mark: str) -> bool:
    """Whether the start of the file has this pattern."""
    if not is_file(path):  # Such as a broken link.
        return False
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
    # Without its zeros, UTF-16 shows the mark too.
    start = start.removeprefix(b"\xef\xbb\xbf").replace(b"\0", b"")
    return bool(re.search(mark.encode(), start))


def unread_formats(files: list[Path]) -> dict[Path, str]:
    """Among the first few files of each suffix."""
    found, seen = {}, Counter[str]()
    for path in files:
        seen[own := path.suffix.lower()] += 1
        for name, suffix, mark in _UNREAD if seen[own] <= _MOST_OF_A_SUFFIX else ():
            if own == suffix and has_mark(path, mark):
                found[path] = name
    return found


def any_named_as_labels(others: list[Path]) -> bool:
    """Whatever they hold, so that a damaged file of labels is reported."""
    folders = {"labels", "annotations"}
    named = (p for p in others if p.suffix.lower() in (".json", ".xml", ".txt", ".csv"))
    return any(
        p.parent.name.lower() in folders or re.search("(?i)annotation|instances", p.stem)
        for p in named
    )


def not_read(path: Path, name: str, instead: str) -> VcmError:
    return VcmError(
        f"{path}: holds {name}, which vcm does not read; export {instead}, "
        "or do without labels with --reference pristine"
    )
