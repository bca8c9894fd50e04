"""Opening a checkpoint from anywhere, without running code from it."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from vcm_lightning.errors import VcmError
from vcm_lightning.networks.weights.array_pickle import load_arrays
from vcm_lightning.networks.weights.legacy_checkpoint import load_legacy


class Omitted:
    """Stands in for training records that a checkpoint holds beside its weights."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


_OMITTED = (
    "argparse.Namespace",
    "builtins.bytes",  # How an empty array's content is pickled.
    "builtins.getattr",  # How a HistoryBuffer refers to its own methods.
    "mmengine.logging.history_buffer.HistoryBuffer",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
)
_ZIP_START = b"PK"
_LEGACY_MARK = b"\x8a\nl\xfc\x9cF"  # How a pickle of torch's magic number begins.


def load_checkpoint(path: Path) -> dict[str, Any]:
    """The file's tensors, on the CPU, and its plain values.

    The arrays of a plain `.pkl` become tensors. In torch's files, NumPy values and mmengine's logs
    come back as `Omitted`. Any other object is refused.
    """
    try:
        content = _content(path)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise VcmError(f"{path}: {error.strerror}") from error
    except MemoryError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise VcmError(f"{path}: {_reason(error)}") from error
    if not isinstance(content, dict):
        raise VcmError(f"{path}: holds a {type(content).__name__}, not named weights")
    return content


def _content(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.peek()
        if not start.startswith(_ZIP_START):
            if path.suffix.lower() == ".pkl" and _LEGACY_MARK not in start[:32]:
                return load_arrays(file)
            return load_legacy(file, dict.fromkeys(_OMITTED, Omitted))
    stand_ins: list[Any] = [(Omitted, name) for name in _OMITTED]
    with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)


def _reason(error: Exception) -> str:
    """Torch's own message runs to many lines, and suggests turning the protection off."""
    if refused := re.search(r"GLOBAL ([\w.]+)", str(error)):
        return (
            f"holds the Python object {refused[1]}, which could run code if loaded; "
            "save the state dict alone"
        )
    return "not a PyTorch checkpoint of weights, or a damaged one"


def renamed(key: str, renames: Iterable[tuple[str, str]]) -> str:
    """Each pair is a pattern and its replacement, and applies to the result of those before it."""
    for theirs, ours in renames:
        key = re.sub(theirs, ours, key)
    return key
