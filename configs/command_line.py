"""A command's words, as jsonargparse should see them."""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import yaml

from vcm_lightning.configs import find_config
from vcm_lightning.system.files import is_file, require_utf8_name

_CONFIG = "--config", "-c"


def prepared(words: list[str], config: Callable[[Path], str]) -> list[str]:
    """`config` gives the word that stands for a config file, which may be one that we ship."""
    words = [part for word in words for part in _apart(word)]
    for word in words:
        require_utf8_name(word)
    for place, (option, value) in enumerate(pairwise(words), 1):
        if option in _CONFIG and is_file(path := find_config(value)):
            words[place] = config(path)
        elif _names_classes(option):
            words[place] = _quoted(value)
    return words


def _apart(word: str) -> list[str]:
    option, equals, value = word.partition("=")
    return [option, value] if equals and (option in _CONFIG or _names_classes(option)) else [word]


def _names_classes(option: str) -> bool:
    return option.startswith("--") and option[2:].rpartition(".")[2] == "classes"


def _quoted(names: str) -> str:
    """To YAML, `no` would be false and `010` would be 8."""
    with suppress(yaml.YAMLError, RecursionError):
        listed = yaml.load(names, yaml.BaseLoader)
        if isinstance(listed, list) and all(isinstance(name, str) for name in listed):
            return json.dumps(listed, ensure_ascii=False)
    return names
