"""From a study's options to its manifest. All bad input shows here, before anything is written."""

import json
import platform
import sys
from dataclasses import dataclass
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vcm_lightning import __version__
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.facts import DataFacts
from vcm_lightning.datasets.video.footage import Footage
from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.scores import scoring_of
from vcm_lightning.models.initial import InitialModel
from vcm_lightning.models.options import ModelOptions, full_name
from vcm_lightning.models.split import weights_digest
from vcm_lightning.networks.onnx import OnnxNetwork, self_contained
from vcm_lightning.networks.weights.reader import NETWORK_PREFIX, stamp
from vcm_lightning.results.folder import IMAGE_FACTS
from vcm_lightning.results.manifest import MANIFEST, MANIFEST_VERSION, Manifest, Settings
from vcm_lightning.studies.engine import defaults
from vcm_lightning.studies.engine.config import Config, arguments, merged
from vcm_lightning.studies.engine.options import StudyOptions
from vcm_lightning.studies.engine.resuming import existing_manifest, extended
from vcm_lightning.studies.engine.steps import pinned
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.system.files import (
    digest,
    exists,
    file_digest,
    matching,
    replacing,
    require_utf8_name,
    write_bytes,
    write_csv,
    write_record,
)
from vcm_lightning.system.hardware import cores_each
from vcm_lightning.training.cli import VcmCli, run_lightning

PLACEMENT = "accelerator", "devices", "num_nodes", "strategy", "enable_progress_bar"
"""Trainer options that may differ between the commands that fill one folder."""
_LIBRARIES = "torch", "torchvision", "lightning", "timm", "torchmetrics", "pillow", "numpy", "scipy"
# Options that every run in a folder has to share, beside the data and the weights.
_SHARED = "send_size group_by grey epochs pristine_learning_rate batch_size reader model"
_SHARED += " predictor threshold"


@dataclass
class Setup:
    """`start_file` is the user's weights, to be kept in the folder so that it stands alone."""

    options: StudyOptions
    folder: Path
    manifest: Manifest
    catalogue: Catalogue
    initial: InitialModel
    devices: int
    start_file: bytes | None

    def write(self, procedures: tuple[str, ...]) -> None:
        """Call with the folder locked: another command may have extended it meanwhile."""
        old = existing_manifest(self.folder)
        if old is None:  # An earlier dry run's commands must not run under this manifest.
            for config in matching(self.folder, "runs/*/*/*.yaml"):
                config.unlink()
        manifest = extended(self.folder, old, self.manifest, procedures)
        write_record(self.folder / MANIFEST, manifest, MANIFEST_VERSION)
        if self.start_file and not (old and exists(self.folder / str(manifest.start))):
            write_bytes(self.folder / str(manifest.start), self.start_file)
        data = self.catalogue
        with replacing(self.folder / IMAGE_FACTS) as file:
            arrays = {name: getattr(data, name) for name in ("groups", "file_bytes", "choosing")}
            arrays |= {"timeline": data.timeline} if isinstance(data, Footage) else {}
            np.savez_compressed(file, names=data.names, leaked=data.leaks(), **arrays)
        # The leading ./ keeps a spreadsheet from taking a name for a formula.
        splits = [
            {"file": f"./{data.names[index]}", "split": split}
            for split, images in data.splits.items()
            for index in images
        ]
        write_csv(self.folder / "splits.csv", splits, quoted=True)


def identify_model(options: StudyOptions) -> None:
    """Fills in the task if the model states it, and the whole path of a model's folder."""
    options.network = options.network and full_name(options.network)
    if options.task is None:
        weights = Path(options.weights) if options.weights else None
        model = ModelOptions(
            "classification", options.network, weights, predictor=options.predictor
        )
        options.task = model.stated.get("task")


def prepare(study: Study) -> Setup:
    options = study.options
    folder, root = Path(options.out).absolute(), Path(options.data).absolute()
    for path in (folder, root):
        require_utf8_name(path)
    old = existing_manifest(folder)
    if folder.resolve().is_relative_to(root.resolve()):
        raise VcmError(f"{options.out}: is inside the data's folder; choose another --out")
    study.codings()  # A bad codec is refused before the data is read.
    kept = merged(pinned(old), arguments(precision=old.settings.precision)) if old else {}
    config = merged(study.usual_config(), kept, _base_config(study, root), study.modules())
    cli = run_lightning(merged(config, arguments({"weights": options.weights})), sys.stderr)
    cli.datamodule.usual_split = study.split
    initial = cli.model.options.resolve(cli.datamodule.catalogue)
    study.meet(initial, cli.datamodule.catalogue)
    if study.holds_out_all:
        cli.datamodule.hold_out_all()
    catalogue, spec, precision = cli.datamodule.catalogue, initial.spec, str(cli.trainer.precision)
    reference, trains = catalogue.listing.reference, study.trains or not initial.trained
    if options.metric:
        scoring_of(study.task, reference).by(options.metric)
    if trains and not spec.trainable:
        raise VcmError(
            f"{options.weights or options.predictor}: cannot be trained; "
            "use vcm study sweep, or shrink with --frozen true"
        )
    # Rounding changes answers by itself, and such a model is deployed as it is.
    if not (trains or config["trainer"].get("precision")) and (
        catalogue.unlabelled or spec.is_outside
    ):
        precision = "32-true"
    for split in ("train", "val", "test") if trains else ("test",):
        catalogue.require(split)
    start, start_file, weights = _start(initial, catalogue.unlabelled and trains)
    found: Config = {"fingerprint": catalogue.fingerprint, "split": catalogue.split_rule}
    found["trains"] = cli.datamodule.trains
    usual = (
        old.config["data"]["init_args"].get("augmentation") if old else defaults.augmentation(spec)
    )
    if usual and "augmentation" not in options.datamodule:
        found["augmentation"] = usual
    shared = {name: getattr(options, name) for name in _SHARED.split()} | {
        "datamodule": {k: v for k, v in options.datamodule.items() if k != "workers"},
        "trainer": {k: v for k, v in options.trainer.items() if k not in (*PLACEMENT, "precision")},
        **{name: getattr(spec, name) for name in ("input_size", "mean", "std")},
        "classes": digest(list(spec.classes)),
        **study.fixed_options(),
    }
    settings = Settings(
        *(study.name, study.task, spec.network, precision, catalogue.split_rule),
        *(catalogue.fingerprint, weights, options.max_epochs, options.metric),
        options=json.loads(json.dumps(shared)),
        reference=reference,
    )
    manifest = Manifest(
        *(settings, study.codings(), study.wanted, study.anchor, DataFacts.of(catalogue), spec),
        *(options.max_drop, start, options.dry_run),
        config=merged(config, arguments(data=found, precision=precision)),
        versions={"vcm-lightning": __version__} | {name: version(name) for name in _LIBRARIES},
        hardware=_hardware(cli),
    )
    manifest = extended(folder, old, manifest, study.procedures)
    return Setup(options, folder, manifest, catalogue, initial, cli.trainer.num_devices, start_file)


def _base_config(study: Study, root: Path) -> Config:
    """What every `vcm fit` and `vcm test` of the study starts from."""
    options, task = study.options, defaults.TASKS[study.task]
    model = _given(options, "network", "classes", "input_size", "mean", "std")
    model |= _given(options, "predictor", "threshold") | options.model
    data = _given(options, "batch_size", "send_size", "group_by", "grey", "split", "reference")
    data |= {"reference": study.reference} if study.reference else {}
    data |= options.datamodule | {"root": str(root)}
    if options.reader:
        data["reader"] = defaults.reader_config(study.task, options.reader)
    return {
        "model": {"class_path": task.model, "init_args": model},
        "data": {"class_path": task.data, "init_args": data},
        "trainer": dict(options.trainer),
    }


def _given(options: StudyOptions, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _start(initial: InitialModel, teaches: bool) -> tuple[str | None, bytes | None, str | None]:
    """The name and content of the study's copy of the user's weights, and their fingerprint."""
    spec, weights = initial.spec, initial.weights
    if not (weights or teaches or (spec.is_outside and spec.trainable)):
        return None, None, None
    network = initial.build().network
    if isinstance(network, OnnxNetwork):
        content = self_contained(network.path)
        return "start.onnx", content, digest(content)
    file = BytesIO()
    state = network.state_dict(prefix=NETWORK_PREFIX)
    torch.save(
        {"state_dict": state, "vcm": stamp(spec) | {"split": weights and weights.split_rule}}, file
    )
    fingerprint = file_digest(weights.path) if weights else digest(weights_digest(network))
    return "start.ckpt", file.getvalue(), fingerprint


def _hardware(cli: VcmCli) -> str:
    cores = f"{cores_each()} {platform.machine()} cores"
    if cli.trainer.strategy.root_device.type != "cuda":
        return cores
    return f"{cli.trainer.num_devices} × {torch.cuda.get_device_name()}, {cores}"
