"""From a point of a study to a bundle."""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save

from vcm_lightning.codecs import Learned
from vcm_lightning.datasets.folders import is_clutter
from vcm_lightning.deploy.bundle import (
    LEARNED_CODEC,
    MANIFEST,
    ONNX,
    RECEIVER,
    REFERENCE,
    SAFETENSORS,
    SOURCE,
    TRANSFORMERS,
    Bundle,
    SenderSpec,
)
from vcm_lightning.deploy.requirements import REQUIREMENTS, requirements
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule, Size
from vcm_lightning.models.adapters import transformers
from vcm_lightning.models.base import Labeller, Model
from vcm_lightning.models.split import weights_digest
from vcm_lightning.models.tracing import export_receiver
from vcm_lightning.networks.onnx import OnnxNetwork, export_onnx
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.predictors.spec import PREDICTOR_NETWORK, is_transformers
from vcm_lightning.results.recommendation import Advisor, Choice
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.system.files import is_file, matching, remove_partial_files, write_bytes
from vcm_lightning.video.settings import VideoSettings


def export_bundle(
    advisor: Advisor, choice: Choice, folder: Path, onnx: bool | None, data: str | None
) -> str:
    """Writes the bundle, and returns the advice that goes with it."""
    present = [path for path in matching(folder, "*") if not is_clutter(path.name)]
    in_use = VcmError(f"{folder}: is not empty; choose a new folder for the bundle")
    ours = SAFETENSORS, REFERENCE, ONNX, TRANSFORMERS, LEARNED_CODEC, RECEIVER, *REQUIREMENTS
    if any(path.name not in ours for path in present):
        raise in_use
    present += matching(folder, f"{TRANSFORMERS}/[!.]*")
    present = list(filter(is_file, present))
    study, result, spec = advisor.study, choice.result, advisor.study.manifest.spec
    if onnx and (spec.network == PREDICTOR_NETWORK or result.is_split):
        raise VcmError("onnx: a predictor, or a detector that sends features, cannot be exported")
    advice, outcome = advisor.describe(choice), advisor.quoted(result)
    files: dict[str, bytes] = {}
    if spec.network != PREDICTOR_NETWORK:
        steps = Steps(study.folder, study.manifest, data)
        model = steps.model_of(result.run, result.point)
        files, spec = _files_of(model, bool(onnx)), model.spec
        if not spec.bridge and onnx is not False:
            files |= _receiver_of(model, study.manifest.data.sent_sizes[1], bool(onnx))
        if result.point.codec == Learned.name:
            files[LEARNED_CODEC] = steps.learned_codec(result.run)
        if spec.rebuildable and not spec.bridge:
            reference = steps.model_of(advisor.reference.run, PRISTINE)
            if weights_digest(reference.network) != weights_digest(model.network):
                files[REFERENCE] = _safetensors(reference)
    if is_transformers(spec.network):
        spec = replace(spec, network=f"./{TRANSFORMERS}")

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
        **({} if outcome.seconds is None else {"kbps": replace(outcome, bits=bits).kbps()}),
        "metrics": outcome.scores(),
        "metric": advisor.metric,
        "pristine": advisor.quoted(advisor.reference).scores(),
        "threshold": study.settings.options.get("threshold"),
    }
    rule = PixelRule(facts.grey, spec.white, spec.black)
    sizes = facts.sizes or ([smallest] if smallest == largest else None)
    own = study.manifest.codecs[point.codec].own if point.codec else None
    blank = dict.fromkeys(point.settings.keys() & (own.local_settings if own else ()))
    coding = point.codec or SOURCE, point.settings | blank, point.quality
    sender = SenderSpec(
        *coding, rule, facts.resize_crop, sizes, point.scale, point.grey,
        video=(point.video or VideoSettings()) if facts.video else None,
        frame_rates=facts.video.rates if facts.video else [],
        is_own_codec=bool(own),
    )  # fmt: skip
    bundle = Bundle(sender, spec, measured)
    files |= requirements(bundle, RECEIVER in files)
    if any(path.read_bytes() != files.get(path.relative_to(folder).as_posix()) for path in present):
        raise in_use  # Else they are from this same export, which was interrupted.
    remove_partial_files(folder)
    for name, content in files.items():
        write_bytes(folder / name, content)
    bundle.write(folder)  # Last: with it, a folder is whole.
    return f"{advice}\n{folder / MANIFEST}"


def _files_of(model: Model, onnx: bool) -> dict[str, bytes]:
    """The weights, in the form in which the user gave them."""
    if isinstance(model.network, OnnxNetwork):
        return {ONNX: model.network.path.read_bytes()}
    if is_transformers(model.spec.network):
        return {f"{TRANSFORMERS}/{name}": file for name, file in transformers.saved(model).items()}
    files = {SAFETENSORS: _safetensors(model)}
    is_plain = isinstance(model, Labeller) and not model.spec.is_outside
    if (onnx and is_plain) or not model.spec.rebuildable:
        files[ONNX] = export_onnx(model.network, model.spec)
    return files


def _receiver_of(model: Model, size: Size, required: bool) -> dict[str, bytes]:
    try:
        return {RECEIVER: export_receiver(model, size)}
    except VcmError as error:
        if required:
            raise VcmError(f"onnx: {error}") from error
        print(f"The receiver will need torch: {error}", file=sys.stderr)
        return {}


def _safetensors(model: Model) -> bytes:
    """Of copies, since the format has no way to tie weights."""
    state = model.network.state_dict()
    return save({name: state[name].clone(memory_format=torch.contiguous_format) for name in state})
