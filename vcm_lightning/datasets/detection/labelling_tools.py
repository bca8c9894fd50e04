"""The files that CVAT and labelme keep in their own formats. An outline counts as its box."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from vcm_lightning.datasets.detection.box_files import (
    Annotated,
    Annotation,
    Box,
    ImageIndex,
    parse_number,
)
from vcm_lightning.datasets.detection.coco import load_json
from vcm_lightning.datasets.detection.voc import load_xml
from vcm_lightning.datasets.folders import split_and_rest
from vcm_lightning.errors import VcmError, first_line

MOST_MEGABYTES = 200


def read_cvat(files: list[Path], others: list[Path], index: ImageIndex) -> Annotated:
    """CVAT for images 1.1."""
    classes, found, used, absent = [], [], [], []
    for path in files:
        try:
            if (tree := load_xml(path, MOST_MEGABYTES)).tag != "annotations":
                continue
            used.append(path)
            classes += [(name.text or "").strip() for name in tree.iterfind(".//labels/label/name")]
            for entry in tree.iterfind("image"):
                if not (image := index.find(entry.get("name", ""), path)):
                    absent.append(path.parent / entry.get("name", ""))
                    continue
                width, height = _numbers(entry, "width", "height")
                boxes = list(filter(None, map(_cvat_box, entry)))
                split = split_and_rest(entry.get("subset", ""))[0]
                found.append(Annotation(path, image, boxes, (width, height), split))
        except ValueError as error:
            raise VcmError(f"{path}: {first_line(error)}") from error
    classes += [box.name for own in found for box in own.boxes]
    return Annotated(list(dict.fromkeys(filter(None, classes))), found, used, absent)


def _cvat_box(shape: Element) -> Box | None:
    """None for a tag, a point or a line."""
    if shape.tag not in ("box", "polygon", "mask", "ellipse"):
        return None
    if not (name := shape.get("label", "").strip()):
        raise ValueError(f"a {shape.tag} has no label")
    if shape.tag == "polygon":
        values = [
            parse_number(x, "a point") for x in shape.get("points", "").replace(";", ",").split(",")
        ]
        return Box.around(name, values[::2], values[1::2])
    if shape.tag == "mask":
        left, top, width, height = _numbers(shape, "left", "top", "width", "height")
        return Box(name, left, top, left + width, top + height)
    angle = math.radians(parse_number(shape.get("rotation", 0), "rotation"))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, across, down = _numbers(shape, "cx", "cy", "rx", "ry")
        across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    else:
        left, top, right, bottom = _numbers(shape, "xtl", "ytl", "xbr", "ybr")
        x, y, across, down = (
            (left + right) / 2,
            (top + bottom) / 2,
            (right - left) / 2,
            (bottom - top) / 2,
        )
        across, down = across * cos + down * sin, across * sin + down * cos
    return Box(name, x - across, y - down, x + across, y + down)


def _numbers(element: Element, *names: str) -> list[float]:
    return [parse_number(element.get(name), f"a {element.tag}'s {name}") for name in names]


def read_labelme(files: list[Path], others: list[Path], index: ImageIndex) -> Annotated:
    found = []
    for path in files:
        if not (isinstance(content := load_json(path), dict) and "shapes" in content):
            continue
        try:
            image = index.find(path.stem, path) or index.find(str(content.get("imagePath")), path)
            if image is None:
                raise ValueError("has no image of the same name")
            width, height = (
                parse_number(content.get(f"image{x}") or 0, f"image{x}")
                for x in ("Width", "Height")
            )
            found.append(
                Annotation(path, image, _labelme_boxes(content["shapes"]), (width, height))
            )
        except KeyError as error:
            raise VcmError(f"{path}: a shape has no {error}") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise VcmError(f"{path}: {first_line(error)}") from error
    classes = sorted({box.name for own in found for box in own.boxes})
    return Annotated(classes, found, [own.source for own in found])


def _labelme_boxes(shapes: list[dict[str, Any]]) -> list[Box]:
    """Shapes of one label with the same `group_id` are one object."""
    objects: dict[tuple[str, object], list[tuple[float, float]]] = defaultdict(list)
    for number, shape in enumerate(shapes):
        kind, group = shape.get("shape_type") or "polygon", shape.get("group_id")
        points = [
            (parse_number(x, "a point"), parse_number(y, "a point")) for x, y in shape["points"]
        ]
        if not (isinstance(name := shape["label"], str | int) and str(name).strip()):
            raise ValueError(f"shape {number + 1} has no label")
        if kind == "circle":
            (x, y), radius = points[0], math.dist(*points)
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        if kind not in ("point", "points", "line", "linestrip") and name != "__ignore__":
            objects[str(name).strip(), number if group is None else f"group {group}"] += points
    return [Box.around(name, *zip(*points, strict=True)) for (name, _), points in objects.items()]
