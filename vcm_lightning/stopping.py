"""A command that is stopped ends at once, says so, and takes the processes it started with it."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

_PARENT = "VCM_PARENT_PID"
_SECONDS_TO_TIDY_UP = 10
_programs: set[subprocess.Popen] = set()
_stopped = threading.Event()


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
    _stopped.set()
    for program in list(_programs):  # Other threads would wait for them.
        program.kill()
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


@contextmanager
def running(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen]:
    """Another program, which ends with the block, or when this command is stopped."""
    tether = _tether() if shutil.which(command[0]) else ()
    with subprocess.Popen([*tether, *command], **options) as program:
        _programs.add(program)
        try:
            if _stopped.is_set():
                program.kill()
            yield program
        finally:
            _programs.discard(program)
            program.kill()


@cache
def _tether() -> tuple[str, ...]:
    """Makes Linux end a program after SIGKILL too. Asking in a fork is unsafe beside threads."""
    words = "setpriv", "--pdeathsig", "KILL"
    if not shutil.which(words[0]):
        return ()
    trial = subprocess.run([*words, "true"], capture_output=True, check=False)
    return () if trial.returncode else words


def end_with_parent(*_: object) -> None:
    """For a worker process. After a kill it would go on, and hold the locks that it inherited."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent or os.name == "nt":  # Windows starts programs through launchers.
        time.sleep(0.2)
    os._exit(1)
