"""A real file system that fills up or turns read-only, in a mount namespace of the test's own."""

import shutil
import subprocess

import pytest

from tests.faults.commands import at_write, finish, start
from tests.support import results

pytestmark = pytest.mark.slow

# The disk fills as each of these is finished, so the write after it is the one that fails.
WRITES = [
    ("study.json", 1),
    ("t0/.*fit.yaml", 1),
    ("t0/.*fit.yaml", 2),
    ("best.ckpt", 1),
    ("t0/.*val.npz", 1),
    ("test.npz", 1),
    ("summary.json", 1),
]


@pytest.fixture
def disk(tmp_path):
    """Its folder, and the words that put a command where the folder is that disk."""
    if not shutil.which("unshare") or not shutil.which("nsenter"):
        pytest.skip("needs unshare and nsenter")
    folder = tmp_path / "disk"
    folder.mkdir()
    hold = 'mount -t tmpfs -o size=20m none "$0" && echo ready && read end'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", hold, folder], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no mount namespace")
        yield folder, ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]


def test_a_study_outlasts_a_disk_that_fills_again_and_again(disk, defects, trained, tmp_path):
    folder, inside = disk

    def study(out, **env):
        options = "study finetune --procedures t0 --qualities [30] --max_epochs 2 --weights"
        env |= {"VCM_CACHE_DIR": str(out.parent / "cache")}
        command = options, trained, "--data", defects, "--out", out
        return finish(start(*command, env=env, inside=inside))

    def do(*command):
        subprocess.run([*inside, *command], check=True)

    for pattern, count in WRITES:
        full = at_write(pattern, count, folder / "filler")
        study(folder / "study", **full).refused("No space left", folder / "study")
        do("rm", folder / "filler")
    study(folder / "study").succeeded()
    do("mount", "-o", "remount,ro", folder)
    study(folder / "study").refused("Read-only file system", folder / "study")
    do("cp", "-r", folder / "study", tmp_path / "copy")
    study(tmp_path / "roomy").succeeded()
    assert results(tmp_path / "copy") == results(tmp_path / "roomy")
    assert not list(tmp_path.rglob("*.partial"))
