"""`val.npz` and `test.npz`. docs/formats.md gives the format."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np

from vcm_lightning.files import check_version, damage_named, replacing
from vcm_lightning.metrics.detections import DetectionOutcome
from vcm_lightning.metrics.outcomes import Outcome

FORMAT_VERSION = 1


def save_outcomes(path: Path, outcomes: list[Outcome]) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "task": outcomes[0].task,
        "classes": outcomes[0].classes,
        "qualities": [outcome.quality for outcome in outcomes],
        "losses": {outcome.quality: outcome.loss for outcome in outcomes},
    }
    names = _arrays(type(outcomes[0]))
    arrays = {f"{o.quality}/{name}": getattr(o, name) for o in outcomes for name in names}
    with replacing(path) as file:
        np.savez_compressed(file, header=json.dumps(header), **arrays)


def load_outcomes(path: Path) -> dict[int, Outcome]:
    with damage_named(path, "delete it to measure again"), np.load(path) as stored:
        header = json.loads(str(stored["header"]))
        check_version(header, FORMAT_VERSION, path)
        task, classes = header["task"], tuple(header["classes"])
        kind = DetectionOutcome if task == "detection" else Outcome
        return {
            q: kind(
                *(task, classes, q),
                *(stored[f"{q}/{name}"] for name in _arrays(kind)),
                loss=header.get("losses", {}).get(str(q)),
            )
            for q in header["qualities"]
        }


def _arrays(kind: type[Outcome]) -> list[str]:
    return [f.name for f in fields(kind) if f.name not in ("task", "classes", "quality", "loss")]
