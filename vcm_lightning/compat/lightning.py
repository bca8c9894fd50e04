"""Where Lightning gives wrong results, or has no public hook.

If one of these goes stale, mypy or the test of its behaviour fails.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

from lightning import Callback, Trainer
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.plugins import TorchSyncBatchNorm
from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from timm.layers import convert_sync_batchnorm
from torch import nn

from vcm_lightning.errors import VcmError
from vcm_lightning.system.stopping import has_parent_command, stop


class PatchedCli(LightningCLI):
    """A subclass extends `create_trainer` and `run_command`."""

    def create_trainer(self, config: dict[str, Any], callbacks: list[Callback]) -> Trainer:
        trainer = super()._instantiate_trainer(config, callbacks)
        # Lightning's handler broadcasts in the middle of whatever a rank is doing, and DDP hangs.
        trainer._signal_connector._sigterm_notifier_fn = stop  # type: ignore[method-assign, assignment]
        # With `max_steps`, a resumed fit would count an empty epoch, and so skip a schedule's step.
        trainer.fit_loop._iteration_based_training = lambda: False  # type: ignore[method-assign]
        return trainer

    def run_command(self, command: str) -> None:
        super()._run_subcommand(command)

    @override
    def _instantiate_trainer(self, config: dict[str, Any], callbacks: list[Callback]) -> Trainer:
        return self.create_trainer(config, callbacks)

    @override
    def _run_subcommand(self, subcommand: str) -> None:
        self.run_command(subcommand)

    @override
    def _parse_ckpt_path(self) -> None:
        """Lightning's would let a checkpoint override the options, and name code to import."""


def position_in_fit(trainer: Any) -> tuple[int, int]:
    """The epoch that a loader is starting, and how many of its batches an earlier process did.

    `current_epoch` can be one behind while a resumed fit builds its loader.
    """
    loop = trainer.fit_loop
    epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    midway = epochs.started > epochs.processed and not batches.is_last_batch
    return epochs.processed, batches.current.processed if midway else 0


def child_ranks(trainer: Trainer) -> list[subprocess.Popen]:
    return getattr(trainer.strategy.launcher, "procs", [])


class _TimmSyncBatchNorm(TorchSyncBatchNorm):
    @override
    def apply(self, model: nn.Module) -> nn.Module:
        return convert_sync_batchnorm(model)

    @override
    def revert(self, model: nn.Module) -> nn.Module:
        """Lightning's would drop the activations too, and in eval mode there is no difference."""
        return model


def keep_activations_in_sync_batchnorm(trainer: Trainer) -> None:
    """Many of timm's networks hold the activation inside the norm that Lightning replaces."""
    if type(getattr(trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
        trainer.strategy._layer_sync = _TimmSyncBatchNorm()  # type: ignore[attr-defined]


class SrunTasks(SLURMEnvironment):
    """SLURM counts only where `srun` has started one task for each rank."""

    @staticmethod
    def detect() -> bool:
        ours = has_parent_command() or TorchElasticEnvironment.detect()
        return "SLURM_STEP_ID" in os.environ and int(os.getenv("SLURM_NTASKS", 1)) > 1 and not ours

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        if (ranks := num_devices * num_nodes) != (tasks := self.world_size()):
            raise VcmError(
                f"trainer: srun has started {tasks} tasks, but devices × num_nodes is {ranks}"
            )

    @staticmethod
    @override
    def _validate_srun_variables() -> None:
        """Lightning's refuses `--ntasks`, which `validate_settings` makes safe."""


@contextmanager
def without_slurm_detection() -> Iterator[None]:
    """Lightning takes a batch script for `srun`, and then loads any `hpc_ckpt_*.ckpt` it finds."""
    name = os.environ.get("SLURM_JOB_NAME")
    os.environ["SLURM_JOB_NAME"] = "interactive"  # Lightning's documented switch.
    try:
        yield
    finally:
        del os.environ["SLURM_JOB_NAME"]
        os.environ.update({} if name is None else {"SLURM_JOB_NAME": name})
