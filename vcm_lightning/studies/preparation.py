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
from vcm_lightning.codecs import CODECS, Codec, create_codec
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.files import (
    digest,
    file_digest,
    replacing,
    require_utf8_name,
    write_bytes,
    write_csv,
    write_json,
)
from vcm_lightning.hardware import cores_each
from vcm_lightning.networks.onnx import OnnxNetwork, self_contained
from vcm_lightning.networks.origin import Origin
from vcm_lightning.networks.weights import NETWORK_PREFIX, stamp
from vcm_lightning.paths import exists, matching
from vcm_lightning.qualities import tested_qualities
from vcm_lightning.results.records import (
    IMAGE_FACTS,
    MANIFEST,
    MANIFEST_VERSION,
    SHRINK,
    scoring_of,
)
from vcm_lightning.studies import defaults
from vcm_lightning.studies.manifest import Manifest, existing_manifest, extended
from vcm_lightning.studies.options import ANCHORS, UNTRAINED, StudyOptions, several
from vcm_lightning.studies.steps import PLACEMENT, Config, arguments, merged, pinned
from vcm_lightning.training.cli import VcmCli, run_lightning
from vcm_lightning.training.facts import data_facts

_LIBRARIES = "torch", "torchvision", "lightning", "timm", "torchmetrics", "pillow", "numpy", "scipy"
# Options that every run in a folder has to share, beside the data and the weights.
_SHARED = (
    *("study", "task", "send_size", "group_by", "grey", "epochs", "pristine_learning_rate"),
    *("max_epochs", "batch_size", "reader", "model", "budgets", "metric"),
)


@dataclass(frozen=True)
class Study:
    options: StudyOptions
    folder: Path
    manifest: Manifest
    catalogue: Catalogue
    origin: Origin
    devices: int
    start_file: bytes | None
    """The user's weights, to be kept in the folder so that it stands alone."""

    def write(self) -> None:
        """Call with the folder locked: another command may have extended it meanwhile."""
        old = existing_manifest(self.folder)
        if old is None:  # An earlier dry run's commands must not run under this manifest.
            for config in matching(self.folder, "runs/*/*/*.yaml"):
                config.unlink()
        self.manifest.update(extended(self.folder, old, self.manifest))
        write_json(self.folder / MANIFEST, self.manifest)
        if self.start_file and not (old and exists(self.folder / self.manifest["start"])):
            write_bytes(self.folder / self.manifest["start"], self.start_file)
        data = self.catalogue
        with replacing(self.folder / IMAGE_FACTS) as file:
            arrays = {name: getattr(data, name) for name in ("groups", "file_bytes", "choosing")}
            np.savez_compressed(file, names=data.names, leaked=data.leaks(), **arrays)
        # The leading ./ keeps a spreadsheet from taking a name for a formula.
        splits = [
            {"file": f"./{data.names[index]}", "split": split}
            for split, images in data.splits.items()
            for index in images
        ]
        write_csv(self.folder / "splits.csv", splits, quoted=True)


def prepare(options: StudyOptions) -> Study:
    folder, root = Path(options.out).absolute(), Path(options.data).absolute()
    for path in (folder, root):
        require_utf8_name(path)
    old = existing_manifest(folder)
    if folder.resolve().is_relative_to(root.resolve()):
        raise VcmError(f"{options.out}: is inside the data's folder; choose another --out")
    if old is not None:
        options.trainer.setdefault("precision", old["settings"]["precision"])
    if options.study == "features":  # As it tests in any case, so that the record is true.
        options.trainer.setdefault("precision", "32-true")
    codecs = {name: _codec_facts(name, options) for name in several(options.codec)}
    if "msfc" in options.wanted_procedures():
        codecs[defaults.MSFC_CODEC] = _coding(codec := create_codec(defaults.MSFC_CODEC))
        codecs[defaults.MSFC_CODEC]["qualities"] = codec.scale.tested
    scoring_of(vars(options))
    config = merged(pinned(old) if old else {}, _base_config(options, root))
    cli = run_lightning(merged(config, arguments({"weights": options.weights})), sys.stderr)
    if options.study in ("steel", "features"):  # As their papers.
        cli.datamodule.split = cli.datamodule.split or "random"
    catalogue = cli.datamodule.catalogue
    origin = cli.model.options.resolve(catalogue)
    trains = not set(options.wanted_procedures()) <= set(UNTRAINED) or not origin.trained
    for split in ("train", "val", "test") if trains else ("test",):
        catalogue.require(split)
    start, start_file, weights = _start(origin, trains)
    config["trainer"]["precision"] = cli.trainer.precision
    config["data"]["init_args"]["fingerprint"] = catalogue.fingerprint
    config["data"]["init_args"]["split"] = catalogue.split_rule
    card = origin.card.to_json()
    settings = {name: getattr(options, name) for name in _SHARED} | {
        "datamodule": {k: v for k, v in options.datamodule.items() if k != "workers"},
        "trainer": {k: v for k, v in options.trainer.items() if k not in (*PLACEMENT, "precision")},
        "precision": cli.trainer.precision,
        "network": card["network"],
        "split": catalogue.split_rule,
        "data": catalogue.fingerprint,
        "weights": weights,
        **{name: card[name] for name in ("input_size", "mean", "std")},
        "classes": digest(card["classes"]),
    }
    if options.study == SHRINK:  # The search runs once, so it cannot take in another later.
        settings["codec"] = list(codecs)
    manifest = {
        "format_version": MANIFEST_VERSION,
        "settings": settings,
        "codecs": codecs,
        "procedures": options.wanted_procedures(),
        "anchor": ANCHORS[options.study],
        "max_drop": options.max_drop,
        "dry_run": options.dry_run,
        "start": start,
        "card": card,
        "data": data_facts(catalogue),
        "config": config,
        "versions": {"vcm-lightning": __version__} | {name: version(name) for name in _LIBRARIES},
        "hardware": _hardware(cli),
    }
    manifest = extended(folder, old, json.loads(json.dumps(manifest)))
    return Study(options, folder, manifest, catalogue, origin, cli.trainer.num_devices, start_file)


def _base_config(options: StudyOptions, root: Path) -> Config:
    """What every `vcm fit` and `vcm test` of the study starts from."""
    task = defaults.TASKS[str(options.task)]
    model = _given(options, "network", "classes", "input_size", "mean", "std") | options.model
    data = (
        _given(options, "batch_size", "send_size", "group_by", "grey", "split") | options.datamodule
    )
    if options.study == "steel":
        data.setdefault("batch_size", defaults.STEEL_BATCH_SIZE)
        if options.task == "classification" and options.weights is None:
            model.setdefault("network", defaults.STEEL_NETWORK)
    if reader := dict(options.reader):
        data["reader"] = {"class_path": reader.pop("class_path", task.reader), "init_args": reader}
    return {
        "model": {"class_path": task.model, "init_args": model},
        "data": {"class_path": task.data, "init_args": data | {"root": str(root)}},
        "trainer": dict(options.trainer),
    }


def _given(options: StudyOptions, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _codec_facts(name: str, options: StudyOptions) -> dict[str, Any]:
    features = options.study == "features"
    offered = [key for key, kind in CODECS.items() if kind.takes_frames or not features]
    if name not in offered:
        raise VcmError(f"codec: {name!r} is not one of {', '.join(offered)}")
    try:
        codec = CODECS[name](**options.codec_settings.get(name, {}))
    except TypeError as error:
        raise VcmError(f"codec_settings: {first_line(error)}") from error
    chosen = (
        options.qualities.get(name) if isinstance(options.qualities, dict) else options.qualities
    )
    if chosen is None and (options.study, name) == ("steel", "jpeg"):
        chosen = defaults.STEEL_QUALITIES
    if chosen is None and features:
        chosen = defaults.FEATURE_QPS
    facts = {"qualities": tested_qualities(several(chosen) or None, codec)} | _coding(codec)
    if features and name not in options.codec_settings:
        quick = CODECS[name](preset=defaults.FEATURE_ANCHOR_PRESET)  # type: ignore[call-arg]
        facts["exceptions"] = {"feature_anchor": _coding(quick)}
    return facts


def _coding(codec: Codec) -> dict[str, Any]:
    return {"settings": codec.settings(), "encoder": codec.describe()}


def _start(origin: Origin, trains: bool) -> tuple[str | None, bytes | None, str | None]:
    """The name and content of the study's copy of the user's weights, and their fingerprint."""
    if origin.weights is None:
        return None, None, None
    network = origin.build().network
    if isinstance(network, OnnxNetwork):
        if trains:
            raise VcmError(f"{network.path}: an ONNX file cannot be trained; use vcm study sweep")
        content = self_contained(network.path)
        return "start.onnx", content, digest(content)
    file = BytesIO()
    state = network.state_dict(prefix=NETWORK_PREFIX)
    torch.save({"state_dict": state, "vcm": stamp(origin.card)}, file)
    return "start.ckpt", file.getvalue(), file_digest(origin.weights.path)


def _hardware(cli: VcmCli) -> str:
    cores = f"{cores_each()} {platform.machine()} cores"
    if cli.trainer.strategy.root_device.type != "cuda":
        return cores
    return f"{cli.trainer.num_devices} × {torch.cuda.get_device_name()}, {cores}"
