"""SLURM counts only where `srun` has started one task for each rank.

Lightning also takes a plain batch script for that, and loads any `hpc_ckpt_*.ckpt` that it finds.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

from vcm_lightning.errors import VcmError
from vcm_lightning.stopping import has_parent_command


class SrunTasks(SLURMEnvironment):
    def __init__(self) -> None:
        super().__init__(auto_requeue=False)

    @staticmethod
    def detect() -> bool:
        ours = has_parent_command() or TorchElasticEnvironment.detect()
        return "SLURM_STEP_ID" in os.environ and int(os.getenv("SLURM_NTASKS", 1)) > 1 and not ours

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        if num_devices * num_nodes != self.world_size():
            raise VcmError(
                f"trainer: srun has started {self.world_size()} tasks, but devices × num_nodes is "
                f"{num_devices * num_nodes}"
            )

    @staticmethod
    def _validate_srun_variables() -> None:
        """Lightning's refuses `--ntasks`, which `validate_settings` makes safe."""


@contextmanager
def without_slurm_detection() -> Iterator[None]:
    """The job name `interactive` is Lightning's documented switch for that."""
    name = os.environ.get("SLURM_JOB_NAME")
    os.environ["SLURM_JOB_NAME"] = "interactive"
    try:
        yield
    finally:
        del os.environ["SLURM_JOB_NAME"]
        os.environ.update({} if name is None else {"SLURM_JOB_NAME": name})
