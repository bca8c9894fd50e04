"""What holds for every model from elsewhere."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.adapters.models import COLOURS, KINDS, frames, words
from tests.support import results, summary, vcm
from vcm_lightning.deploy import Receiver, Sender
from vcm_lightning.deploy.ends import as_measured
from vcm_lightning.deploy.loading import load_model

QUICK = {
    "classification": {"transformers-bgr", "onnx-nhwc"},
    "segmentation": {"onnx-masks", "predictor"},
    "detection": {"transformers", "ultralytics"},
}
CASES = [
    pytest.param(task, kind, marks=() if kind in QUICK[task] else pytest.mark.slow)
    for task, kinds in KINDS.items()
    for kind in kinds
]

NEED_TORCH = {
    ("classification", "transformers-bgr"),
    ("segmentation", "transformers"),
    ("detection", "transformers"),
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return frames(tmp_path_factory.mktemp("frames"), 4)


@pytest.mark.parametrize(("task", "kind"), CASES)
def test_it_answers_as_in_its_own_library_from_study_to_bundle(task, kind, images, tmp_path):
    (tmp_path / "source").mkdir()
    options, own_answer = KINDS[task][kind](tmp_path / "source")
    study, bundle = tmp_path / "study", tmp_path / "bundle"
    states_task = not kind.startswith("onnx")
    vcm(
        "study sweep --qualities 40 --threshold 0.2",
        "" if states_task else f"--task {task}",
        *(*words(options), "--data", images, "--out", study),
    ).succeeded()
    assert (summary(study)["task"], summary(study)["reference"]) == (task, "pristine")
    pristine, coded = results(study, split="test")
    assert (pristine["metric"], float(pristine["value"])) == ("agreement", 1)
    exported = vcm("export", study, "--quality 40 --out", bundle).succeeded()
    assert (bundle / "receiver.onnx").exists() == (
        (task, kind) not in NEED_TORCH and kind != "predictor"
    ), exported.err
    shutil.rmtree(tmp_path / "source")
    assert str(tmp_path) not in "".join(p.read_text() for p in bundle.rglob("*.json"))

    sender, receiver = Sender(bundle), Receiver(bundle, options.get("predictor"))
    tested = [
        images / line.split('"')[1]
        for line in (study / "splits.csv").read_text().splitlines()
        if "test" in line
    ]
    assert sum(8 * len(sender.encode(path)) for path in tested) == int(coded["bits"])
    assert list(receiver.classes) == COLOURS
    for path in tested[:2]:
        image = Image.open(path)
        pixels, expected = as_measured(receiver.bundle, np.asarray(image)), own_answer(image)
        [answer] = receiver.model.predict([pixels])
        if task == "detection":
            nearest = np.abs(answer[:, None] - expected).max(2).min(0)
            # Random weights give scores so alike that rounding decides among the last of 100.
            assert len(answer) == len(expected) > 0 and np.mean(nearest < 0.01) > 0.8
        elif task == "segmentation":
            assert len(np.unique(expected)) > 1 and np.mean(answer == expected) > 0.99
        elif kind == "predictor":
            assert answer == expected
        else:
            model = load_model(bundle, receiver.bundle.spec)
            logits = model(torch.tensor(model.spec.receive(pixels))[None])[0]
            assert answer == logits.argmax()
            assert logits.numpy() == pytest.approx(expected, abs=0.02 * float(np.ptp(expected)))
