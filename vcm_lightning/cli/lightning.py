"""The four commands that LightningCLI provides."""

import sys
from functools import partial

from vcm_lightning.training.cli import run_lightning


def _run(command: str, options: list[str]) -> None:
    run_lightning([command, *options], sys.stdout, local=False)


fit, validate, test, predict = (
    partial(_run, command) for command in ("fit", "validate", "test", "predict")
)
