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


def start(*parts, env=None, before=None, inside=()):
    args = [w for p in parts for w in (p.split() if isinstance(p, str) else [str(p)])]
    return subprocess.Popen(
        [*inside, sys.executable, "-m", "vcm_lightning", *args, *ON_CPU.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
        start_new_session=True,
        preexec_fn=before,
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


def _living(group):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, own_group = path.read_text().rpartition(")")[2].split()[:3]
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
