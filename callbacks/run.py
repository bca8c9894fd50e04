"""The parts of a run that callbacks work with."""

from collections.abc import Iterable
from pathlib import Path

from lightning import LightningModule, Trainer

from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import is_file, write_bytes
from vcm_lightning.tasks import Task


def task_of(module: LightningModule) -> Task:
    if not isinstance(module, Task):
        raise VcmError("model: vcm's callbacks need one of its tasks, or a subclass of Task")
    return module


def run_folder(trainer: Trainer) -> Path:
    """Every rank has to call this together."""
    return Path(trainer.log_dir or trainer.default_root_dir)


def checkpoint_folder(trainer: Trainer) -> Path:
    """Where the run's other checkpoints go, once `setup` is over."""
    chosen = getattr(trainer.checkpoint_callback, "dirpath", None)
    return Path(chosen) if chosen else run_folder(trainer) / "checkpoints"


def carry_over(trainer: Trainer, names: Iterable[str]) -> None:
    """Brings kept weights along when a fit resumes into a new folder."""
    folder = checkpoint_folder(trainer)
    if trainer.ckpt_path is None or not trainer.is_global_zero:
        return
    for name in names:
        source = Path(trainer.ckpt_path).with_name(Path(name).name)
        if not is_file(source):
            raise VcmError(f"{source}: is missing, but the checkpoint beside it refers to it")
        if source.parent.resolve() != folder.resolve():
            write_bytes(folder / source.name, source.read_bytes())
