"""A command that is stopped ends at once, says so, and takes the processes it started with it."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_PARENT = "VCM_PARENT_PID"
_SECONDS_TO_TIDY_UP = 10


class Stopped(SystemExit):
    """By SIGTERM or Ctrl-C. Lightning would turn the one into success and the other into 1."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.reason = "interrupted" if number == signal.SIGINT else "terminated"


def has_parent_command() -> bool:
    """Whether another vcm started this one: as a study's step, or as a further rank."""
    return int(os.environ.get(_PARENT, os.getpid())) != os.getpid()


def stop(number: int, frame: FrameType | None) -> None:
    """A signal's handler. Every file is replaced whole, so any moment is a safe one."""
    if multiprocessing.parent_process():  # A worker, whose parent has the signal too, or notices.
        os._exit(0)
    # The exception can be swallowed by a destructor, or tidying up can wait for a dead rank.
    deadline = threading.Timer(_SECONDS_TO_TIDY_UP, os._exit, [128 + number])
    deadline.daemon = True
    deadline.start()
    raise Stopped(number)


def stop_on_signals() -> None:
    """For a process that is ours."""
    signal.signal(signal.SIGTERM, stop)
    if has_parent_command():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the parent too.
        threading.Thread(target=_end_with, args=[int(os.environ[_PARENT])], daemon=True).start()
    elif signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop)


@contextmanager
def as_parent() -> Iterator[None]:
    """Commands that start meanwhile end when this process does, even if it is killed."""
    before = os.environ.get(_PARENT)
    os.environ[_PARENT] = str(os.getpid())
    try:
        yield
    finally:
        if before is None:
            del os.environ[_PARENT]
        else:
            os.environ[_PARENT] = before


def _end_with(parent: int) -> None:
    while os.getppid() == parent or os.name == "nt":  # Windows starts programs through launchers.
        time.sleep(0.2)
    os._exit(1)
