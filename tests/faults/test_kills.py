"""Studies that are stopped again and again end with the results of one that never was."""

import os
import random
import signal
import sys

import pytest
import torch

from tests.faults.commands import at_write, finish, let_work, start
from tests.support import results, weights_in

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

SIGNALS = "SIGKILL", "SIGTERM", "SIGINT"
COMMON = "--qualities [30,5] --max_epochs 3 --batch_size 16"
LOG = '--trainer.callbacks [{"class_path":"tests.faults.commands.LogEpochs"}]'
# Files in the order that the study writes them, each with how many writes of it may pass first.
STUDIES = {
    "finetune --procedures [t0,t3,adaptive] --speed 0.8": {
        "/surveys/": 1,
        "t0/.*best.ckpt": 1,
        "t0/.*fit.json": 2,
        "/teachers/": 30,
        "t3/.*last.ckpt": 3,
        "adaptive/.*quality-": 2,
        "test.npz": 3,
        "results.csv": 1,
    },
    "shrink --procedures shrink --budgets [400,200]": {
        "scout/.*epochs.log": 3,
        "search/scale/val.npz": 1,
        "search/tables/run.json": 1,
        "shrink/.*last.ckpt": 3,
        "causes/.*test.npz": 1,
        "report.html": 1,
    },
    "finetune --procedures t3 --speed 0.8 --trainer.devices 2": {
        "baseline/.*val.npz": 1,
        "t3/.*epochs.log": 2,
        "t3/.*last.ckpt": 2,
        "t3/.*quality-5": 1,
        "t3/.*fit.json": 1,
        "t3/.*test.npz": 1,
    },
}


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_survives_each_signal_at_each_kind_of_write(study, defects, trained, tmp_path):
    def run(name, **env):
        places = "--data", defects, "--weights", trained, "--out", tmp_path / name
        env["VCM_CACHE_DIR"] = str(tmp_path / f"{name}-cache")
        return finish(start("study", study, COMMON, LOG, *places, env=env))

    def epochs(name):
        return sum(len(log.read_text().split()) for log in (tmp_path / name).rglob("epochs.log"))

    run("whole").succeeded()
    draws, moments = random.Random(0), STUDIES[study]
    for turn, (pattern, most) in enumerate(moments.items(), len(study)):
        name = SIGNALS[turn % 3]
        moment = pattern, draws.randint(1, most), name
        stopped = run("stopped", **at_write(*moment))
        if name == "SIGKILL":
            assert stopped.code == -signal.SIGKILL, (moment, stopped.err)
        else:
            assert stopped.code == 128 + signal.Signals[name], (moment, stopped.err)
            stopped.refused("interrupted" if name == "SIGINT" else "terminated")
    run("stopped").succeeded()
    assert results(tmp_path / "stopped") == results(tmp_path / "whole")
    in_fits = sum("ckpt" in p or "quality" in p or "log" in p or "teach" in p for p in moments)
    assert epochs("whole") < epochs("stopped") <= epochs("whole") + in_fits


def test_two_commands_share_one_folder(defects, trained, tmp_path):
    def study(name):
        places = "--data", defects, "--weights", trained, "--out", tmp_path / name
        return start("study shrink --budgets [400,200]", COMMON, LOG, *places)

    for process in [study("shared"), study("shared")]:
        finish(process).succeeded()
    finish(study("alone")).succeeded()
    assert results(tmp_path / "shared") == results(tmp_path / "alone")
    assert {log.read_text() for log in (tmp_path / "shared").rglob("epochs.log")} == {"0\n1\n2\n"}


@pytest.mark.parametrize(
    ("study", "data"),
    [
        ("steel --qualities [30,5] --epochs 6 --batch_size 8", "defects"),
        (
            "finetune --task segmentation --network deeplabv3plus_resnet14 --epochs 4 "
            "--procedures [stability,t2,universal] --qualities [30] --max_epochs 4 --batch_size 2",
            "scenes",
        ),
        (
            "features --network faster_rcnn_resnet18 --procedures emsfc_rate_aware --codec hevc "
            "--qualities [27,42] --max_epochs 3",
            "shapes",
        ),
    ],
    ids=["steel", "segmentation", "features"],
)
def test_a_study_on_two_threads_survives_signals_at_any_time(study, data, request, tmp_path):
    def begin(name):
        places = "--data", request.getfixturevalue(data), "--out", tmp_path / name
        env = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
        env["VCM_CACHE_DIR"] = str(tmp_path / f"{name}-cache")
        return start("study", study, "--model.pretrained false", *places, env=env)

    began = os.times().children_user  # Unlike the clock, it does not depend on other work.
    finish(begin("whole")).succeeded()
    seconds, draws, codes = os.times().children_user - began, random.Random(study), []
    for name in SIGNALS * 2:
        process, number = begin("stopped"), signal.Signals[name]
        let_work(process, seconds * draws.uniform(0.1, 0.5))
        (os.killpg if name == "SIGINT" else os.kill)(process.pid, number)
        stopped = finish(process)
        assert stopped.code in (0, -number, 128 + number) and "Traceback" not in stopped.err
        codes.append(stopped.code)
    finish(begin("stopped")).succeeded()
    assert any(codes) and results(tmp_path / "stopped") == results(tmp_path / "whole")
    for path in (tmp_path / "whole").rglob("*.ckpt"):
        resumed = tmp_path / "stopped" / path.relative_to(tmp_path / "whole")
        torch.testing.assert_close(weights_in(resumed), weights_in(path), rtol=0, atol=0)
