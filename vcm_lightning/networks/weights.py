"""Weights from our checkpoints, MMSegmentation's, plain state dicts and ONNX files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vcm_lightning.card import ONNX_NETWORK, Card
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.files import check_version
from vcm_lightning.networks.checkpoint_file import load_checkpoint
from vcm_lightning.networks.mmseg import from_mmseg, is_mmseg
from vcm_lightning.networks.zoo import Preprocessing

CHECKPOINT_VERSION = 1
NETWORK_PREFIX = "model.network."


@dataclass(frozen=True)
class Weights:
    """A file's tensors, and whichever of the card's fields the file itself states.

    Attributes:
        specialists: Files beside this one whose weights serve one quality each.
    """

    path: Path
    state: dict[str, Tensor]
    stated: dict[str, Any] = field(default_factory=dict)
    specialists: dict[int, Path] = field(default_factory=dict)

    def load_into(self, network: nn.Module, name: str) -> None:
        needed = network.state_dict()
        faults = [
            f"{key} is {list(self.state[key].shape)} instead of {list(tensor.shape)}"
            if key in self.state
            else f"it lacks {key}"
            for key, tensor in needed.items()
            if (key not in self.state and not key.endswith("num_batches_tracked"))
            or (key in self.state and self.state[key].shape != tensor.shape)
        ] + [f"{key} has no place" for key in self.state if key not in needed]
        if faults:
            raise VcmError(f"{self.path}: does not fit {name} with these classes: {faults[0]}")
        network.load_state_dict(self.state, strict=False)


def read_weights(path: Path) -> Weights:
    """Never runs code from the file."""
    if not path.is_file():
        raise VcmError(f"{path}: no such weights file")
    if path.suffix.lower() == ".onnx":
        return Weights(path, {}, {"network": ONNX_NETWORK})
    if path.suffix.lower() == ".safetensors":
        try:
            return Weights(path, _unwrapped(load_file(path), path))
        except SafetensorError as error:
            raise VcmError(f"{path}: not a safetensors file ({first_line(error)})") from error
    checkpoint = load_checkpoint(path)
    if "vcm" in checkpoint:
        return _ours(checkpoint, path)
    if is_mmseg(checkpoint):
        try:
            state, classes = from_mmseg(checkpoint)
        except VcmError as error:
            raise VcmError(f"{path}: {error}") from error
        stated = {"task": "segmentation", "network": "deeplabv3plus_resnet50"}
        stated |= vars(Preprocessing(None))
        return Weights(path, state, stated | ({"classes": classes} if classes else {}))
    return Weights(path, _unwrapped(checkpoint, path))


def stamp(card: Card) -> dict[str, Any]:
    """What makes a checkpoint ours, under its key `vcm`."""
    return {"format_version": CHECKPOINT_VERSION, "card": card.to_json()}


def stored_card(checkpoint: dict[str, Any], path: Path) -> Card:
    check_version(checkpoint.get("vcm"), CHECKPOINT_VERSION, path)
    return Card.from_json(checkpoint["vcm"]["card"])


def _ours(checkpoint: dict[str, Any], path: Path) -> Weights:
    card = stored_card(checkpoint, path)
    state = {
        key.removeprefix(NETWORK_PREFIX): tensor
        for key, tensor in checkpoint["state_dict"].items()
        if key.startswith(NETWORK_PREFIX)
    }
    listed = checkpoint["vcm"].get("specialists", {})
    specialists = {quality: path.with_name(Path(name).name) for quality, name in listed.items()}
    return Weights(path, state, vars(card), specialists)


def _unwrapped(content: dict[str, Any], path: Path) -> dict[str, Tensor]:
    """The state dict inside what training scripts and `DataParallel` put around it."""
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(content.get(key), dict):
            content = content[key]
    if not content or not all(isinstance(value, Tensor) for value in content.values()):
        raise VcmError(f"{path}: holds no state dict")
    for prefix in ("model.", "module.", "_orig_mod."):
        if all(key.startswith(prefix) for key in content):
            content = {key.removeprefix(prefix): tensor for key, tensor in content.items()}
    return content
