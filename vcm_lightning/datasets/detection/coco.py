"""COCO's JSON: the official instances_*.json, or a file for each split as tools export it."""

import json
import re
from pathlib import Path
from typing import Any

from vcm_lightning.datasets.detection.box_files import (
    Annotated,
    Annotation,
    Box,
    ImageIndex,
    parse_flag,
    parse_number,
    split_in_name,
)
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.system.files import read_text

MOST_MEGABYTES = 1000

_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_OFFICIAL = re.compile(r"instances_([a-z]+\d{4})")


def read_coco(
    files: list[Path], others: list[Path], index: ImageIndex, keep_parents: bool = False
) -> Annotated:
    parents: set[str] = set()
    categories: set[tuple[float, str]] = set()
    annotations, used, absent = [], [], []
    for path in _wanted(files, index):
        content = load_json(path)
        if not (isinstance(content, dict) and {"images", "annotations"} & content.keys()):
            continue
        try:
            names = _categories(content)
            present, missing = _annotations(content, names, path, index)
        except KeyError as error:
            raise VcmError(f"{path}: an entry has no {error}") from error
        except (TypeError, ValueError) as error:
            raise VcmError(f"{path}: {first_line(error)}") from error
        if present:
            categories.update(names.items())
            parents.update(
                str(entry.get("supercategory"))
                for entry in content["categories"]
                if entry.get("supercategory") != entry["name"]
            )
            annotations += present
            absent += missing
            used.append(path)
    # Files may number their classes differently, so only the names are shared.
    classes = list(dict.fromkeys(name for _, name in sorted(categories)))
    if (
        parents & set(classes) and not keep_parents
    ):  # Roboflow adds one that only groups the others.
        parents -= {box.name for annotation in annotations for box in annotation.boxes}
        first = min(categories)
        classes = [name for name in classes if (0, name) != first or name not in parents]
    return Annotated(classes, annotations, used, absent)


def _wanted(files: list[Path], index: ImageIndex) -> list[Path]:
    """Leaves out other tasks' files, and spares parsing train2017's if only val2017 is there."""
    files = [path for path in files if not path.name.startswith(_OTHER_TASKS)] or files
    folders = {path.parent.name for path in index.images}
    official = {path: match[1] for path in files if (match := _OFFICIAL.fullmatch(path.stem))}
    if folders.isdisjoint(official.values()):
        return files
    return [path for path in files if path not in official or official[path] in folders]


def load_json(path: Path) -> Any:
    def without_outline(entry: dict[str, Any]) -> dict[str, Any]:
        entry.pop("segmentation", None)  # Outlines would take gigabytes.
        return entry

    try:
        return json.loads(read_text(path, MOST_MEGABYTES), object_hook=without_outline)
    except RecursionError as error:
        raise VcmError(f"{path}: nested deeper than the limit of about 1,000 levels") from error
    except MemoryError:
        raise VcmError(f"{path}: does not fit in memory") from None
    except ValueError as error:
        raise VcmError(f"{path}: not valid JSON ({first_line(error)})") from error


def _entries(content: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = content.get(key)
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise ValueError(f"needs {key!r}, as a list of objects")
    return entries


def _categories(content: dict[str, Any]) -> dict[float, str]:
    names: dict[float, str] = {}
    for entry in _entries(content, "categories"):
        number, name = parse_number(entry["id"], "a category's id"), entry["name"]
        if not (isinstance(name, str | int) and (name := str(name).strip())):
            raise ValueError(f"category {entry['id']} has no name")
        if names.setdefault(number, name) != name:
            raise ValueError(f"two categories have the id {entry['id']}")
    return names


def _annotations(
    content: dict[str, Any], names: dict[float, str], path: Path, index: ImageIndex
) -> tuple[list[Annotation], list[Path]]:
    """Those of the images that are there, and the other images."""
    boxes: dict[str, list[Box]] = {}
    present, missing, split = [], [], split_in_name(path)
    for entry in _entries(content, "images"):
        key, name = _key(entry["id"]), str(entry["file_name"])
        if key in boxes:
            raise ValueError(f"two images have the id {key}")
        boxes[key] = []
        width, height = (parse_number(entry.get(side) or 0, side) for side in ("width", "height"))
        if image := index.find(name, path):
            present.append(Annotation(path, image, boxes[key], (width, height), split))
        else:
            missing.append(path.parent / name)
    for place, entry in enumerate(_entries(content, "annotations"), 1):
        try:
            if (own := boxes.get(_key(entry["image_id"]))) is None:
                raise ValueError(f"no image has the id {entry['image_id']!r}")
            own.append(_box(entry, names))
        except (KeyError, ValueError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"annotation {entry.get('id', place)}: {problem}") from error
    return present, missing


def _box(entry: dict[str, Any], names: dict[float, str]) -> Box:
    name = names.get(parse_number(entry["category_id"], "category_id"))
    if name is None:
        raise ValueError(f"no category has the id {entry['category_id']!r}")
    if not (isinstance(entry["bbox"], list) and len(entry["bbox"]) == 4):
        raise ValueError("bbox is not [left, top, width, height]")
    left, top, width, height = (parse_number(value, "a value of bbox") for value in entry["bbox"])
    crowd, difficult = (parse_flag(entry.get(flag), flag) for flag in ("iscrowd", "difficult"))
    area = parse_number(entry.get("area") or 0, "area")
    return Box(name, left, top, left + width, top + height, crowd, difficult, area)


def _key(value: object) -> str:
    """Tools write the same id as 7, 7.0 or "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
