"""Which commands may share a study's folder, so that other settings never mix in."""

from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from vcm_lightning.datasets.folders import is_clutter
from vcm_lightning.errors import VcmError
from vcm_lightning.results.manifest import MANIFEST, Manifest, Settings
from vcm_lightning.system.files import exists, is_file, matching


def existing_manifest(folder: Path) -> Manifest | None:
    """None for a folder that is free to use, as it is after a dry run that nobody followed."""
    if is_file(folder / MANIFEST):
        manifest = Manifest.read(folder)
        begun = any(path.suffix != ".yaml" for path in matching(folder, "runs/*/*/*"))
        return manifest if begun or not manifest.dry_run else None
    if exists(folder) and any(not is_clutter(path.name) for path in folder.iterdir()):
        raise VcmError(f"{folder}: is not empty and holds no study; choose another --out")
    return None


def extended(folder: Path, old: Manifest | None, new: Manifest, order: tuple[str, ...]) -> Manifest:
    """The folder's manifest after this command, which may add codecs, and procedures in `order`."""
    if old is None:
        return new
    before, now = (_flat(m.settings) for m in (old, new))
    for codec in old.codecs.keys() & new.codecs.keys():
        for facts, manifest in ((before, old), (now, new)):
            facts |= {f"{codec} {name}": v for name, v in asdict(manifest.codecs[codec]).items()}
    for name in now:
        if before.get(name) != now[name]:
            opaque = name in ("data", "weights")  # Fingerprints mean nothing to the reader.
            change = "changed" if opaque else f"was {before.get(name)}, not {now[name]}"
            raise VcmError(
                f"{folder}: holds a different study ({name} {change}); choose another --out"
            )
    procedures = [name for name in order if name in (*old.procedures, *new.procedures)]
    kept = {"versions": old.versions, "hardware": old.hardware, "dry_run": False}
    return replace(new, procedures=procedures, codecs=old.codecs | new.codecs, **kept)


def _flat(settings: Settings) -> dict[str, Any]:
    """In the order in which a change best explains the others."""
    fields = asdict(settings)
    first = {name: fields.pop(name) for name in ("study", "task", "network")}
    return first | fields.pop("options") | fields
