import os
import signal
import subprocess
import sys

import pytest

from vcm_lightning.errors import VcmError
from vcm_lightning.system import hardware
from vcm_lightning.system.hardware import on_every_core

MANY = range(hardware.LEAST_JOBS_FOR_PROCESSES)
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(hardware, "cores_each", lambda: 3)


@pytest.mark.parametrize("numbers", [range(9), pytest.param(MANY, marks=forks)])
def test_results_keep_their_order_and_the_first_error_is_raised(numbers):
    results, processes = zip(*on_every_core(lambda n: (n, os.getpid()), numbers), strict=True)
    assert results == tuple(numbers)
    assert (os.getpid() in processes) == (numbers != MANY)

    def fail(number):
        if number >= 5:
            raise VcmError(f"file {number}")

    with pytest.raises(VcmError, match=r"^file 5$"):
        list(on_every_core(fail, numbers))


@forks
def test_a_killed_worker_is_an_error_and_not_a_hang():
    with pytest.raises(VcmError, match="killed"):
        list(on_every_core(lambda _: os.kill(os.getpid(), signal.SIGKILL), MANY))


@forks
def test_workers_end_with_a_killed_parent():
    script = (
        "import os; from vcm_lightning.system import hardware; hardware.cores_each = lambda: 3\n"
        f"for _ in hardware.on_every_core(abs, {MANY}): os.kill(os.getpid(), 9)"
    )
    # The output ends only once every worker has let go of it.
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert finished.returncode == -signal.SIGKILL
