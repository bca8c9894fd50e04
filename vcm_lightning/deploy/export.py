"""From a point of a study to a bundle."""

from pathlib import Path

import torch
from safetensors.torch import save

from vcm_lightning.datasets.folders import is_clutter
from vcm_lightning.deploy.bundle import MANIFEST, ONNX, SAFETENSORS, SOURCE, Bundle, SenderSpec
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule
from vcm_lightning.networks.onnx import OnnxNetwork, export_onnx
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.results.recommendation import Advisor, Choice
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.system.files import matching, remove_partial_files, write_bytes


def export_bundle(
    advisor: Advisor, choice: Choice, folder: Path, onnx: bool, data: str | None
) -> str:
    """Writes the bundle, and returns the advice that goes with it."""
    present = [path for path in matching(folder, "*") if not is_clutter(path.name)]
    in_use = VcmError(f"{folder}: is not empty; choose a new folder for the bundle")
    if any(path.name not in (SAFETENSORS, ONNX) for path in present):
        raise in_use
    study, result = advisor.study, choice.result
    if onnx and study.settings.task == "detection":
        raise VcmError("onnx: a detector cannot be exported as ONNX")
    advice, outcome = advisor.describe(choice), advisor.quoted(result)
    model = Steps(study.folder, study.manifest, data).model_of(result.run, result.point)
    files = {}
    if isinstance(model.network, OnnxNetwork):
        files[ONNX] = model.network.path.read_bytes()
    else:
        state = {  # Copies, since the format has no way to tie weights.
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in model.network.state_dict().items()
        }
        files[SAFETENSORS] = save(state)
        if onnx or not model.spec.rebuildable:
            files[ONNX] = export_onnx(model.network, model.spec)
    if any(path.read_bytes() != files.get(path.name) for path in present):
        raise in_use  # Else they are from this same export, which was interrupted.
    remove_partial_files(folder)
    point, facts = result.point, study.manifest.data
    coded = point != PRISTINE
    bits = outcome.bits if coded else 8 * study.images["file_bytes"][outcome.images]
    smallest, largest = facts.sent_sizes
    measured = {
        "advice": advice,
        "procedure": result.procedure,
        "seed": result.run.seed,
        "point": point.id,
        "max_drop": choice.limit,
        "encoder": study.labels(result)["encoder"] if coded else None,
        "images": len(outcome.images),
        "bits": int(bits.sum()),
        "metrics": outcome.scores(),
    }
    rule = PixelRule(facts.grey, model.spec.white, model.spec.black)
    sizes = facts.sizes or ([smallest] if smallest == largest else None)
    coding = point.codec or SOURCE, point.settings, point.quality
    sender = SenderSpec(*coding, rule, facts.resize_crop, sizes, point.scale, point.grey)
    for name, content in files.items():
        write_bytes(folder / name, content)
    Bundle(sender, model.spec, measured).write(folder)  # Last: with it, a folder is whole.
    return f"{advice}\n{folder / MANIFEST}"
