"""`val.npz` and `test.npz`. docs/formats.md gives the format."""

import json
from dataclasses import fields
from pathlib import Path

import msgspec
import numpy as np

from vcm_lightning import upgrades
from vcm_lightning.metrics.detections import DetectionOutcome
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.pipelines.point import OperatingPoint, short_names
from vcm_lightning.system.files import check_version, damage_named, replacing

FORMAT_VERSION = 3


def save_outcomes(path: Path, outcomes: list[Outcome]) -> None:
    points = [outcome.point for outcome in outcomes]
    named = dict(zip(short_names(points), outcomes, strict=True))
    header = {
        "format_version": FORMAT_VERSION,
        "task": outcomes[0].task,
        "reference": outcomes[0].reference,
        "classes": outcomes[0].classes,
        "qualities": [point.quality for point in points],
        "points": msgspec.to_builtins(points),
        "names": list(named),
        "losses": {name: outcome.loss for name, outcome in named.items()},
    }
    arrays = {f"{n}/{a}": getattr(o, a) for n, o in named.items() for a in _arrays(type(o))}
    if outcomes[0].seconds is not None:
        arrays["seconds"] = outcomes[0].seconds
    with replacing(path) as file:
        np.savez_compressed(file, header=json.dumps(header), **arrays)


def load_outcomes(
    path: Path, points: list[OperatingPoint] | None = None
) -> dict[OperatingPoint, Outcome]:
    """`points` are those of the file's run, which an older file does not name."""
    with damage_named(path, "delete it to measure again"), np.load(path) as stored:
        header = json.loads(str(stored["header"]))
        check_version(header, FORMAT_VERSION, path)
        header = upgrades.outcomes(header, points or [])
        points = msgspec.convert(header["points"], list[OperatingPoint])
        task, classes = header["task"], tuple(header["classes"])
        reference = header.get("reference", "labels")
        kind = DetectionOutcome if (task, reference) == ("detection", "labels") else Outcome
        return {
            point: kind(
                *(task, classes, point),
                *(stored[f"{name}/{array}"] for array in _arrays(kind)),
                loss=header.get("losses", {}).get(name),
                reference=reference,
                seconds=stored.get("seconds"),
            )
            for name, point in zip(header["names"], points, strict=True)
        }


def _arrays(kind: type[Outcome]) -> list[str]:
    return [
        f.name for f in fields(kind) if not f.kw_only and f.name not in ("task", "classes", "point")
    ]
