"""Real processes, and the plug-ins that make them fail."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from lightning import Callback

from tests.support import ON_CPU, Finished
from vcm_lightning.codecs import Jpeg


def start(*parts, **how):
    return start_module("vcm_lightning", *parts, ON_CPU, **how)


def start_module(*parts, env=None, before=None, inside=()):

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores Ctrl-C.
        if before:
            before()

    args = [w for p in parts for w in (p.split() if isinstance(p, str) else [str(p)])]
    return subprocess.Popen(
        [*inside, sys.executable, "-m", *args],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
        start_new_session=True,
        preexec_fn=prepare,
    )


def at_write(pattern, count, action):
    """The environment in which a command meets this signal, or a disk that is now full."""
    path = os.pathsep.join([str(Path(__file__).with_name("hook")), os.environ["PYTHONPATH"]])
    return {"AT_WRITE": json.dumps([pattern, count, str(action)]), "PYTHONPATH": path}


def finish(process):
    """Also checks that it leaves no process behind."""
    try:
        out, err = process.communicate(timeout=900)
        deadline = time.monotonic() + 10
        while left := _living(process.pid):
            assert time.monotonic() < deadline, f"still running: {left}"
            time.sleep(0.1)
    finally:
        if _living(process.pid):
            os.killpg(process.pid, signal.SIGKILL)
    return Finished(process.returncode, out, err)


def let_work(process, seconds):
    """Until it has used so much of the CPU's time, or has ended."""
    while (status := _status(Path(f"/proc/{process.pid}/stat")))[0] != "Z":
        if int(status[11]) >= seconds * os.sysconf("SC_CLK_TCK"):
            return
        time.sleep(0.01)


def _status(path):
    return path.read_text().rpartition(")")[2].split()


def _living(group):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, own_group = _status(path)[:3]
        except OSError:
            continue
        found += [path.parent.name] * (int(own_group) == group and state != "Z")
    return found


class LogEpochs(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.is_global_zero:
            with (Path(trainer.default_root_dir) / "epochs.log").open("a") as file:
                print(trainer.current_epoch, file=file)


class Signal(Callback):
    """One rank signals itself in the second epoch."""

    def __init__(self, name: str = "SIGKILL", rank: int = 0):
        self.name, self.rank = name, rank

    def on_train_batch_end(self, trainer, *_):
        if (trainer.current_epoch, trainer.global_rank) == (1, self.rank):
            signal.raise_signal(signal.Signals[self.name])


class DyingJpeg(Jpeg):
    """Kills the loader's worker that it runs in."""

    def _encode(self, image, quality):
        signal.raise_signal(signal.SIGKILL)
