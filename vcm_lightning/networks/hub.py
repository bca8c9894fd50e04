"""timm's networks, whose published weights come from the Hugging Face hub."""

from contextlib import suppress
from typing import Any

import timm
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

_FILES = "model.safetensors", "pytorch_model.bin"
SECONDS_TO_ANSWER = 15


def timm_network(name: str, pretrained: bool, **options: Any) -> Any:
    repository = pretrained and getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if repository:
        _ask_once(repository)
    return timm.create_model(name, pretrained, **options)


def _ask_once(repository: str) -> None:
    """A download would keep trying an unreachable hub for many minutes."""
    if not any(isinstance(try_to_load_from_cache(repository, file), str) for file in _FILES):
        with suppress(EntryNotFoundError):
            get_hf_file_metadata(hf_hub_url(repository, _FILES[0]), timeout=SECONDS_TO_ANSWER)
