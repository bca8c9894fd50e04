"""The configs that ship with the package."""

import os
from pathlib import Path

FOLDER = Path(__file__).parent


def find_config(name: str) -> Path:
    """The user's file if there is one, else ours by a name like `imagenet/t3`."""
    path = Path(name)
    shipped = FOLDER / path.parent.name / f"{path.name.removesuffix('.yaml')}.yaml"
    ours = path.parts[:-2] in ((), ("configs",)) and os.path.isfile(shipped)  # noqa: PTH113  Long text is no error.
    return shipped if ours and not path.exists() else path
