"""A batch on its way from a loader's worker to the main process.

PyTorch gives each tensor a shared file of its own, and fills it through a mapping, a page fault
at a time. For a batch like ours, that costs more than half of what JPEG does.
"""

import mmap
import os
from multiprocessing.reduction import DupFd
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from vcm_lightning.models.batch import Batch

_MOST_BYTES_IN_THE_PIPE = 2**16


def through_shared_memory(batch: Any) -> Any:
    """A `collate_fn` for datasets that give whole batches."""
    if isinstance(batch, Batch) and get_worker_info() and os.name == "posix":
        return _SharedBatch(batch)
    return batch


class _InMemory(NamedTuple):
    descriptor: Any
    dtype: np.dtype
    shape: tuple[int, ...]


class _SharedBatch:
    """It is unpickled as the batch."""

    def __init__(self, batch: Batch) -> None:
        self.fields = [_packed(field) if isinstance(field, Tensor) else field for field in batch]

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened, (self.fields,)


def _packed(tensor: Tensor) -> np.ndarray | _InMemory:
    values = np.ascontiguousarray(tensor.numpy())
    if values.nbytes <= _MOST_BYTES_IN_THE_PIPE:
        return values
    with TemporaryFile() as file:  # It has no name, and is gone long before the disk sees it.
        file.write(values.data)
        return _InMemory(DupFd(file.fileno()), values.dtype, values.shape)


def _opened(fields: list[Any]) -> Batch:
    return Batch._make(map(_unpacked, fields))


def _unpacked(field: Any) -> Any:
    if isinstance(field, _InMemory):
        with os.fdopen(field.descriptor.detach(), "r+b") as file:
            field = np.ndarray(field.shape, field.dtype, mmap.mmap(file.fileno(), 0))
    return torch.from_numpy(field) if isinstance(field, np.ndarray) else field
