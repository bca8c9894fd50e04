"""Published weights: timm's, mostly from the Hugging Face hub, and torchvision's."""

import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from safetensors.torch import load_file

from vcm_lightning.networks.weights.checkpoint_file import load_checkpoint
from vcm_lightning.system.files import exists

_FILES = "model.safetensors", "pytorch_model.bin"
SECONDS_TO_ANSWER = 15


def timm_network(name: str, pretrained: bool, **options: Any) -> Any:
    published: Any = pretrained and timm.get_pretrained_cfg(name)
    if published and published.hf_hub_id:
        # Each step of a study loads them, and none should depend on the hub being there.
        if cached := cached_file(published.hf_hub_id, _FILES[0]):
            options["pretrained_cfg_overlay"] = {"state_dict": load_file(cached)}
        else:
            ask_once(published.hf_hub_id, _FILES)
    elif published and published.url and not published.custom_load:
        options["pretrained_cfg_overlay"] = {"state_dict": download_checkpoint(published.url)}
    return timm.create_model(name, pretrained, **options)


def download_checkpoint(url: str) -> dict[str, Any]:
    """Through torch's cache, but not its loader, which refuses files from before 2020."""
    path = Path(torch.hub.get_dir(), "checkpoints", Path(url).name)
    if not exists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        checksum = re.search(r"-([a-f0-9]{8,})\.", path.name)
        # Torch would wait for ever for a server that stays silent, and has no option for it.
        usual = socket.getdefaulttimeout()
        socket.setdefaulttimeout(SECONDS_TO_ANSWER)
        try:
            torch.hub.download_url_to_file(url, str(path), checksum[1] if checksum else None)
        finally:
            socket.setdefaulttimeout(usual)
    return load_checkpoint(path)


def cached_file(repository: str, name: str) -> Path | None:
    """The hub's cache also has a mark for a file that it knows to be absent."""
    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None


def ask_once(repository: str, files: tuple[str, ...]) -> None:
    """A download would keep trying an unreachable hub for many minutes."""
    if not any(cached_file(repository, file) for file in files):
        with suppress(EntryNotFoundError):
            get_hf_file_metadata(hf_hub_url(repository, files[0]), timeout=SECONDS_TO_ANSWER)
