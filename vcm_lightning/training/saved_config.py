"""The resolved config, in the run's folder."""

from lightning import LightningModule, Trainer
from lightning.pytorch.cli import SaveConfigCallback

from vcm_lightning.callbacks.run import run_folder
from vcm_lightning.system.files import write_bytes


class SaveWholeConfig(SaveConfigCallback):
    """In a study it replaces the step's own config, of which half would still be valid YAML."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        path = run_folder(trainer) / self.config_filename
        if trainer.is_global_zero:
            write_bytes(path, self.parser.dump(self.config, skip_unset=False).encode())
