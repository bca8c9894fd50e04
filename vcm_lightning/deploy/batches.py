"""Many files through a receiver: in batches, and on every core."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from vcm_lightning.deploy.ends import STREAM_MEGABYTES, Receiver
from vcm_lightning.errors import VcmError
from vcm_lightning.predictors.exported import ExportedModel
from vcm_lightning.system.files import read_bytes
from vcm_lightning.system.hardware import cores_each


def labels_of_files(receiver: Receiver, paths: list[Path]) -> Iterator[NDArray | Exception]:
    """In order: each file's labels, or the error that names it."""
    work, batches = partial(_batch, receiver), batched(paths, receiver.batch_size, strict=False)
    if not isinstance(receiver.model, ExportedModel):  # Others may not be safe in threads.
        yield from chain.from_iterable(map(work, batches))
        return
    pool = ThreadPoolExecutor(cores_each())
    try:
        yield from chain.from_iterable(pool.map(work, batches, buffersize=2 * cores_each()))
    finally:
        pool.shutdown(cancel_futures=True)


def _batch(receiver: Receiver, paths: Sequence[Path]) -> list[Any]:
    found = [_decoded(receiver, path) for path in paths]
    good = [place for place, one in enumerate(found) if not isinstance(one, Exception)]
    if not good:
        return found
    try:
        answers: list[Any] = receiver.labels_of([found[place] for place in good])
    except VcmError as error:
        if len(paths) > 1:  # Only the file that the model fails on is to be lost.
            return [one for path in paths for one in _batch(receiver, [path])]
        answers = [VcmError(f"{paths[0]}: {error}")]
    for place, answer in zip(good, answers, strict=True):
        found[place] = answer
    return found


def _decoded(receiver: Receiver, path: Path) -> Any:
    try:
        stream = read_bytes(path, STREAM_MEGABYTES)
    except (VcmError, OSError) as error:
        return error
    try:
        return receiver.decode(stream)
    except VcmError as error:
        return VcmError(f"{path}: {error}")
