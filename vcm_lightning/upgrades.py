"""The one place that knows older formats. Each function gives today's form of a file's content."""

import re
from pathlib import Path
from typing import Any

import msgspec

from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.system.files import exists, read_json

Content = dict[str, Any]

_OLD_READERS: dict[str, tuple[str, Content]] = {
    "classification": (
        "vcm_lightning.datasets.classification.ClassificationFolders",
        {"class_folder": "outer"},
    ),
    "detection": ("vcm_lightning.datasets.detection.DetectionFolders", {"keep_parents": True}),
}
_TYPED_SETTINGS = "study", "task", "network", "precision", "data", "weights", "max_epochs"


def manifest(content: Content) -> Content:
    """Before version 3, splits ignored order and look-alikes, and more counted as a class."""
    if content["format_version"] < 3:
        options, data = content["settings"], content["config"]["data"]["init_args"]
        typed = {name: options.pop(name) for name in _TYPED_SETTINGS}
        content["settings"] = typed | {"split": "independent", "options": options}
        usual, arguments = _OLD_READERS.get(typed["task"], ("", {}))
        reader = data.get("reader", {"class_path": usual, "init_args": {}})
        if usual and reader["class_path"] == usual:
            data["reader"] = reader | {"init_args": reader["init_args"] | arguments}
    return content


def run(content: Content, codecs: Content) -> Content:
    """Version 1 had qualities, which in a search were positions in its `rungs`."""
    if content["format_version"] < 2:
        codec, rungs = codecs[content["codec"]], _points(content.get("rungs", []))
        settings = codec.exceptions.get(content["procedure"], codec).settings

        def point(quality: int) -> OperatingPoint:
            plain = OperatingPoint(content["codec"], quality, settings)
            return PRISTINE if quality < 0 else rungs[quality] if rungs else plain

        content["points"] = msgspec.to_builtins(list(map(point, content["qualities"])))
        content["listed"] = {k: [point(q).id for q in v] for k, v in content["listed"].items()}
        content["searched"] = bool(rungs)
    return content


def outcomes(header: Content, points: list[OperatingPoint]) -> Content:
    """Version 1 did not name its points. They are its run's, in their order."""
    if header["format_version"] < 2:
        header |= {"names": list(map(str, header["qualities"])), "points": points}
    return header


def checkpoint(content: Content, path: Path) -> Content:
    """Version 1 had no rule for splits, and a search's statistics went by position."""
    ours, labels = content["vcm"], path.parent.parent / "run.json"
    if ours["format_version"] == 1:
        ours |= {"format_version": 2, "split": "independent"}
        if re.fullmatch(r"n\d{8}", ours["card"]["classes"][0]):  # ImageNet had one crop.
            ours["card"]["resize_crop"] = {"short_side": 256, "centre_crop": 224}
        if ours.get("statistics") and exists(labels):
            stored = read_json(labels, 3)
            points = _points(stored.get("rungs", []))
            if stored.get("searched"):  # The run has been resumed since.
                points = msgspec.convert(stored["points"][1:], list[OperatingPoint])
            if points:
                ours["statistics"] = {points[n].id: own for n, own in ours["statistics"].items()}
    return content


def bundle(content: Content) -> Content:
    """Before version 3, only the advice named the size, and only where there was just one."""
    if content["format_version"] < 3:
        side = r"([1-9]\d{0,8})"
        sizes = re.findall(f"images of {side}×{side} pixels", str(content.get("measured")))
        content["sender"]["sizes"] = [list(map(int, size)) for size in sizes] or None
    return content


def config(content: Any) -> bool:
    """Changes a config that an older study wrote, and says whether it was one."""
    data = content.get("data") if isinstance(content, dict) else None
    data = data.get("init_args") if isinstance(data, dict) else None
    if not isinstance(data, dict) or not data.get("fingerprint") or data.get("split"):
        return False
    data["split"] = "independent"
    if isinstance(codec := data.get("codec"), dict) and codec["class_path"].endswith(".Ladder"):
        points = _points(data.pop("codec")["init_args"]["rungs"])
        data["points"] = msgspec.to_builtins([points[n] for n in data.pop("qualities")])
    return True


def _points(rungs: list[Content]) -> list[OperatingPoint]:
    fields = "codec", "quality", "settings", "factor", "grey"
    return [OperatingPoint(*(rung[name] for name in fields)) for rung in rungs]
