"""Files that are too large, too deep or wrongly filled in get one line that names the cause."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests.detection_support import write_blank
from vcm_lightning.cli import study
from vcm_lightning.cli.main import main
from vcm_lightning.datasets.classification.imagenet import validation_classes
from vcm_lightning.datasets.segmentation.mask_names import read_names
from vcm_lightning.deploy import Receiver, Sender, ends
from vcm_lightning.deploy.bundle import Bundle, SenderSpec
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging import images
from vcm_lightning.imaging.images import PixelRule
from vcm_lightning.imaging.resize_crop import IMAGENET_CROP, ResizeCrop
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.results.curve_file import read_curve
from vcm_lightning.system.yaml_file import read_yaml

DOUBLING = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(20))


@pytest.fixture
def bundle(tmp_path):
    spec = ModelSpec("classification", "cnn3", ("a", "b"), (32, 32), (0.5,), (0.25,))
    Bundle(SenderSpec("jpeg", {}, 30, PixelRule(), ResizeCrop()), spec).write(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "read", [read_yaml, read_curve, read_names, lambda path: Bundle.read(path.parent)]
)
def test_a_large_file_is_refused(tmp_path, read):
    with (tmp_path / "bundle.json").open("wb") as file:
        file.truncate(11 * 10**6)
    with pytest.raises(VcmError, match=r"bundle\.json: larger than the limit"):
        read(tmp_path / "bundle.json")


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_yaml, DOUBLING, "50,000 values"),
        (read_yaml, f"a: &a {'x' * 5000}\nb: [{'*a,' * 200}]", "1 MB"),
        (read_yaml, "a: &a [*a]", "inside its own anchor"),
        (read_yaml, "[" * 40, "32 levels"),
        (read_yaml, "out: a\nseeds: 1\nout: b", "line 3 sets 'out' a second time"),
        (read_yaml, "a:\n\tb: 1", "line 2: not valid YAML"),
        (read_curve, "qp,avg_bpp,end_accuracy\n22,,9\n27,2,8\n32,1,7", "line 2: avg_bpp is ''"),
        (read_names, "a,0.0,0.0,0.0\nb,128.0,64.0,0.0", "whole numbers"),
        (read_names, "\n".join(map(str, range(10_001))), "10,000 classes"),
        (lambda path: validation_classes([], path, []), "label\nn01440764", "line 1"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_fault_is_named(tmp_path, read, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(VcmError, match=f"file.*{message}"):
        read(tmp_path / "file")


@pytest.mark.parametrize("words", [["FILE"], ["sweep", "--config", "FILE"], ["--config=FILE"]])
def test_a_studys_yaml_as_notepad_saves_it(tmp_path, monkeypatch, words):
    text = "\ufeffstudy: sweep\r\ndata: Käfer\r\nout: 2024-05-06\r\nseeds: &n [1]\r\nepochs: 2\r\n"
    (tmp_path / "a.yaml").write_bytes(text.encode())
    runs = []
    engine = SimpleNamespace(run_study=runs.append, identify_model=lambda options: None)
    monkeypatch.setattr(study, "import_for_good", lambda _: engine)
    words = [word.replace("FILE", str(tmp_path / "a.yaml")) for word in words]
    study.study([*words, "--epochs", "3"])
    assert [(o.data, o.out, o.epochs) for o in (run.options for run in runs)] == [
        ("Käfer", "2024-05-06", 3)
    ]
    (tmp_path / "a.yaml").write_text("[" * 40)
    with pytest.raises(VcmError, match="32 levels"):
        study.study(words)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"jpeg"', '"JPEG"', "'JPEG' is not one of jpeg"),
        ('"quality": 30,', "", "missing required field `quality`"),
        ('"grey": false', '"grey": "false"', "Expected `bool`.*sender.pixels.grey"),
        ("0.5", "NaN", "receiver.mean"),
        ("32", "20000", "input_size.*not a size"),
    ],
)
def test_a_wrong_field_of_a_bundle_is_named(bundle, old, new, message):
    path = bundle / "bundle.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(VcmError, match=rf"bundle\.json: damaged \(.*{message}"):
        Bundle.read(bundle)


def test_a_bundle_of_version_1_opens(bundle):
    newest, content = Bundle.read(bundle), json.loads((bundle / "bundle.json").read_text())
    del content["sender"]["scale"], content["sender"]["grey"]
    (bundle / "bundle.json").write_text(json.dumps(content | {"format_version": 1}))
    assert Bundle.read(bundle) == newest


def test_neither_end_takes_a_stream_above_the_limit(bundle, monkeypatch, capsys):
    monkeypatch.setattr(ends, "load_receiver", lambda *_: None)
    with (bundle / "huge.jpg").open("wb") as file:
        file.truncate(501 * 10**6)
    assert main(["decode", str(bundle), str(bundle / "huge.jpg")]) == 1
    assert capsys.readouterr().err.endswith("huge.jpg: larger than the limit of 500 MB\n")
    monkeypatch.setattr(ends, "STREAM_MEGABYTES", 1e-4)
    write_blank(bundle / "a.png")
    with pytest.raises(VcmError, match=r"a\.png: the stream is larger than the limit"):
        Sender(bundle).encode(bundle / "a.png")
    with pytest.raises(VcmError, match="the stream is larger than the limit"):
        Receiver(bundle).labels(bytes(101))


def test_the_sender_prints_any_name_and_goes_on_after_a_link_to_itself(bundle):
    folder, name = bundle / "images", os.fsdecode(b"caf\xe9")
    write_blank(folder / "a.png")
    shutil.move(folder / "a.png", folder / f"{name}.png")
    (folder / "a.png").symlink_to("a.png")
    command = [sys.executable, "-m", "vcm_lightning", "encode", bundle, folder, "--out", bundle]
    strict = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}  # As in most locales.
    done = subprocess.run(command, capture_output=True, env=strict)
    assert done.stdout == bytes(bundle / f"{name}.jpg") + b"\n"
    assert done.stderr.count(b"\n") == 1 and b"a.png" in done.stderr


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_image_is_refused_before_it_is_decoded_or_enlarged(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 13100 13100 255 ")
    with pytest.raises(VcmError, match=r"a\.pgm: larger than the limit"):
        PixelRule().read(tmp_path / "a.pgm")
    with pytest.raises(VcmError, match="1×3000 would be resized"):
        IMAGENET_CROP.apply(np.zeros((3000, 1), np.uint8))


def test_a_large_image_comes_out_the_same_in_bands(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(7, 9, 4), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    whole = PixelRule().read(tmp_path / "a.png")
    monkeypatch.setattr(images, "_BAND_VALUES", 20)
    assert np.array_equal(PixelRule().read(tmp_path / "a.png"), whole)
