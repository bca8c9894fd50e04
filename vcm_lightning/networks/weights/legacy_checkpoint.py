"""Torch's two formats from before version 1.6, which torch opens only by running their code.

Both keep the numbers in flat storages beside a pickle, whose tensors are views of them.
"""

import pickle
import struct
import tarfile
from collections import OrderedDict
from functools import cached_property
from typing import IO, Any

import torch
from torch import Tensor

from vcm_lightning.networks.weights.array_pickle import Pickled, RestrictedUnpickler, with_tensors

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_TYPES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


class _Storage:
    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def read(self, file: IO[bytes]) -> None:
        [count] = struct.unpack("<Q", file.read(8))
        length, content = count * self.dtype.itemsize, bytearray()
        while len(content) < length:  # In pieces, since a damaged file may claim any length.
            content += (piece := file.read(min(length - len(content), 2**24)))
            if not piece:
                raise EOFError
        empty = torch.empty(0, dtype=self.dtype)
        self.values = torch.frombuffer(content, dtype=self.dtype) if count else empty


class _View(Pickled):
    def __init__(self, window: tuple[_Storage, int], offset: int, *layout: Any) -> None:
        (self.storage, start), self.layout = window, layout[:2]
        self.offset = start + offset

    @cached_property
    def tensor(self) -> Tensor:  # type: ignore[override]
        size, stride = self.layout
        return self.storage.values.as_strided(size, stride, self.offset)


class _Parameter(Pickled):
    def __init__(self, data: _View | None = None, *flags: object) -> None:
        self.data = data

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if isinstance(state[0], _View):  # Up to torch 0.3.
            self.data = state[0]

    @property
    def tensor(self) -> Tensor:  # type: ignore[override]
        assert self.data is not None
        return self.data.tensor


_ALLOWED: dict[str, Any] = {
    "_codecs.encode": str.encode,
    "builtins.set": set,
    "collections.OrderedDict": OrderedDict,
    "torch.Size": tuple,
    "torch._utils._rebuild_tensor": _View,
    "torch._utils._rebuild_tensor_v2": _View,
    "torch._utils._rebuild_parameter": _Parameter,
    "torch.nn.parameter.Parameter": _Parameter,
} | {
    f"{module}.{name}{kind}": dtype
    for module in ("torch", "torch.cuda")
    for name, dtype in _TYPES.items()
    for kind in ("Storage", "Tensor")
}


def load_legacy(file: IO[bytes], stand_ins: dict[str, Any]) -> Any:
    """The content, with tensors in its dicts. `stand_ins` are for further names in the pickle."""
    read = _read_pickles if file.read(1) == pickle.PROTO else _read_tar
    file.seek(0)
    return with_tensors(read(file, stand_ins | _ALLOWED))


def _read_pickles(file: IO[bytes], allowed: dict[str, Any]) -> Any:
    """Torch 0.1.12 to 1.5: three pickles of header, the content, and then the storages."""
    storages: dict[str, _Storage] = {}

    def window(saved: tuple[Any, ...]) -> tuple[_Storage, int]:
        _, dtype, key, _, _, view = saved
        return storages.setdefault(key, _Storage(dtype)), view[1] if view else 0

    if _next(file, allowed) != _MAGIC_NUMBER:
        raise ValueError("not torch's")
    _, _, content, keys = (_next(file, allowed, window) for _ in range(4))
    for key in keys:
        storages[key].read(file)
    return content


def _read_tar(file: IO[bytes], allowed: dict[str, Any]) -> Any:
    """Torch's first format, in which torchvision's first ResNets were published."""
    windows, views = {}, {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        parts: list[Any] = [archive.extractfile(name) for name in ("storages", "tensors", "pickle")]
        storages, tensors, content = parts
        for _ in range(_next(storages, allowed)):
            key, _, dtype = _next(storages, allowed)
            windows[key] = _Storage(dtype), 0
            windows[key][0].read(storages)
        for key, root, start, _ in _next(storages, allowed):
            windows[key] = windows[root][0], start
        for _ in range(_next(tensors, allowed)):
            key, storage, _ = _next(tensors, allowed)
            [axes] = struct.unpack("<B7x", tensors.read(8))
            *layout, offset = struct.unpack(f"<{2 * axes + 1}q", tensors.read(16 * axes + 8))
            views[key] = _View(windows[storage], offset, layout[:axes], layout[axes:])
        return _next(content, allowed, lambda key: views[int(key)])


def _next(file: IO[bytes], allowed: dict[str, Any], persistent_load: Any = None) -> Any:
    unpickler = RestrictedUnpickler(file, allowed)
    unpickler.persistent_load = persistent_load  # type: ignore[method-assign]
    return unpickler.load()
