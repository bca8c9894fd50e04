"""The configs that ship with the package."""

from pathlib import Path

from vcm_lightning.system.files import exists, is_file

FOLDER = Path(__file__).parent


def find_config(name: str) -> Path:
    """The user's file if there is one, else ours by a name like `imagenet/t3`."""
    path = Path(name)
    shipped = FOLDER / path.parent.name / f"{path.name.removesuffix('.yaml')}.yaml"
    ours = path.parts[:-2] in ((), ("configs",)) and is_file(shipped)
    return shipped if ours and not exists(path) else path
