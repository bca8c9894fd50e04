"""What this machine has, found without importing torch."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import Any

from vcm_lightning.errors import VcmError
from vcm_lightning.system.stopping import end_with_parent

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
"""For worker processes. Python's own default would import torch again in each, and run the user's
script again. Only Linux can fork safely."""
LEAST_JOBS_FOR_PROCESSES = 200
_MOST_JOBS_IN_A_MESSAGE = 32
_inherited_work: Callable[[int], Any]


def cores_each(processes: int = 1) -> int:
    return max(1, (os.process_cpu_count() or 1) // processes)


def batch_pixels(on_cpu: bool) -> int:
    """For inference. A CPU is fastest when the activations stay in its cache."""
    return (8 if on_cpu else 64) * 224 * 224


def in_threads[Job, Result](
    work: Callable[[Sequence[Job]], list[Result]], jobs: Sequence[Job], threads: int
) -> list[Result]:
    """Gives each thread one run of the jobs, and joins the results in their order."""
    if threads == 1 or len(jobs) < 2:
        return work(jobs)
    share = -(-len(jobs) // threads)
    parts = [jobs[start : start + share] for start in range(0, len(jobs), share)]
    with ThreadPoolExecutor(len(parts)) as pool:
        return [result for part in pool.map(work, parts) for result in part]


def on_every_core[Result](
    work: Callable[[int], Result], numbers: Sequence[int]
) -> Iterator[Result]:
    """`map`, in processes where they are cheap: threads that read images wait for each other.

    Only forks are cheap. They also inherit `work`, which so need not be picklable.
    """
    cores = cores_each()
    if cores == 1:
        yield from map(work, numbers)
        return
    pool: Executor
    can_fork = START_METHOD == "fork" and not multiprocessing.current_process().daemon
    if can_fork and len(numbers) >= LEAST_JOBS_FOR_PROCESSES:
        pool = ProcessPoolExecutor(
            cores, multiprocessing.get_context(START_METHOD), _adopt, (work,)
        )
        work = _do_inherited_work
    else:
        pool = ThreadPoolExecutor(cores)
    share = min(1 + len(numbers) // (32 * cores), _MOST_JOBS_IN_A_MESSAGE)
    try:
        yield from pool.map(work, numbers, chunksize=share)
    except BrokenExecutor as error:
        raise VcmError("a worker process was killed, perhaps for lack of memory") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(work: Callable[[int], Any]) -> None:
    global _inherited_work
    _inherited_work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports it, and ends the pool.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with_parent()


def _do_inherited_work(number: int) -> Any:
    return _inherited_work(number)


def read_ahead[Item](items: Iterator[Item], count: int) -> Iterator[Item]:
    """The same items, which another thread makes while the caller works on earlier ones."""
    end: Any = object()
    pool = ThreadPoolExecutor(1)
    try:
        made = pool.map(lambda _: next(items, end), repeat(None), buffersize=count)
        yield from takewhile(lambda item: item is not end, made)
    finally:
        pool.shutdown(cancel_futures=True)
