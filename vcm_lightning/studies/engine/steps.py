"""Each step of a study is an ordinary `vcm fit`, `validate` or `test` on a config file."""

import gc
import json
import subprocess
import sys
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import yaml
from msgspec import to_builtins
from msgspec.structs import replace

from vcm_lightning.codecs import codec_class
from vcm_lightning.errors import VcmError
from vcm_lightning.models.base import Model
from vcm_lightning.models.initial import InitialModel, with_bridge
from vcm_lightning.networks.weights.reader import read_weights
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.predictors.spec import CUSTOM_NETWORK
from vcm_lightning.results.manifest import Manifest
from vcm_lightning.results.runs import Run
from vcm_lightning.studies.engine.config import Config, arguments, merged
from vcm_lightning.system.files import exists, write_bytes
from vcm_lightning.system.stopping import as_parent
from vcm_lightning.training.checkpoints import drop_training_state
from vcm_lightning.training.cli import VcmCli, run_lightning
from vcm_lightning.training.ranks import failure

_TEACHER = "vcm_lightning.callbacks.TeacherKL"


def pinned(manifest: Manifest) -> Config:
    """What the defaults came to when the study began. It keeps that, whatever they are today."""
    data = {"split": manifest.settings.split, "white": manifest.data.white}
    data |= {
        "black": manifest.data.black,
        "reference": manifest.settings.reference,
        "resize_crop": to_builtins(manifest.data.resize_crop),
        "reader": manifest.config["data"]["init_args"].get("reader"),
    }
    names = () if manifest.start or manifest.spec.is_outside else ("input_size", "mean", "std")
    return arguments({name: to_builtins(getattr(manifest.spec, name)) for name in names}, data)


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
        settings = self.manifest.settings
        named = (callback["class_path"] for callback in procedure["trainer"].get("callbacks", ()))
        # A detector learns from the teacher's boxes, with its own loss.
        if (
            settings.reference == "pristine"
            and settings.task != "detection"
            and _TEACHER not in named
        ):
            teacher = {"class_path": _TEACHER, "init_args": {"alpha": 1.0}}
            procedure = merged(procedure, arguments(callbacks=[teacher]))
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

    def test_in_float32(self, run: Run, point: OperatingPoint, folder: str) -> None:
        config = self._config(replace(run, points=[point]), run.weights)
        config["trainer"] = {"precision": "32-true", "devices": 1, "enable_progress_bar": False}
        self.run(self._write("test", folder, config))

    def model_of(self, run: Run, point: OperatingPoint) -> Model:
        """The weights that served this point."""
        weights = read_weights(self.folder / run.weights) if run.weights else None
        given = run.model.get("init_args", {})
        spec = with_bridge(self.manifest.spec, given.get("bridge"), given.get("channels"))
        module = None if spec.network != CUSTOM_NETWORK else self.on_cpu(run).model.options.module
        initial = InitialModel(
            spec, True, pretrained=weights is None, weights=weights, module=module
        )
        kept = initial.specialists()
        return (kept.get(point.id) or kept.get(point.quality, initial)).build()

    def learned_codec(self, run: Run) -> bytes:
        """The file of the codec that the run trained."""
        path = self.folder / str(run.weights)
        if (content := read_weights(path).learned_codec) is None:
            raise VcmError(f"{path}: holds no learned codec")
        return content

    def on_cpu(self, run: Run) -> VcmCli:
        """The run's task and datamodule, with nothing run."""
        config = self._config(run, run.weights) | {"trainer": {"accelerator": "cpu"}}
        return run_lightning(config, sys.stderr)

    def _config(self, run: Run, weights: str | None) -> Config:
        coded = [point for point in run.points if point.codec]
        data: Config = {"test_pristine": PRISTINE in run.points}
        if sources := [coding.own.source for coding in self.manifest.codecs.values() if coding.own]:
            data["own_codecs"] = sources
        if not self.manifest.data.video:
            data["codec"] = run.codec
            if settings := self.manifest.coding(run.codec, run.procedure).settings:
                codec, own_codec = codec_class(run.codec), self.manifest.codecs[run.codec].own
                path = own_codec.source if own_codec else f"{codec.__module__}.{codec.__name__}"
                data["codec"] = {"class_path": path, "init_args": settings}
        if run.searched and coded:
            data["points"] = to_builtins(coded)
        else:
            data["qualities"] = [point.quality for point in coded]
        if run.sample:
            data["sample"] = run.sample
        if self.root is not None:
            data["root"] = str(Path(self.root).absolute())
        model = {"weights": str(self.folder.absolute() / weights) if weights else None}
        if self.manifest.settings.reference == "pristine" and weights != self.manifest.start:
            model["teacher"] = str(self.folder.absolute() / str(self.manifest.start))
        if self.manifest.data.video:
            model["kept_answers"] = str(self.folder.absolute() / "runs" / "reference")
        quiet = arguments(enable_progress_bar=sys.stderr.isatty())
        own = {"model": run.model, "seed_everything": run.seed}
        return merged(
            quiet, pinned(self.manifest), self.manifest.config, arguments(model, data), own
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
        write_bytes(path, yaml.safe_dump(json.loads(json.dumps(config))).encode())
        return [command, "--config", str(path)]

    def _last(self, run: Run) -> Path:
        return self.folder.absolute() / run.folder / "checkpoints" / "last.ckpt"
