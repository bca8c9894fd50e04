import json
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import packages_distributions
from io import BytesIO
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from tests.support import by_quality, results, vcm
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.deploy import Receiver, Sender
from vcm_lightning.errors import VcmError
from vcm_lightning.predictors.exported import ExportedModel


def sweep(defects, trained, folder, *options):
    vcm("study sweep --weights", trained, "--data", defects, "--out", folder, *options).succeeded()
    return folder


@pytest.fixture(scope="module")
def study(defects, trained, tmp_path_factory):
    return sweep(defects, trained, tmp_path_factory.mktemp("study"), "--send_size 40")


@pytest.fixture(scope="module")
def bundle(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    vcm("export", study, "--procedure baseline --quality 20 --onnx --out", folder).succeeded()
    return folder


@pytest.fixture(scope="module")
def tested(defects):
    catalogue = ClassificationData(defects).catalogue
    return [catalogue.listing.samples[index].path for index in catalogue.splits["test"]]


def deliver(study, bundle, images, folder, quality):
    """Sends and receives, and checks the bits and the accuracy against the study's."""
    vcm("encode", bundle, *images, "--out", folder).succeeded()
    streams = sorted(folder.iterdir())
    lines = vcm("decode", bundle, *streams).succeeded().lines()
    [row] = results(study, split="test", quality=quality, metric="top1")
    assert sum(8 * stream.stat().st_size for stream in streams) == int(row["bits"])
    right = [Path(line["file"]).stem.split("_")[0] == line["prediction"] for line in lines]
    assert np.mean(right) == float(row["value"])
    return lines


def test_the_field_gives_the_studys_figures_and_onnxruntime_agrees(study, bundle, tested, tmp_path):
    lines = deliver(study, bundle, tested, tmp_path, "20")
    spec = json.loads((bundle / "bundle.json").read_text())["receiver"]
    images = [Image.open(line["file"]).resize(spec["input_size"], Image.BILINEAR) for line in lines]
    inputs = (np.stack(images)[:, None] / 255 - spec["mean"]) / spec["std"]
    session = onnxruntime.InferenceSession(bundle / "model.onnx")
    [logits] = session.run(None, {"images": inputs.astype(np.float32)})
    assert [spec["classes"][i] for i in logits.argmax(1)] == [line["prediction"] for line in lines]


@pytest.mark.slow
def test_a_vvc_bundle(defects, trained, tested, tmp_path):
    options = "--codec vvc --qualities [37] --codec_settings.vvc", '{"preset":"faster"}'
    study = sweep(defects, trained, tmp_path / "study", *options)
    vcm("export", study, "--quality 37 --out", tmp_path / "bundle").succeeded()
    deliver(study, tmp_path / "bundle", tested, tmp_path / "sent", "37")


def test_a_bfloat16_study_is_measured_again_in_float32(study, defects, trained, tmp_path):
    rough = sweep(
        defects, trained, tmp_path / "study", "--send_size 40 --trainer.precision bf16-mixed"
    )
    vcm("export", rough, "--quality 20 --out", tmp_path / "bundle").succeeded()
    [again] = rough.glob("runs/baseline/*/float32-20")
    assert "precision: 32-true" in (again / "test.yaml").read_text()
    [exact] = study.glob("runs/baseline/*/test.npz")
    assert by_quality(again / "test.npz")[20].rows() == by_quality(exact)[20].rows()


def test_the_python_api_takes_files_and_arrays(bundle, tested):
    stream = Sender(bundle).encode(tested[0])
    assert stream == Sender(str(bundle)).encode(np.asarray(Image.open(tested[0]).convert("RGB")))
    assert Receiver(bundle).predict(stream) in Receiver(bundle).classes


@pytest.mark.parametrize("damage", [lambda whole: whole[:-30], lambda _: b"", lambda _: b"text"])
def test_a_bad_stream_is_named_and_the_others_are_done(bundle, tested, tmp_path, damage):
    stream = Sender(bundle).encode(tested[0])
    for name, content in (("a.jpg", stream), ("b.jpg", damage(stream)), ("c.jpg", stream)):
        (tmp_path / name).write_bytes(content)
    done = vcm("decode", bundle, tmp_path)
    done.refused("b.jpg")
    assert [Path(line["file"]).name for line in done.lines()] == ["a.jpg", "c.jpg"]


def test_inputs_with_one_stem_never_overwrite_each_other(bundle, tested, tmp_path):
    first, second, out = tmp_path / "in/a/x.png", tmp_path / "in/b/x.png", tmp_path / "out"
    for source, copy in zip(tested, (first, second), strict=False):
        copy.parent.mkdir(parents=True)
        shutil.copy(source, copy)
    vcm("encode", bundle, first, second, "--overwrite --out", out).refused(first, second)
    vcm("encode", bundle, second, "--out", out).refused(second, "--overwrite")
    assert (out / "x.jpg").read_bytes() == Sender(bundle).encode(first)
    vcm("encode", bundle, out / "x.jpg", "--overwrite --out", out).refused("is an input")
    vcm("encode", bundle, tmp_path / "in", "--out", out).succeeded()
    assert (out / "b" / "x.jpg").read_bytes() == Sender(bundle).encode(second)


def test_export_keeps_out_of_a_folder_in_use(study, bundle):
    vcm("export", study, "--quality 5 --out", bundle).refused(bundle, "not empty")


def test_an_interrupted_export_runs_again_but_spares_other_weights(study, bundle, tmp_path):
    weights = Path(shutil.copy(bundle / "weights.safetensors", tmp_path))
    whole = weights.read_bytes()
    weights.write_bytes(b"the user's own")
    vcm("export", study, "--quality 20 --out", tmp_path).refused(tmp_path, "not empty")
    assert weights.read_bytes() == b"the user's own"
    weights.write_bytes(whole)
    (tmp_path / ".0123.partial").write_text("{")
    vcm("export", study, "--quality 20 --out", tmp_path).succeeded()
    assert {path.name for path in tmp_path.iterdir()} == {
        path.name for path in bundle.iterdir()
    } - {"model.onnx"}


def test_results_are_utf8_in_any_locale(study, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "40×40" in vcm("recommend", study, "--max_drop 100", process=True).succeeded().out


def test_a_bundle_cannot_name_a_program_to_run(bundle, tested, tmp_path):
    program = tmp_path / "encoder"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    content = json.loads((bundle / "bundle.json").read_text())
    content["sender"] |= {
        "codec": "vvc",
        "codec_settings": {"vtm": str(program), "vtm_config": "c"},
    }
    (tmp_path / "bundle.json").write_text(json.dumps(content))
    vcm("encode", tmp_path, tested[0], "--out", tmp_path).refused("vtm and vtm_config")
    assert not (tmp_path / "ran").exists()


def test_the_light_commands_never_import_torch(study, bundle, tested, tmp_path):
    [curve] = map(str, study.glob("curves/*.csv"))
    commands = [
        ["--help"],
        ["encode", str(bundle), str(tested[0]), "--out", str(tmp_path)],
        ["recommend", str(study)],
        ["report", str(study)],
    ]
    script = (
        "import sys; from vcm_lightning.cli.main import main\n"
        f"assert not any(map(main, {commands})); main({['bdrate', curve, curve]})\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    "name", ["study.json", "images.npz", "start.ckpt", "runs/*/*/run.json", "runs/*/*/test.npz"]
)
@pytest.mark.parametrize("damage", ["cut", "hollow"])
def test_a_damaged_file_of_a_study_is_named(study, tmp_path, name, damage):
    [path] = shutil.copytree(study, tmp_path / "copy").glob(name)
    whole, stamp = path.read_bytes(), {"format_version": 1}
    if damage == "cut":
        path.write_bytes(whole[: len(whole) // 2])
    elif path.suffix == ".json":
        path.write_text(json.dumps(stamp))
    elif path.suffix == ".ckpt":
        torch.save({"vcm": stamp}, path)
    else:
        path.write_bytes(whole[:80] + bytes(40) + whole[120:])
    vcm("export", tmp_path / "copy", "--quality 20 --out", tmp_path / "bundle").refused(path)


def test_no_file_of_a_folder_is_skipped_without_a_word(bundle, tested, tmp_path):
    shutil.copy(tested[0], tmp_path / "a.png")
    (tmp_path / "b.heic").write_bytes(b"\0\0\0\x18ftypheic")
    vcm("encode", bundle, tmp_path, "--out", tmp_path / "sent").refused("b.heic")
    (tmp_path / "sent/a.jpg").rename(tmp_path / "sent/a.jpeg")
    assert len(vcm("decode", bundle, tmp_path / "sent").succeeded().lines()) == 1


def test_a_larger_image_is_brought_to_the_measured_size_and_a_smaller_one_refused(
    defects, trained, tmp_path
):
    study, bundle = sweep(defects, trained, tmp_path / "study", "--qualities 20"), tmp_path / "b"
    vcm("export", study, "--quality 20 --out", bundle).succeeded()
    stream = Sender(bundle).encode(np.zeros((192, 192), np.uint8))
    assert Image.open(BytesIO(stream)).size == (48, 48)
    with pytest.raises(VcmError, match=r"24×24.*never saw"):
        Sender(bundle).encode(np.zeros((24, 24), np.uint8))
    with pytest.raises(VcmError, match="deeper than 8 bits"):
        Sender(bundle).encode(np.ones((48, 48)) / 2)


@pytest.mark.parametrize(("side", "quality", "cause"), [(80, 20, "80×80"), (40, 5, "tables")])
def test_another_senders_stream_is_refused(bundle, tested, tmp_path, side, quality, cause):
    Image.open(tested[0]).resize((side, side)).save(tmp_path / "a.jpg", quality=quality)
    vcm("decode", bundle, tmp_path).refused("a.jpg", cause)


def test_overwrite_replaces_only_what_we_wrote(bundle, tested, tmp_path):
    source, out = tmp_path / "x.png", tmp_path / "out"
    for image in tested[:2]:
        shutil.copy(image, source)
        vcm("encode", bundle, source, "--overwrite --out", out).succeeded()
    assert (out / "x.jpg").read_bytes() == Sender(bundle).encode(tested[1])
    Image.open(source).save(out / "x.jpg", quality=95)
    theirs = (out / "x.jpg").read_bytes()
    vcm("encode", bundle, source, "--overwrite --out", out).refused("not from vcm")
    assert (out / "x.jpg").read_bytes() == theirs


def test_a_bundle_names_no_path_of_this_machine(bundle):
    for path in bundle.iterdir():
        assert not re.search(rb"\.py\b|site-packages|pytest", path.read_bytes()), path


@pytest.mark.slow
def test_tied_weights_are_exported(defects, tmp_path):
    network = "--network coat_lite_tiny --model.pretrained false --input_size 224"
    short = "--epochs 1 --qualities 20 --batch_size 2 --trainer.limit_train_batches 1"
    data = shutil.copytree(defects, tmp_path / "data", ignore=shutil.ignore_patterns("*_1?.*"))
    vcm("study sweep", network, short, "--data", data, "--out", tmp_path / "study").succeeded()
    vcm("export", tmp_path / "study", "--quality 20 --out", tmp_path / "bundle").succeeded()
    stream = Sender(tmp_path / "bundle").encode(data / "stain/stain_0.png")
    assert Receiver(tmp_path / "bundle").predict(stream) in {path.name for path in data.iterdir()}


def test_sources_that_are_smaller_than_any_safe_setting_are_passed_on(defects, trained, tmp_path):
    for path in defects.rglob("*.png"):
        (folder := tmp_path / "data/test" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(folder / f"{path.stem}.jpg", quality=25, optimize=True)
    study = sweep(tmp_path / "data", trained, tmp_path / "study", "--qualities [60,40]")
    said = vcm("export", study, "--out", tmp_path / "bundle").succeeded().out
    assert said.startswith("Send the source files")
    source = tmp_path / "data/test/stain/stain_0.jpg"
    vcm("encode", tmp_path / "bundle", source, "--out", tmp_path / "sent").succeeded()
    assert (tmp_path / "sent" / source.name).read_bytes() == source.read_bytes()
    assert vcm("decode", tmp_path / "bundle", tmp_path / "sent").lines()[0]["prediction"] == "stain"


def test_batches_and_torch_give_the_exported_graphs_answers(bundle, study, tested, tmp_path):
    streams, receiver = list(map(Sender(bundle).encode, tested)), Receiver(bundle)
    singly = [receiver.predict(stream) for stream in streams]
    assert isinstance(receiver.model, ExportedModel) and len(set(singly)) > 1
    assert receiver.predict(streams) == singly
    vcm("export", study, "--quality 20 --onnx false --out", tmp_path).succeeded()
    assert "torch==" in (tmp_path / "requirements-receiver.txt").read_text()
    assert Receiver(tmp_path).predict(iter(streams)) == singly
    vcm("decode", bundle, tested[0], "--device abacus").refused("device: abacus")


@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_an_end_imports_only_what_its_requirements_name(end, bundle, tested, tmp_path):
    (tmp_path / "a.jpg").write_bytes(Sender(bundle).encode(tested[0]))
    command = {
        "sender": ["encode", bundle, tested[0], "--out=sent"],
        "receiver": ["decode", bundle, "a.jpg"],
    }
    named = re.findall(r"(.*)==", (bundle / f"requirements-{end}.txt").read_text())
    allowed = [name.lower() for name in [*named, "vcm-lightning", "vcm_lightning"]]
    hidden = [
        module
        for module, owners in packages_distributions().items()
        if not any(owner.lower() in allowed for owner in owners)
    ]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys(set({hidden}) - sys.stdlib_module_names))\n"
        "from vcm_lightning.cli.main import main; sys.exit(main())"
    )
    assert "torch" in hidden
    subprocess.run([sys.executable, "-c", script, *command[end]], cwd=tmp_path, check=True)


def test_threads_share_one_fallback_and_take_turns_with_it(bundle):
    model, loaded, busy = Receiver(bundle).model, [], threading.Lock()

    class Fallback:
        def __init__(self):
            loaded.append(self)
            time.sleep(0.05)

        def predict(self, inputs):
            assert busy.acquire(blocking=False)
            time.sleep(0.01)
            busy.release()
            return inputs

    exported = ExportedModel(model.path, replace(model.spec, input_size=None), Fallback)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(exported.predict, [[np.zeros((17, 19), np.uint8)]] * 4))
    assert len(loaded) == 1
