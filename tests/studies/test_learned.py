import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import results, summary, vcm, weights_in
from vcm_lightning.deploy import Sender

STUDY = "study shrink --codec learned --qualities [10]"


@pytest.fixture(scope="module")
def study(defects, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    options = "--budgets [40,22] --max_epochs 15 --batch_size 8 --procedures shrink --weights"
    vcm(STUDY, options, trained, "--data", defects, "--out", folder).succeeded()
    return folder


def test_rates_follow_the_budgets_and_the_model_still_works(study):
    rows = results(study, procedure="shrink", codec="learned", split="test", metric="top1")
    sizes = [int(row["bits"]) / 8 / int(row["images"]) for row in rows]
    assert sizes[1] < sizes[0] < 44 and sizes[1] == pytest.approx(22, rel=0.1)
    assert float(rows[0]["value"]) > 0.5
    costs = summary(study)["learned"]
    assert costs["sender_operations"] <= 0.15 * costs["network_operations"]
    assert "What the learned codec costs" in (study / "report.html").read_text()


def test_a_bundle_gives_the_studys_figures_in_another_process_without_torch(
    study, defects, tmp_path
):
    bundle, sent = tmp_path / "bundle", tmp_path / "sent"
    vcm("export", study, "--codec learned --quality 40 --out", bundle).succeeded()
    lines = (study / "splits.csv").read_text().splitlines()
    images = [defects / line.split('"')[1] for line in lines if line.endswith('"test"')]
    for command in (["encode", bundle, *images, "--out", sent], ["decode", bundle, sent]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "vcm_lightning", *command],
            env=os.environ | {"OMP_NUM_THREADS": "3"},
            capture_output=True,
            text=True,
            check=True,
        )
        assert " torch\n" not in done.stderr
    [row] = results(study, codec="learned", quality="40", split="test", metric="top1")
    assert sum(8 * path.stat().st_size for path in sent.iterdir()) == int(row["bits"])
    answers = map(json.loads, done.stdout.splitlines())
    right = [Path(one["file"]).stem.split("_")[0] == one["prediction"] for one in answers]
    assert np.mean(right) == float(row["value"])
    vcm("recipe", bundle).refused("learned codec")
    assert "bytes on average" in vcm("check", bundle, defects).succeeded().out

    vcm("export", study, "--codec learned --quality 22 --out", tmp_path / "other").succeeded()
    (tmp_path / "foreign.vcl").write_bytes(Sender(tmp_path / "other").encode(images[0]))
    vcm("decode", bundle, tmp_path / "foreign.vcl").refused("foreign.vcl", "another bundle")


def test_a_checkpoint_brings_its_codec_to_a_test(study, defects, tmp_path):
    [checkpoint] = study.glob("runs/shrink/*q40/checkpoints/last.ckpt")
    places = "--data.root", defects, "--trainer.default_root_dir", tmp_path
    rows = vcm("test --data.codec learned --ckpt_path", checkpoint, *places).rows()
    [row] = results(study, codec="learned", quality="40", split="test", metric="top1")
    assert {r["bits"] for r in rows if r["quality"] == "40"} == {row["bits"]}


def test_a_resumed_fit_ends_as_an_unbroken_one(defects, trained, tmp_path):
    fit = "fit --config procedures/learned --trainer.max_epochs 3 --model.weights", trained
    fit += "--data.root", defects, "--trainer.default_root_dir"
    vcm(*fit, tmp_path / "whole").succeeded()
    stop = "--trainer.callbacks+=tests.support.Interrupt --trainer.callbacks.epoch 2"
    vcm(*fit, tmp_path / "broken", stop).refused("interrupted")
    vcm(*fit, tmp_path / "broken", "--ckpt_path last").succeeded()
    whole, resumed = (max((tmp_path / name).rglob("last.ckpt")) for name in ("whole", "broken"))
    torch.testing.assert_close(weights_in(resumed), weights_in(whole), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["labels", "pristine"])
@pytest.mark.parametrize("task", ["classification", "segmentation", "detection"])
def test_every_task_learns_one_beside_its_anchor(task, reference, request, tmp_path):
    get, options = request.getfixturevalue, "--budgets 60 --max_epochs 1 --threshold 0.1"
    if task == "segmentation":
        model = "--task segmentation --network deeplabv3plus_resnet14 --model.pretrained false"
        vcm(
            "study sweep --epochs 8", model, "--data", get("scenes"), "--out", tmp_path / "a"
        ).succeeded()
        weights, data = next(tmp_path.rglob("last.ckpt")), get("scenes")
    else:
        names = ("detector", "shapes") if task == "detection" else ("trained", "defects")
        weights, data = map(get, names)
    places = "--weights", weights, "--data", data, "--out", tmp_path / "study"
    vcm(STUDY, options, "--reference", reference, *places).succeeded()
    assert results(tmp_path / "study", procedure="t0", codec="jpeg", split="test")
    assert int(results(tmp_path / "study", procedure="shrink", codec="learned")[0]["bits"]) > 0


@pytest.mark.slow
def test_a_segmenter_of_the_users_own_learns_one_without_the_teachers_features(scenes, tmp_path):
    own = {"in_channels": 3, "out_channels": 3, "kernel_size": 1}
    model = json.dumps({"network": {"class_path": "torch.nn.Conv2d", "init_args": own}})
    options = "--task segmentation --budgets 60 --epochs 1 --max_epochs 1 --procedures shrink"
    vcm(STUDY, options, "--model", Path(model), "--data", scenes, "--out", tmp_path).succeeded()
    [epoch] = json.loads(next(tmp_path.glob("runs/shrink/*/fit.json")).read_text())["history"]
    assert "train/cross_entropy" in epoch and "train/teacher_features" not in epoch


@pytest.mark.slow
def test_two_ranks_learn_one(defects, trained, tmp_path):
    options = "--budgets 40 --max_epochs 2 --procedures shrink --trainer.devices 2 --weights"
    vcm(STUDY, options, trained, "--data", defects, "--out", tmp_path, process=True).succeeded()
    assert int(results(tmp_path, codec="learned", split="test")[0]["images"]) == 13


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("study sweep --codec learned", "only for the shrink study"),
        (f"{STUDY} --frozen true", "frozen"),
        (f"{STUDY} --budgets 9", "budgets: 9"),
    ],
)
def test_what_it_cannot_do_is_refused(command, words, defects, trained, tmp_path):
    vcm(command, "--weights", trained, "--data", defects, "--out", tmp_path / "s").refused(words)
