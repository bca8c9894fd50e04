"""LightningCLI's configs, as plain dicts."""

from typing import Any

import yaml

from vcm_lightning import configs

Config = dict[str, Any]


def procedure_config(name: str) -> Config:
    return yaml.safe_load((configs.FOLDER / "procedures" / f"{name}.yaml").read_bytes())


def merged(*configs: Config) -> Config:
    """Later ones win, key by key, except that callbacks add up."""
    result: Config = {}
    for config in configs:
        for key, value in config.items():
            if isinstance(value, dict):
                known = result.get(key)
                value = merged(known if isinstance(known, dict) else {}, value)
            elif key == "callbacks":
                value = [*(result.get(key) or []), *(value or [])]
            result[key] = value
    return result


def arguments(model: Config | None = None, data: Config | None = None, **trainer: Any) -> Config:
    return {
        "model": {"init_args": model or {}},
        "data": {"init_args": data or {}},
        "trainer": trainer,
    }
