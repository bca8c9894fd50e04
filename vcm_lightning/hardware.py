"""What this machine has, found without importing torch."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(
    work: Callable[[Sequence[Job]], list[Result]], jobs: Sequence[Job], threads: int
) -> list[Result]:
    """Gives each thread one run of the jobs, and joins the results in their order."""
    if threads == 1 or len(jobs) < 2:
        return work(jobs)
    share = -(-len(jobs) // threads)
    parts = [jobs[start : start + share] for start in range(0, len(jobs), share)]
    with ThreadPoolExecutor(len(parts)) as pool:
        return [result for part in pool.map(work, parts) for result in part]
