"""A command that is stopped ends at once, says so, and takes the processes it started with it."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any

from vcm_lightning.errors import report

_PARENT = "VCM_PARENT_PID"
_SECONDS_TO_TIDY_UP = 10
_programs: set[subprocess.Popen] = set()
_signals: list[int] = []
_ending = threading.Event()


class Stopped(SystemExit):
    """By SIGTERM or Ctrl-C. Lightning would turn the one into success and the other into 1."""


def has_parent_command() -> bool:
    """Whether another vcm started this one: as a study's step, or as a further rank."""
    return int(os.environ.get(_PARENT, os.getpid())) != os.getpid()


def stop(number: int, frame: FrameType | None) -> None:
    """A signal's handler. Every file is replaced whole, so any moment is a safe one."""
    _signals.append(number)
    for program in list(_programs):  # Other threads would wait for them.
        program.kill()
    if multiprocessing.parent_process():  # A worker, whose parent has the signal too, or notices.
        os._exit(0)
    sys.unraisablehook = lambda _: None  # Destructors would complain of it, or of half-made things.
    # Tidying up can wait for a dead rank.
    deadline = threading.Timer(_SECONDS_TO_TIDY_UP, lambda: os._exit(_announced_status()))
    deadline.daemon = True
    deadline.start()
    raise _insistent(Stopped(128 + number), number)


def _insistent(stopped: Stopped, number: int) -> Stopped:
    """A destructor or a bare `except` swallows it. Then the signal comes again."""
    alive = weakref.ref(stopped)

    def watch() -> None:
        while not _ending.wait(0.05):
            if alive() is None:
                signal.raise_signal(number)
                return

    threading.Thread(target=watch, daemon=True).start()
    return stopped


@contextmanager
def ending_if_stopped() -> Iterator[None]:
    """After a signal, neither success nor another error is how the command ends."""
    try:
        yield
    finally:
        if _signals:
            raise Stopped(_announced_status())


def _announced_status() -> int:
    if not _ending.is_set():
        _ending.set()
        if not has_parent_command():
            report("interrupted" if _signals[0] == signal.SIGINT else "terminated")
    return 128 + _signals[0]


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
            if _signals:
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


def end_with_parent() -> None:
    """For a worker process. After a kill it would go on, and hold the locks that it inherited."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent or os.name == "nt":  # Windows starts programs through launchers.
        time.sleep(0.2)
    os._exit(1)
