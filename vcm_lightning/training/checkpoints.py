"""Checkpoints that a kill cannot corrupt, and that cannot run code when they are loaded."""

from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from vcm_lightning.errors import VcmError
from vcm_lightning.networks.weights.checkpoint_file import load_checkpoint
from vcm_lightning.networks.weights.reader import stored_spec
from vcm_lightning.system.files import is_file, matching, write_bytes


class SafeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Lightning only loads to resume a fit; other commands read the file as weights."""
        checkpoint = load_checkpoint(Path(path))
        stored_spec(checkpoint, Path(path))
        if "optimizer_states" not in checkpoint:
            raise VcmError(f"{path}: holds weights only; start from it with --model.weights")
        return checkpoint


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    content = BytesIO()  # Writing by itself, torch would hide a full disk behind its own error.
    torch.save(checkpoint, content)
    write_bytes(path, content.getbuffer())


def drop_training_state(path: Path) -> None:
    """A finished fit needs no optimiser, which is two thirds of the file."""
    checkpoint = load_checkpoint(path)
    for key in ("optimizer_states", "lr_schedulers"):
        checkpoint.pop(key, None)
    write_checkpoint(path, checkpoint)


def find_checkpoint(name: str, root: Path) -> Path:
    """A path as it is; `last` or `best` from the latest run under `root` that has one."""
    if name not in ("last", "best"):
        if not is_file(Path(name)):
            raise VcmError(f"{name}: no such checkpoint")
        return Path(name)
    found = [
        path
        for folder in ("lightning_logs/*/checkpoints", "checkpoints")
        for path in matching(root, f"{folder}/{name}.ckpt")
    ]
    if not found:
        raise VcmError(f"ckpt_path: no run under {root} has a {name}.ckpt")
    return max(found, key=lambda path: path.stat().st_mtime_ns)
