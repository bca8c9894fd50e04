"""Times a whole process. Run as a script, it is the small parent that does the measuring."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]
"""The arguments of Python."""


class Run(NamedTuple):
    """`gigabytes` is the peak of the largest process; `folder` is where the command ran."""

    seconds: float
    gigabytes: float
    out: str
    err: str
    folder: Path


def timed(command: Command, scratch: Path) -> Run:
    """In a new folder, with an empty cache."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    with tempfile.TemporaryDirectory(dir=scratch) as cache:
        paths = filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])
        environment = os.environ | {"VCM_CACHE_DIR": cache, "PYTHONPATH": os.pathsep.join(paths)}
        # A process's peak memory starts at its parent's, and this one has torch in it.
        arguments = [sys.executable, __file__, sys.executable, *map(str, command)]
        done = subprocess.run(
            arguments, cwd=folder, env=environment, capture_output=True, text=True
        )
    no_advice = "recommend" in command and "No setting" in done.stderr  # For random weights.
    if done.returncode and not no_advice:
        sys.exit(f"{done.stderr}\nFailed: {' '.join(arguments[2:])}")
    seconds, gigabytes = json.loads((folder / "usage.json").read_text())
    return Run(seconds, gigabytes, done.stdout, done.stderr, folder)


if __name__ == "__main__":
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    Path("usage.json").write_text(json.dumps([time.perf_counter() - began, peak]))
    sys.exit(bool(status))
