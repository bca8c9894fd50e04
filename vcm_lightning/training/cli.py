"""`vcm fit|validate|test|predict`: LightningCLI, with safe and fast defaults."""

import errno
import json
import logging
import sys
import warnings
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, SaveConfigCallback
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import ClusterEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from vcm_lightning import upgrades
from vcm_lightning.callbacks import FitRecord, Pictures, SaveInLongEpochs
from vcm_lightning.callbacks.run import run_folder
from vcm_lightning.compat.lightning import PatchedCli, SrunTasks, without_slurm_detection
from vcm_lightning.compat.torch import make_float32_exact
from vcm_lightning.configs.command_line import prepared
from vcm_lightning.datamodules import ClassificationData, CodedDataModule
from vcm_lightning.datasets.facts import DataFacts
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.metrics.outcome_file import save_outcomes
from vcm_lightning.networks.weights.reader import read_weights
from vcm_lightning.system.files import csv_text, write_bytes
from vcm_lightning.system.stopping import as_parent, has_parent_command
from vcm_lightning.system.yaml_file import read_yaml
from vcm_lightning.tasks import Classification, Task
from vcm_lightning.training.checkpoints import SafeCheckpointIO, find_checkpoint
from vcm_lightning.training.machine import fastest_precision, uses_cuda
from vcm_lightning.training.predictions import PrintPredictions
from vcm_lightning.training.ranks import EndRanks

NOTHING_TO_COMPARE = (
    "there is nothing to compare: its images have no objects, or none that the model finds"
)
# Advice that does not apply to these loaders and folders, and deprecations inside the libraries.
_NOISE = (
    "LightningCLI's args parameter",
    ".*does not have many workers",
    ".*exists and is not empty",
    ".*is smaller than the logging interval",
    ".*persistent_workers=True",
    r"Using DistributedSampler with the dataloaders",
    ".*LeafSpec",
    r"Found \d+ module\(s\) in eval mode",
    ".*your dataloader is not resumable",
    ".*The dirpath has changed",
    "The `srun` command is available",
)


class SaveWholeConfig(SaveConfigCallback):
    """In a study it replaces the step's own config, of which half would still be valid YAML."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        path = run_folder(trainer) / self.config_filename
        if trainer.is_global_zero:
            write_bytes(path, self.parser.dump(self.config, skip_unset=False).encode())


class VcmCli(PatchedCli):
    """With no subcommand in `args`, it only builds the trainer, the task and the datamodule."""

    model: Task
    datamodule: CodedDataModule

    def __init__(self, args: list[str] | dict[str, Any], results: TextIO, local: bool) -> None:
        self.results, self.local = results, local
        command = self.command = args[0] if isinstance(args, list) else None
        parser = {"exit_on_error": False}
        super().__init__(
            Task,
            CodedDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            args=args,
            run=command is not None,
            seed_everything_default=0,
            parser_kwargs=parser | {"prog": "vcm"} | ({command: parser} if command else {}),
            save_config_callback=SaveWholeConfig,
            save_config_kwargs={"config_filename": f"{command}.yaml"},
            trainer_defaults={"num_sanity_val_steps": 0, "enable_model_summary": False},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one that runs: each parser takes a tenth of a second to build."""
        return {name: skip for name, skip in super().subcommands().items() if name == self.command}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for key, default in (("model", Classification), ("data", ClassificationData)):
            package = default.__module__.rpartition(".")[0]
            parser.set_defaults({key: {"class_path": f"{package}.{default.__name__}"}})

    def before_instantiate_classes(self) -> None:
        config = self.config.get(str(self.subcommand), self.config)
        trainer = config.trainer
        trainer.precision = trainer.precision or fastest_precision(trainer.accelerator)
        trainer.sync_batchnorm &= uses_cuda(trainer.accelerator)
        make_float32_exact()
        if config.get("ckpt_path"):
            root = Path(trainer.default_root_dir or ".")
            config.ckpt_path = str(find_checkpoint(str(config.ckpt_path), root))
            if self.subcommand != "fit":
                config.model.init_args.weights, config.ckpt_path = Path(config.ckpt_path), None
        if self.subcommand == "predict":
            config.return_predictions = False

    def create_trainer(self, config: dict[str, Any], callbacks: list[Callback]) -> Trainer:
        chosen, plugins = (_as_list(config[key]) for key in ("callbacks", "plugins"))
        ours = [FitRecord(), Pictures(), PrintPredictions(self.results)]
        if config["enable_checkpointing"] is not False and not any(
            isinstance(callback, Checkpoint) for callback in chosen
        ):
            ours.append(
                ModelCheckpoint(
                    filename="last", enable_version_counter=False, save_on_train_epoch_end=True
                )
            )
            ours.append(SaveInLongEpochs())
        ours = [callback for callback in ours if type(callback) not in map(type, chosen)]
        if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
            plugins = [*plugins, SafeCheckpointIO()]
        has_cluster = any(isinstance(plugin, ClusterEnvironment) for plugin in plugins)
        uses_srun = SrunTasks.detect() and not (self.local or has_cluster)
        srun = SrunTasks(auto_requeue=False) if uses_srun else None
        config["plugins"] = [*plugins, srun] if srun else plugins
        try:
            trainer = super().create_trainer(config, [*callbacks, *ours, EndRanks()])
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise VcmError(f"trainer: {first_line(error)}") from error
        if srun:
            srun.validate_settings(trainer.num_devices, trainer.num_nodes)
        return trainer

    def after_instantiate_classes(self) -> None:
        if self.model.task != self.datamodule.task:
            raise VcmError(
                f"data: is for {self.datamodule.task}, but the model is for {self.model.task}"
            )
        resumed = self.config.get(str(self.subcommand), self.config).get("ckpt_path")
        data = self.datamodule
        if resumed and not data.fingerprint:  # It goes on with the data as it began.
            weights = read_weights(Path(resumed))
            data.split = data.split or weights.split_rule
            data.resize_crop = data.resize_crop or weights.stated.get("resize_crop")
        data.follow(self.model)

    def run_command(self, command: str) -> None:
        # Bad input shows here, once, before DDP starts the other ranks.
        self.datamodule.setup(command)
        self.model.build(self.datamodule.catalogue, command)
        if command != "fit" and not self.model.initial.trained:
            raise VcmError("ckpt_path: the network has not learnt these classes; name a checkpoint")
        told = self.datamodule.fingerprint or has_parent_command()  # By the study, or by rank 0.
        if command != "predict" and not told:
            print(*DataFacts.of(self.datamodule.catalogue).notes(), sep="\n", file=sys.stderr)
        if command == "validate" and not self.trainer.limit_val_batches:
            self.trainer.limit_val_batches = 1.0  # That setting is for the config's fit.
        if command in ("validate", "test"):
            self.config_init[command].verbose = False
        ranks = as_parent() if self.trainer.num_devices > 1 else nullcontext()
        try:
            with redirect_stdout(sys.stderr), ranks:
                super().run_command(command)
        except OSError as error:
            if error.errno == errno.ENOSPC:  # TensorBoard's names no file.
                error.filename = error.filename or self.trainer.default_root_dir
            raise

    def after_validate(self) -> None:
        self._hand_over("val")

    def after_test(self) -> None:
        self._hand_over("test")

    def _hand_over(self, split: str) -> None:
        folder = run_folder(self.trainer)
        if not self.trainer.is_global_zero:
            return
        if not self.model.outcomes:
            raise VcmError(f"trainer.limit_{split}_batches: leaves nothing to measure")
        save_outcomes(folder / f"{split}.npz", self.model.outcomes)
        rows = []
        for outcome in self.model.outcomes:
            codec = self.datamodule.encoder_of(outcome.point)
            method = {"encoder": codec.describe(), "precision": self.trainer.precision}
            rows += [{"split": split, "codec": codec.name} | row | method for row in outcome.rows()]
        if not self.model.outcomes[0].rows():
            raise VcmError(f"{self.datamodule.root}: {NOTHING_TO_COMPARE}")
        self.results.write(csv_text(rows))


def run_lightning(args: list[str] | dict[str, Any], results: TextIO, local: bool = True) -> VcmCli:
    """Results go to `results`; progress and logs go to standard error.

    Args:
        local: Whether other tasks that `srun` started are strangers, and not this run's ranks.
    """
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message)
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="lightning")
    # Where a dead rank makes the others hang, this one says why it kills them.
    logging.getLogger("lightning.fabric.strategies.launchers").setLevel(logging.INFO)
    if isinstance(args, list):
        args = prepared(args, partial(_checked_config, with_callbacks=[]))
    with without_slurm_detection():
        return VcmCli(args, results, local)


def _checked_config(path: Path, with_callbacks: list[Path]) -> str:
    """jsonargparse reads it without limits, but needs the path to find what it refers to."""
    if upgrades.config(content := read_yaml(path)):
        return json.dumps(content)
    trainer = content.get("trainer") if isinstance(content, dict) else None
    if isinstance(trainer, dict) and trainer.get("callbacks"):
        if with_callbacks:
            raise VcmError(
                f"{path}: its callbacks would replace those of {with_callbacks[0]}; "
                "write `callbacks+:` to add to them"
            )
        with_callbacks.append(path)
    return str(path)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
