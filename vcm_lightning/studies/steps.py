"""Each step of a study is an ordinary `vcm fit`, `validate` or `test` on a config file."""

import gc
import subprocess
import sys
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import yaml

from vcm_lightning.card import Card
from vcm_lightning.codecs import ALL_CODECS
from vcm_lightning.codecs.ladder import Ladder
from vcm_lightning.files import write_bytes
from vcm_lightning.networks.models import Model
from vcm_lightning.networks.origin import Origin, with_bridge
from vcm_lightning.networks.weights import read_weights
from vcm_lightning.paths import exists
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.results.records import coding_of
from vcm_lightning.results.runs import Run
from vcm_lightning.stopping import as_parent
from vcm_lightning.studies.defaults import TASKS
from vcm_lightning.studies.manifest import Manifest
from vcm_lightning.training.checkpoints import drop_training_state
from vcm_lightning.training.cli import VcmCli, run_lightning
from vcm_lightning.training.ranks import failure

Config = dict[str, Any]

PLACEMENT = "accelerator", "devices", "num_nodes", "strategy", "enable_progress_bar"
"""Trainer options that may differ between the commands that fill one folder."""


def merged(*configs: Config) -> Config:
    """Later ones win, key by key, except that callbacks add up."""
    result: Config = {}
    for config in configs:
        for key, value in config.items():
            if isinstance(value, dict):
                known = result.get(key)
                value = merged(known if isinstance(known, dict) else {}, value)
            elif key == "callbacks":
                value = [*(result.get(key) or []), *(value or [])]
            result[key] = value
    return result


def arguments(model: Config | None = None, data: Config | None = None, **trainer: Any) -> Config:
    return {
        "model": {"init_args": model or {}},
        "data": {"init_args": data or {}},
        "trainer": trainer,
    }


def pinned(manifest: Manifest) -> Config:
    """What the defaults came to when the study began. It keeps that, whatever they are today."""
    settings, facts = manifest["settings"], manifest["data"]
    data = {"split": settings["split"], "white": facts["white"], "black": facts.get("black", 0)}
    if reader := manifest["config"]["data"]["init_args"].get("reader"):
        data["reader"] = reader
    usual = TASKS["classification"].reader
    is_usual = (
        settings["task"] == "classification" and (reader or {}).get("class_path", usual) == usual
    )
    if is_usual and manifest["format_version"] < 3:
        data = merged(
            data, {"reader": {"class_path": usual, "init_args": {"class_folder": "outer"}}}
        )
    names = () if manifest["start"] else ("input_size", "mean", "std")
    return arguments({name: manifest["card"][name] for name in names}, data)


@dataclass(frozen=True)
class Steps:
    """`root` is where the data is now, if it has moved since the manifest was written."""

    folder: Path
    manifest: Manifest
    root: str | None = None
    devices: int = 1

    def fit(self, run: Run, start: str | None, procedure: Config) -> list[str]:
        """Writes the step's config and gives its arguments, as `evaluate` does."""
        last = self._last(run)
        resume = {"ckpt_path": str(last)} if exists(last) else {}
        return self._write("fit", run.folder, merged(self._config(run, start), procedure, resume))

    def evaluate(self, run: Run, split: str) -> list[str]:
        command = "validate" if split == "val" else "test"
        return self._write(command, run.folder, self._config(run, run.weights))

    def run(self, args: list[str]) -> None:
        """On this machine alone: other machines take part only through a scheduler."""
        args = [*args, "--trainer.num_nodes=1"]
        if self.devices == 1:
            run_lightning(args, StringIO())
            gc.collect()  # A trainer is full of cycles, and holds weights and workers until then.
            return
        # DDP starts its other ranks by running the same command line again.
        launch = [sys.executable, "-m", "vcm_lightning", *args]
        with as_parent():
            code = subprocess.run(launch, stdout=subprocess.DEVNULL, check=False).returncode
        if code:
            raise failure(f"{args[2]}: vcm {args[0]}", code)

    def slim(self, run: Run) -> None:
        drop_training_state(self._last(run))

    def test_in_float32(self, run: Run, quality: int, folder: str) -> None:
        config = self._config(run, run.weights)
        config["trainer"] = {"precision": "32-true", "devices": 1, "enable_progress_bar": False}
        self.run(self._write("test", folder, merged(config, arguments(data=_tested([quality])))))

    def model_of(self, run: Run, quality: int) -> Model:
        """The weights that served this quality."""
        weights = read_weights(self.folder / run.weights) if run.weights else None
        given = run.model.get("init_args", {})
        card = with_bridge(
            Card.from_json(self.manifest["card"]), given.get("bridge"), given.get("channels")
        )
        module = None if card.rebuildable else self.on_cpu(run).model.options.module
        origin = Origin(card, True, pretrained=weights is None, weights=weights, module=module)
        return origin.specialists().get(quality, origin).build()

    def on_cpu(self, run: Run) -> VcmCli:
        """The run's task and datamodule, with nothing run."""
        config = self._config(run, run.weights) | {"trainer": {"accelerator": "cpu"}}
        return run_lightning(config, sys.stderr)

    def _config(self, run: Run, weights: str | None) -> Config:
        codec, settings = ALL_CODECS[run.codec], coding_of(self.manifest, run)["settings"]
        if run.rungs:
            codec, settings = Ladder, {"rungs": run.rungs}
        named = {"class_path": f"{codec.__module__}.{codec.__name__}", "init_args": settings}
        data = {"codec": named if settings else run.codec} | _tested(run.qualities)
        if self.root is not None:
            data["root"] = str(Path(self.root).absolute())
        model = {"weights": str(self.folder.absolute() / weights) if weights else None}
        quiet = arguments(enable_progress_bar=sys.stderr.isatty())
        own = {"model": run.model, "seed_everything": run.seed}
        return merged(
            quiet, pinned(self.manifest), self.manifest["config"], arguments(model, data), own
        )

    def _write(self, command: str, name: str, config: Config) -> list[str]:
        folder = self.folder.absolute() / name
        # Under the fit's own tags, a later validation would send its curves back to step 0.
        prefix = "final" * (command == "validate")
        logger = {
            "class_path": "lightning.pytorch.loggers.TensorBoardLogger",
            "init_args": {"save_dir": str(folder), "name": "", "version": "", "prefix": prefix},
        }
        path = folder / f"{command}.yaml"
        config = merged(config, arguments(default_root_dir=str(folder), logger=logger))
        write_bytes(path, yaml.safe_dump(config).encode())
        return [command, "--config", str(path)]

    def _last(self, run: Run) -> Path:
        return self.folder.absolute() / run.folder / "checkpoints" / "last.ckpt"


def _tested(qualities: list[int]) -> Config:
    coded = [quality for quality in qualities if quality != PRISTINE]
    return {"qualities": coded, "test_pristine": PRISTINE in qualities}
