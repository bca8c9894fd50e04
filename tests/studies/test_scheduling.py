"""Runs that something else starts: a scheduler from a dry run's lines, or torchrun."""

import shlex
import socket
import subprocess
import sys
from pathlib import PurePath

import pytest
import torch

from tests.support import ON_CPU, results, vcm, weights_in

STUDY = "study finetune --network cnn3 --procedures [t3] --epochs 2 --qualities [30,5]"


def commands(finished):
    lines = finished.succeeded().out.splitlines()
    return [shlex.split(line) for line in lines if not line.startswith("#")]


def test_a_dry_run_trains_nothing_and_binds_nobody(defects, tmp_path):
    places = "--dry_run --data", defects, "--out", tmp_path
    plan = vcm("study finetune --network cnn3 --procedures [t3] --speed [0.03,0.05]", *places)
    assert [line.split(": ")[1] for line in plan.out.splitlines() if ": " in line] == [
        *("20 epochs", "no training", "107 epochs", "65 epochs")
    ]
    verbs = [words[1] for words in commands(plan)]
    assert verbs == ["fit"] * 3 + ["validate", "test", "validate", "validate"]
    assert {path.suffix for path in tmp_path.glob("runs/*/*/*")} == {".yaml"}
    again = commands(vcm(STUDY, *places))  # With other settings.
    assert {words[3] for words in again} == set(map(str, tmp_path.glob("runs/*/*/*")))


@pytest.mark.slow
def test_the_study_picks_up_what_its_commands_did(defects, tmp_path):
    def study(out, *more):
        return vcm(STUDY, "--speed 2 --data", defects, "--out", out, *more)

    out = tmp_path / "it's elsewhere"
    for program, verb, *options in commands(study(out, "--dry_run")):
        assert program == "vcm"
        vcm(verb, *map(PurePath, options), on="").succeeded()
    study(out, "--epochs 3").refused("different study")
    assert commands(study(out, "--dry_run")) == []
    times = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*/*.*")}
    study(out).succeeded()
    assert times == {path: path.stat().st_mtime_ns for path in times}
    study(tmp_path / "direct").succeeded()
    assert results(out) == results(tmp_path / "direct")


@pytest.mark.slow
def test_two_torchrun_nodes_give_the_result_of_two_local_ranks(defects, trained, tmp_path):
    def fit(name):
        options = f"fit {ON_CPU} --config procedures/t3 --trainer.callbacks.speed 2".split()
        paths = {"data.root": defects, "model.weights": trained}
        paths["trainer.default_root_dir"] = tmp_path / name
        return options + [f"--{key}={path}" for key, path in paths.items()]

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = f"--master-addr 127.0.0.1 --master-port {probe.getsockname()[1]}"
    launcher = f"-m torch.distributed.run --nnodes 2 --nproc-per-node 1 {meeting}".split()
    ours = ["-m", "vcm_lightning", *fit("nodes"), "--trainer.num_nodes=2", "--trainer.devices=1"]
    nodes = [
        subprocess.Popen([sys.executable, *launcher, f"--node-rank={rank}", *ours])
        for rank in (0, 1)
    ]
    try:
        assert [node.wait(timeout=300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    vcm(*map(PurePath, fit("local")), "--trainer.devices 2", process=True, on="").succeeded()
    kept = {
        name: {path.name: weights_in(path) for path in (tmp_path / name).rglob("*.ckpt")}
        for name in ("nodes", "local")
    }
    assert {"last.ckpt", "quality-5.ckpt"} <= kept["nodes"].keys()
    torch.testing.assert_close(kept["nodes"], kept["local"], rtol=0, atol=0)
