import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lightning import Callback
from PIL import Image

from tests.adapters.models import frames
from tests.support import REPOSITORY, quiet_trainer, results, vcm
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.tasks import Classification

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file() and (not anchor or anchor in anchors(target)), (name, anchor)


def example(page, mark):
    """The Python example on the page that holds the mark."""
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.DOTALL)
    [block] = [block for block in blocks if mark in block]
    return block


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_the_python_script_runs_once_with_a_worker(method, defects, trained, tmp_path):
    script = example("docs/extending.md", "trainer.fit").replace('"my-images"', "data, workers=1")
    script = script.replace("speed=0.1", "speed=2").replace('"baseline.ckpt"', repr(str(trained)))
    start = "import vcm_lightning.system.hardware as h\n"
    start += f"h.START_METHOD, data = {method, str(defects)}\n"
    (tmp_path / "script.py").write_text(start + script)
    out = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert out.count("[(-1, {'top1'") == 1


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The docs' plug-ins, as a user's module in the folder where the commands run."""
    classes = {"Entropy": "extending", "MyReader": "extending", "PosterisedPng": "codecs"}
    code = [example(f"docs/{page}.md", f"class {name}(") for name, page in classes.items()]
    code.append(example("docs/models.md", "class MyModel"))
    (tmp_path / "mine.py").write_text("\n".join(code))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("mine", None)


def test_the_loss_term_changes_the_fit(mine, defects, trained):
    fit = "fit --trainer.max_epochs 1 --model.weights", trained, "--data.root", defects
    vcm(*fit, "--trainer.callbacks+=mine.Entropy").succeeded()
    [epoch] = json.loads(next(Path().rglob("fit.json")).read_text())["history"]
    assert epoch["train/entropy"] > 0
    expected = epoch["train/cross_entropy"] + 0.1 * epoch["train/entropy"]
    assert epoch["train/loss"] == pytest.approx(expected)


def test_the_codec_is_measured_by_its_files(mine, defects, trained):
    test = "test --data.codec.class_path mine.PosterisedPng --data.qualities [1] --ckpt_path"
    row = vcm(test, trained, "--data.root", defects).rows()[-1]
    data, sizes = ClassificationData(defects).catalogue, []
    for index in data.splits["test"]:
        Image.open(defects / data.names[index]).point(lambda value: value & 128).save("a.png")
        sizes.append(Path("a.png").stat().st_size)
    assert (row["codec"], int(row["bits"])) == ("posterised_png", 8 * sum(sizes))


def test_the_reader_serves_a_fit_and_a_study(mine, defects, trained):
    shutil.copytree(defects, "data")
    rows = [
        f"{path.parent.name}/{path.name},{path.parent.name}" for path in defects.glob("*/*_?.*")
    ]
    Path("data/labels.csv").write_text("\n".join(["file,label", *rows]))
    test = vcm("test --data.reader mine.MyReader --data.root data --ckpt_path", trained).rows()
    study = "study sweep --reader.class_path mine.MyReader --data data --out study --weights"
    vcm(study, trained).succeeded()
    assert test[0]["images"] == results(Path("study"), split="test")[0]["images"] == "8"


def test_the_predictor_is_studied(mine):
    data = frames(Path("frames"))
    vcm("study sweep --predictor mine.MyModel --qualities 5 --out study --data", data).succeeded()
    pristine, coded = (float(row["value"]) for row in results(Path("study"), split="test"))
    assert pristine == 1 > coded


def test_a_schedule_is_any_function_of_the_epoch(defects, trained, tmp_path):
    class Halving(Callback):
        def setup(self, trainer, pl_module, stage):
            trainer.datamodule.schedule = lambda epoch: 40 >> epoch

    trainer = quiet_trainer(tmp_path, callbacks=[Halving()], max_epochs=3)
    trainer.fit(Classification(weights=trained), ClassificationData(defects))
    assert trainer.callback_metrics["train/quality"] == 10


def test_the_codec_and_feature_stream_examples():
    ramp = np.add.outer(np.arange(49), np.arange(49))
    maps = [np.sin(np.arange(64 * 49, dtype=np.float32) / 500).reshape(64, 7, 7)]
    names = {"image": ramp.astype(np.uint8), "maps": maps, "model_digest": b"mine"}
    exec(example("docs/codecs.md", "codec.encode"), names)
    assert np.abs(names["decoded"] - ramp).mean() < 3
    exec(example("docs/feature-stream.md", "FeatureCoder"), names)
    assert names["size"] == (200, 200) and np.abs(names["maps"][0] - maps[0]).mean() < 0.02


def test_the_sender_and_receiver_example(defects, trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    vcm("study sweep --qualities 90 --out study --data", defects, "--weights", trained).succeeded()
    vcm("export study --quality 90 --out bundle").succeeded()
    Path("new-frames").mkdir()
    Image.open(defects / "stain/stain_0.png").save("new-frames/Cr_1.bmp")
    exec(example("docs/deploy.md", "Receiver("), {})
    assert capsys.readouterr().out == "stain\n"
