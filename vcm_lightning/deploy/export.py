"""From a point of a study to a bundle."""

from pathlib import Path

import torch
from safetensors.torch import save

from vcm_lightning.datasets.folders import is_clutter
from vcm_lightning.deploy.bundle import MANIFEST, ONNX, SAFETENSORS, Bundle
from vcm_lightning.errors import VcmError
from vcm_lightning.files import remove_partial_files, write_bytes
from vcm_lightning.framing import Framing
from vcm_lightning.images import PixelRule
from vcm_lightning.networks.onnx import OnnxNetwork, export_onnx
from vcm_lightning.paths import matching
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.results.recommendation import Advisor, Choice
from vcm_lightning.studies.steps import Steps


def export_bundle(
    advisor: Advisor, choice: Choice, folder: Path, onnx: bool, data: str | None
) -> str:
    """Writes the bundle, and returns the advice that goes with it."""
    present = [path for path in matching(folder, "*") if not is_clutter(path.name)]
    in_use = VcmError(f"{folder}: is not empty; choose a new folder for the bundle")
    if any(path.name not in (SAFETENSORS, ONNX) for path in present):
        raise in_use
    records, point = advisor.records, choice.point
    if onnx and records.manifest["settings"]["task"] == "detection":
        raise VcmError("onnx: a detector cannot be exported as ONNX")
    advice, outcome = advisor.describe(choice), advisor.quoted(point)
    model = Steps(records.folder, records.manifest, data).model_of(point.record.run, point.quality)
    files = {}
    if isinstance(model.network, OnnxNetwork):
        files[ONNX] = model.network.path.read_bytes()
    else:
        state = {  # Copies, since the format has no way to tie weights.
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in model.network.state_dict().items()
        }
        files[SAFETENSORS] = save(state)
        if onnx or not model.card.rebuildable:
            files[ONNX] = export_onnx(model.network, model.card)
    if any(path.read_bytes() != files.get(path.name) for path in present):
        raise in_use  # Else they are from this same export, which was interrupted.
    remove_partial_files(folder)
    run, facts = point.record.run, records.manifest["data"]
    coded = point.quality != PRISTINE
    bits = outcome.bits if coded else 8 * records.images["file_bytes"][outcome.images]
    smallest, largest = facts["sent_sizes"]
    measured = {
        "advice": advice,
        "procedure": point.procedure,
        "seed": run.seed,
        "max_drop": choice.limit,
        "encoder": records.labels(point)["encoder"] if coded else None,
        "images": len(outcome.images),
        "bits": int(bits.sum()),
        "metrics": outcome.scores(),
    }
    bundle = Bundle(
        records.sender(point) if coded else None,
        PixelRule(facts["grey"], model.card.white, model.card.black),
        Framing(**facts["framing"]),
        model.card,
        facts.get("sizes", [smallest] if smallest == largest else None),
        measured,
    )
    for name, content in files.items():
        write_bytes(folder / name, content)
    bundle.write(folder)  # Last, so that a folder with a manifest is whole.
    return f"{advice}\n{folder / MANIFEST}"
