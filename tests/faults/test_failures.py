"""Each ends the command with one line, and leaves finished work whole."""

import ctypes
import shutil
import socket
import sys
import time

import pytest
import torch

from tests.faults.commands import finish, start, start_module
from tests.support import results, vcm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 24, 1, 2


def without_roots_exemption():
    for capability in (_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH):
        ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, capability)


def fit(defects, folder, *options, **how):
    places = "--data.root", defects, "--trainer.default_root_dir", folder
    return finish(
        start("fit --model.network cnn3 --trainer.max_epochs 3", *places, *options, **how)
    )


def study(defects, trained, out):
    options = "study finetune --procedures t0 --qualities [30] --max_epochs 2 --weights"
    return options, trained, "--data", defects, "--out", out


@pytest.mark.parametrize(
    ("name", "rank", "named"),
    [
        ("SIGTERM", 0, "terminated"),
        pytest.param("SIGKILL", 1, "rank 1 was killed", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_signal_to_one_rank_ends_both(defects, tmp_path, name, rank, named):
    plug_in = f"--trainer.callbacks+=tests.faults.commands.Signal --trainer.callbacks.name {name}"
    options = "--trainer.devices 2", plug_in, f"--trainer.callbacks.rank {rank}"
    fit(defects, tmp_path, *options).refused(named)
    assert torch.load(next(tmp_path.rglob("last.ckpt")))["epoch"] == 0


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize(
    ("mishap", "then"),
    [
        ("in_a_destructor", "works"),
        ("in_a_destructor", "returns"),
        ("swallowed", "works"),
        ("swallowed", "returns"),
        ("replaced", "works"),
        pytest.param("held", "works", marks=pytest.mark.slow),
    ],
)
def test_a_signal_ends_the_command_whatever_code_it_meets(name, mishap, then):
    stopped = finish(start_module("tests.faults.mishaps", name, mishap, then))
    assert stopped.code == {"SIGINT": 130, "SIGTERM": 143}[name]
    assert stopped.err == {"SIGINT": "vcm: interrupted\n", "SIGTERM": "vcm: terminated\n"}[name]
    assert stopped.out == ("" if mishap == "held" else "tidied up\n")


@pytest.mark.slow
def test_a_loss_that_is_not_finite_on_two_ranks(defects, tmp_path):
    fit(defects, tmp_path, "--trainer.devices 2 --model.learning_rate 1e30").refused("not finite")


@pytest.mark.slow
def test_a_dead_worker(defects, tmp_path):
    codec = "--data.codec.class_path tests.faults.commands.DyingJpeg"
    fit(defects, tmp_path, codec, "--data.quality 5 --data.workers 1").refused("worker", "killed")


@pytest.mark.parametrize(
    ("name", "workers"),
    [
        ("SIGKILL", 0),
        pytest.param("SIGTERM", 0, marks=pytest.mark.slow),
        pytest.param("SIGKILL", 1, marks=pytest.mark.slow),
        pytest.param("SIGTERM", 1, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_an_encoder_ends_with_the_command(defects, tmp_path, name, workers):
    if name == "SIGKILL" and not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    encoder = tmp_path / "encoder"  # It passes the check of the installation, which is 16×16.
    encoder.write_text(
        '#!/bin/sh\ncase "$*" in *16x16*) echo x > stream.bin; exit;; esac\n'
        f"kill -{name[3:]} $(cut -d' ' -f5 /proc/$$/stat); exec sleep 300\n"
    )
    encoder.chmod(0o755)
    env = {"IMAGEIO_FFMPEG_EXE": str(encoder), "TMPDIR": str(tmp_path)}
    options = f"--data.codec vvc --data.quality 32 --data.workers {workers}"
    began = time.monotonic()
    assert fit(defects, tmp_path, options, env=env).code in (-9, 143)
    assert time.monotonic() - began < 200


@pytest.mark.parametrize("most_bytes", [600_000, pytest.param(9_000, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_disk_that_takes_no_more(defects, trained, tmp_path, most_bytes):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    command = study(defects, trained, tmp_path / "full")
    finish(start(*command, before=limit)).refused("File too large", tmp_path / "full")
    assert not list(tmp_path.rglob("*.partial"))
    vcm(*command).succeeded()
    vcm(*study(defects, trained, tmp_path / "roomy")).succeeded()
    assert results(tmp_path / "full") == results(tmp_path / "roomy")


@pytest.mark.slow
def test_a_folder_that_is_read_only(defects, trained, tmp_path):
    tmp_path.chmod(0o555)
    command = study(defects, trained, tmp_path / "out")
    finish(start(*command, before=without_roots_exemption)).refused("Permission denied", tmp_path)
    fit(defects, tmp_path, before=without_roots_exemption).refused("Permission denied", tmp_path)


@pytest.mark.parametrize("root", ["data", pytest.param("locked/class", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_forbidden_folder_is_not_taken_for_an_absent_one(defects, tmp_path, root):
    shutil.copytree(defects, tmp_path / "data")
    (tmp_path / "locked").mkdir()
    (tmp_path / "data/stain").rename(tmp_path / "locked/class")
    (tmp_path / "data/stain").symlink_to(tmp_path / "locked/class")
    (tmp_path / "locked").chmod(0)
    command = "study sweep --network cnn3 --data", tmp_path / root, "--out", tmp_path / "out"
    ended = finish(start(*command, before=without_roots_exemption))
    (tmp_path / "locked").chmod(0o700)
    ended.refused("Permission denied", tmp_path / root)
    assert len(ended.err.splitlines()) == 1  # No library adds anything as the process exits.


@pytest.mark.slow
def test_ctrl_c_with_two_ranks_and_workers_is_one_line(defects, tmp_path):
    plug_in = "--trainer.callbacks+=tests.faults.commands.Signal --trainer.callbacks.name SIGINT"
    quiet = "--trainer.enable_progress_bar false"
    ended = fit(defects, tmp_path, "--trainer.devices 2 --data.workers 1", plug_in, quiet)
    assert ended.code == 130 and ended.err.endswith("vcm: interrupted\n"), ended.err


@pytest.mark.slow
def test_a_hub_that_never_answers(defects, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path)}
        began = time.monotonic()
        ended = fit(defects, tmp_path, "--model.network resnet18", env=env | {"NO_PROXY": "*"})
    ended.refused("resnet18", "could not be fetched", "pretrained false")
    assert len(ended.err.splitlines()) == 1 and time.monotonic() - began < 120
