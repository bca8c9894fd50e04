"""A classifier from elsewhere, with its classes in another order than the folders'."""

import json
import os
import shutil

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from tests.support import TinyNetwork, pillow_jpeg, results, vcm, weights_in
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.deploy import Receiver, Sender
from vcm_lightning.errors import VcmError
from vcm_lightning.networks.cnn3 import Cnn3
from vcm_lightning.tasks import Classification

CLASSES = ["stain", "scratch", "pitting", "crazing"]
STATED = f"--classes [{','.join(CLASSES)}] --input_size 48 --mean [0.5] --std [0.25]"


@pytest.fixture(scope="module")
def network(trained):
    state = {k.removeprefix("model.network."): v for k, v in weights_in(trained).items()}
    network = Cnn3(4, planes=1).eval()
    network.load_state_dict({k: v.flip(0) if "classifier.4" in k else v for k, v in state.items()})
    return network


def saved(network, path):
    if (
        path.suffix == ".onnx"
    ):  # With torch's defaults: a fixed batch, and weights in a second file.
        torch.onnx.export(network, (torch.zeros(2, 1, 48, 48),), path, verbose=False)
    elif path.suffix == ".pth":
        torch.save({"epoch": 3, "state_dict": network.state_dict(prefix="module.")}, path)
    else:
        save_file(network.state_dict(), path)
    return "--weights", path, "" if path.suffix == ".onnx" else "--network cnn3"


@pytest.mark.parametrize("name", ["own.pth", "own.safetensors", "own.onnx"])
def test_it_scores_and_deploys_as_it_does_on_its_own(network, defects, tmp_path, name):
    study, catalogue = tmp_path / "study", ClassificationData(defects).catalogue
    weights = saved(network, tmp_path / name)
    vcm(
        "study sweep --qualities [50]", STATED, *weights, "--data", defects, "--out", study
    ).succeeded()
    paths = [catalogue.listing.samples[index].path for index in catalogue.splits["test"]]
    images = torch.tensor(np.stack([pillow_jpeg(path, 50)[0] for path in paths]))[:, None]
    expected = [CLASSES[index] for index in network((images / 255 - 0.5) / 0.25).argmax(1)]
    right = sum(path.parent.name == label for path, label in zip(paths, expected, strict=True))
    [row] = results(study, split="test", quality="50", metric="top1")
    assert float(row["value"]) == right / 13 > 0.5
    for path in tmp_path.glob("own.*"):
        path.unlink()
    vcm("export", study, "--quality 50 --out", tmp_path / "bundle").succeeded()
    sender, receiver = Sender(tmp_path / "bundle"), Receiver(tmp_path / "bundle")
    assert [receiver.predict(sender.encode(path)) for path in paths] == expected


@pytest.mark.parametrize(
    ("stated", "named"),
    [
        ("", "classes, input_size, mean, std"),
        (STATED.replace("--mean [0.5]", ""), "its mean"),
        (STATED.replace("stain", "rust"), "'stain'"),
        (STATED.replace("stain", "stain,rust"), "does not fit"),
    ],
)
def test_nothing_is_guessed(network, defects, tmp_path, stated, named):
    weights = saved(network, tmp_path / "own.pth")
    vcm("study sweep", stated, *weights, "--data", defects, "--out", tmp_path / "out").refused(
        named
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("in_a_file", [False, True])
def test_names_that_yaml_takes_for_other_things_stay_names(network, defects, tmp_path, in_a_file):
    names = ["no", "010", "null", "1.50"]
    for old, new in zip(CLASSES, names, strict=True):
        shutil.copytree(defects / old, tmp_path / "data" / new)
    listed, study = f"[{','.join(names)}]", tmp_path / "study"
    (tmp_path / "study.yaml").write_text(f"classes: {listed}")
    given = ("--config", tmp_path / "study.yaml") if in_a_file else (f"--classes={listed}",)
    vcm(
        *("study sweep --qualities [50] --input_size 48 --mean [0.5] --std [0.25]", *given),
        *(*saved(network, tmp_path / "own.pth"), "--data", tmp_path / "data", "--out", study),
    ).succeeded()
    assert json.loads((study / "study.json").read_text())["card"]["classes"] == names
    assert float(results(study, split="test", quality="50", metric="top1")[0]["value"]) > 0.5


def test_other_weights_under_the_same_name_are_refused(network, defects, tmp_path):
    path = tmp_path / "own.safetensors"
    command = "study sweep --qualities [50]", STATED, *saved(network, path), "--data", defects
    vcm(*command, "--out", tmp_path / "study").succeeded()
    before = path.stat()
    saved(Cnn3(4, planes=1), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    vcm(*command, "--out", tmp_path / "study").refused("weights changed")


def test_averaged_weights_are_taken_as_timm_takes_them(network, defects, tmp_path):
    both = {"state_dict": Cnn3(4, planes=1).state_dict(), "state_dict_ema": network.state_dict()}
    torch.save(both, tmp_path / "best.pth.tar")
    options = "--network cnn3 --weights", tmp_path / "best.pth.tar", "--data", defects
    vcm("study sweep --qualities 50", STATED, *options, "--out", tmp_path / "study").succeeded()
    state = weights_in(tmp_path / "study/start.ckpt")
    torch.testing.assert_close(state, network.state_dict(prefix="model.network."))


def test_a_trained_module_has_its_own_normalisation_or_is_refused(defects):
    data = ClassificationData(defects).catalogue
    task = Classification(timm.create_model("test_vit", num_classes=4), classes=CLASSES)
    task.build(data, "test")
    assert (task.model.spec.mean, task.model.spec.input_size) == ((0.5,) * 3, (160, 160))
    with pytest.raises(VcmError, match="input_size, mean, std"):
        Classification(TinyNetwork(), classes=CLASSES).build(data, "test")
