"""Reading a pickle of NumPy arrays, as in Detectron2's model zoo, without running code from it.

The pickle never reaches NumPy's own constructors, which can be made to treat bytes as pointers.
"""

import pickle
from collections import OrderedDict
from typing import IO, Any

import numpy as np
import torch

_NUMBERS = "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "b1"


class _Dtype:
    def __init__(self, code: str, *flags: object) -> None:
        if code not in _NUMBERS:
            raise pickle.UnpicklingError("an array of something other than numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class Pickled:
    """Stands for a tensor while the pickle is read, so that the pickle cannot reach a real one."""

    tensor: torch.Tensor


class _Array(Pickled):
    """Up to protocol 4, an array is made empty and then given its content."""

    def __init__(self, *placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, data = state
        self.fill(data, kind, shape, "F" if fortran else "C")

    def fill(self, data: bytes | str, kind: _Dtype, shape: tuple[int, ...], order: Any) -> None:
        if isinstance(data, str):  # From Python 2.
            data = data.encode("latin1")
        values = np.frombuffer(data, kind.dtype).reshape(shape, order=order)
        self.tensor = torch.from_numpy(values.astype(values.dtype.newbyteorder("="), order="C"))


class _BufferedArray(_Array):
    def __init__(self, *content: Any) -> None:
        self.fill(*content)


_ALLOWED: dict[str, Any] = {
    "_codecs.encode": str.encode,  # How protocol 2 writes bytes.
    "collections.OrderedDict": OrderedDict,
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _BufferedArray,
    "numpy._core.numeric._frombuffer": _BufferedArray,
}


class RestrictedUnpickler(pickle.Unpickler):
    """Knows only the `allowed` names, each as what stands in for it."""

    def __init__(self, file: IO[bytes], allowed: dict[str, Any]) -> None:
        super().__init__(file, encoding="latin1")
        self.allowed = allowed

    def find_class(self, module: str, name: str) -> Any:
        module = "builtins" if module == "__builtin__" else module  # Protocol 2's name for it.
        if f"{module}.{name}" not in self.allowed:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")  # As torch words a refusal.
        return self.allowed[f"{module}.{name}"]


def load_arrays(file: IO[bytes]) -> Any:
    """The content, with a tensor for each array in its dicts."""
    return with_tensors(RestrictedUnpickler(file, _ALLOWED).load())


def with_tensors(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: with_tensors(value) for key, value in content.items()}
    return content.tensor if isinstance(content, Pickled) else content
