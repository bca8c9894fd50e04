"""`study.json`: what a folder's results depend on, so that other settings never mix in."""

from pathlib import Path
from typing import Any

from vcm_lightning.datasets.folders import is_clutter
from vcm_lightning.errors import VcmError
from vcm_lightning.paths import exists, is_file, matching
from vcm_lightning.results.records import MANIFEST, read_manifest
from vcm_lightning.studies.options import PROCEDURES

Manifest = dict[str, Any]


def existing_manifest(folder: Path) -> Manifest | None:
    """None for a folder that is free to use, as it is after a dry run that nobody followed."""
    if is_file(folder / MANIFEST):
        manifest = read_manifest(folder)
        begun = any(path.suffix != ".yaml" for path in matching(folder, "runs/*/*/*"))
        return manifest if begun or not manifest.get("dry_run") else None
    if exists(folder) and any(not is_clutter(path.name) for path in folder.iterdir()):
        raise VcmError(f"{folder}: is not empty and holds no study; choose another --out")
    return None


def extended(folder: Path, old: Manifest | None, new: Manifest) -> Manifest:
    """The folder's manifest after this command, which may add procedures and codecs."""
    if old is None:
        return new
    compared = [(old["settings"], new["settings"], "")]
    shared = old["codecs"].keys() & new["codecs"].keys()
    compared += [(old["codecs"][name], new["codecs"][name], f"{name} ") for name in shared]
    for before, now, owner in compared:
        for name, value in now.items():
            if before.get(name) != value:
                # Fingerprints mean nothing to the reader.
                detail = (
                    "" if name in ("data", "weights") else f" was {before.get(name)}, not {value}"
                )
                raise VcmError(
                    f"{folder}: holds a different study ({owner}{name}{detail or ' changed'}); "
                    "choose another --out"
                )
    procedures = {*old["procedures"], *new["procedures"]}
    return new | {
        "procedures": [name for name in PROCEDURES[new["settings"]["study"]] if name in procedures],
        "codecs": old["codecs"] | new["codecs"],
        "dry_run": False,
        "versions": old["versions"],
        "hardware": old["hardware"],
    }
