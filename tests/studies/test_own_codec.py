"""A researcher's codec, from a study to a bundle and to the files for her paper."""

import csv
import json
import shutil
import subprocess
import sys
from io import StringIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from tests.adapters.models import frames
from tests.support import pillow_jpeg, results, summary, vcm
from vcm_lightning import codecs
from vcm_lightning.codecs import Jpeg, create_codec, load_codec
from vcm_lightning.errors import VcmError
from vcm_lightning.reports.blocks import Table
from vcm_lightning.reports.files import as_csv, as_latex
from vcm_lightning.studies.engine.fidelity import compare

# It counts downwards, as a QP does, and its decoder has to be told.
PROGRAM = """
import sys, zlib
mode, source, target, shift = sys.argv[1:]
content = open(source, "rb").read()
if mode == "decode":
    content = zlib.decompress(content)
*header, pixels = content.split(b"\\n", 3)
table = [(v << int(shift)) % 256 if mode == "decode" else v >> int(shift) for v in range(256)]
content = b"\\n".join([*header, pixels.translate(bytes(table))])
open(target, "wb").write(content if mode == "decode" else zlib.compress(content))
"""
CLASS = "tests.studies.test_own_codec.MyJpeg"
AWKWARD = ["a_b & c% #1 {x} $ ~^\\", "[é] ±ß 猫 <|>", "=1+1", "*−3×4\n\nq"]


class MyJpeg(Jpeg):
    name = "my_jpeg"


class Padding(Jpeg):
    name = "padding"

    def decode(self, stream):
        return np.pad(super().decode(stream), [(0, 2), (0, 6), (0, 0)])


def commands(folder, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "shift.py").write_text(PROGRAM)
    words = {
        mode: [sys.executable, "-SI", "shift.py", mode, "{input}", "{output}", "{quality}"]
        for mode in ("encode", "decode")
    }
    content = {"name": "shift", "suffix": ".z", "qualities": [2, 6], "images": ".ppm"}
    (folder / "mine.yaml").write_text(json.dumps(content | words | changes))
    return folder / "mine.yaml"


@pytest.fixture(autouse=True)
def as_a_new_process(monkeypatch):
    monkeypatch.setattr(codecs, "_own", {})


@pytest.fixture(scope="module")
def study(defects, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    options = f"--codec [jpeg,{CLASS},{commands(folder / 'codec')}] --fidelity --max_drop 60"
    vcm(
        "study sweep", options, "--weights", trained, "--data", defects, "--out", folder / "study"
    ).succeeded()
    return folder / "study"


def figures(study, codec, metric):
    rows = results(study, codec=codec, split="test", metric=metric)
    return {row["quality"]: (row["bits"], row["value"]) for row in rows}


def test_a_class_is_measured_as_a_built_in_codec_is(study):
    assert figures(study, "my_jpeg", "top1") == figures(study, "jpeg", "top1")
    assert list(figures(study, "shift", "top1")) == ["pristine", "2", "6"]
    assert list(summary(study)["codecs"]) == ["jpeg", "my_jpeg", "shift"]


@pytest.mark.parametrize(("name", "quality"), [("shift", 2), ("my_jpeg", 30)])
def test_a_bundle_takes_the_codec_again_and_never_names_it(study, defects, tmp_path, name, quality):
    source = study.parent / "codec/mine.yaml" if name == "shift" else CLASS
    bundle, sent = tmp_path / "bundle", tmp_path / "sent"
    vcm("export", study, f"--codec {name} --quality {quality} --out", bundle).succeeded()
    assert not any(word in (bundle / "bundle.json").read_text() for word in ("shift.py", "MyJpeg"))
    with (study / "splits.csv").open() as file:
        images = [defects / row["file"] for row in csv.DictReader(file) if row["split"] == "test"]
    vcm("encode", bundle, *images, "--out", sent).refused(name, "--codec")
    vcm("encode", bundle, *images, "--out", sent, "--codec", source).succeeded()
    bits, top1 = figures(study, name, "top1")[str(quality)]
    assert 8 * sum(path.stat().st_size for path in sent.iterdir()) == int(bits)
    lines = vcm("decode", bundle, sent, "--codec", source).succeeded().lines()
    assert np.mean([line["prediction"] in line["file"] for line in lines]) == float(top1)
    vcm("decode", bundle, sent, "--codec webp").refused(name)


def test_psnr_is_scikit_images(study, defects):
    with (study / "splits.csv").open() as file:
        paths = [defects / row["file"] for row in csv.DictReader(file) if row["split"] == "test"]
    each = [
        peak_signal_noise_ratio(np.asarray(Image.open(p)), pillow_jpeg(p, 10)[0]) for p in paths
    ]
    assert float(figures(study, "jpeg", "psnr")["10"][1]) == pytest.approx(np.mean(each))
    assert not figures(study, "jpeg", "ms_ssim")  # The images are too small.


def test_ms_ssim_of_a_change_in_brightness_is_its_last_scales_luminance_term():
    dark, light = (np.full((176, 180, 3), level, np.uint8) for level in (60, 120))
    term = (2 * 60 * 120 + 2.55**2) / (60**2 + 120**2 + 2.55**2)
    assert compare(dark, light)[1] == pytest.approx(term**0.1333, abs=2e-3)


def test_a_report_draws_an_added_curve_without_running_the_codec(study, tmp_path):
    rows = results(study, codec="jpeg", split="test", metric="top1")[1:]
    lines = (f"{float(row['bpp']) / 2},{row['value']}" for row in rows)
    (curve := tmp_path / "curve.csv").write_text("\n".join(["bpp,value", *lines]))
    copy = shutil.copytree(study, tmp_path / "study")
    manifest = copy / "study.json"
    manifest.write_text(manifest.read_text().replace("mine.yaml", "gone.yaml"))
    vcm("report", copy, f"--add <b>Paper={curve}").succeeded()
    assert "&lt;b&gt;Paper" in (copy / "report.html").read_text()
    assert '"<b>Paper","−50.0% (no interval)"' in (copy / "tables/bd-rates.csv").read_text()
    vcm("report", copy, "--add", curve).refused("NAME=FILE")
    curve.write_text("bpp,value,metric\n1,0.5,miou\n2,0.6,miou\n")
    vcm("report", copy, f"--add other={curve}").refused("curve.csv", "top1")


def test_the_page_answers_first_and_its_plots_are_a_column_wide(tmp_path):
    study, model = tmp_path / "study", "--predictor tests.adapters.models.Tint --max_drop 30"
    vcm("study sweep --data", frames(tmp_path / "frames"), "--out", study, model).succeeded()
    top = (study / "report.html").read_text().partition("<h2>")[0]
    assert all(words in top for words in ("Size to send", "96×64", "as it arrives", "the source"))
    plot = study / "figures/what-each-setting-costs-and-keeps.svg"
    assert all(
        words in plot.read_text()
        for words in ("Bytes an image", "Agreement", "The limit", "Recommended")
    )
    assert b"/MediaBox [ 0 0 248.4 " in plot.with_suffix(".pdf").read_bytes()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_and_figure_compiles(study, tmp_path):
    (tmp_path / "awkward.tex").write_text(as_latex(Table("", AWKWARD, [AWKWARD[::-1], AWKWARD])))
    parts = [rf"\input{{{path}}}" for path in [*study.glob("tables/*.tex"), "awkward.tex"]]
    parts += [rf"\includegraphics{{{path}}}" for path in study.glob("figures/*.pdf")]
    body = "\n\n".join([r"\documentclass{article}\usepackage{graphicx}\begin{document}", *parts])
    (tmp_path / "paper.tex").write_text(body + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    assert not subprocess.run(command, cwd=tmp_path).returncode and len(parts) > 8


@given(st.text(min_size=1))
def test_any_text_stays_text_in_a_table(text):
    table = Table("", ["name", "size"], [[text, "1,234"]])
    latex = as_latex(table).splitlines()
    assert len(latex) == 7 and latex[4].replace(r"\&", "").count("&") == 1
    assert max(map(ord, latex[4])) < 256
    [_, (name, size)] = csv.reader(StringIO(as_csv(table), newline=""))
    assert size == "1234" and not name.startswith(("=", "@"))


def test_a_changed_program_is_another_codec(tmp_path):
    before = create_codec(load_codec(str(commands(tmp_path)))).describe()
    (tmp_path / "shift.py").write_text(
        PROGRAM.replace("compress(content))", "compress(content, 1))")
    )
    codecs._own.clear()
    assert create_codec(load_codec(str(tmp_path / "mine.yaml"))).describe() != before


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "jpeg"}, "built in"),
        ({"name": "../x"}, "plain `name`"),
        ({"qualities": [1.5]}, "qualities"),
        ({"encode": ["cp", {"input": None}]}, "in quotes"),
        ({"decode": ["cp", "{input}"]}, "lacks {output}"),
        ({"encode": ["no-such-program", "{input}", "{output}"]}, "cannot be run"),
        ({"decode": ["cp", "{input}", "{output}"]}, "did not write a .ppm"),
        ({"decode": [sys.executable, "-c", "1/0", "{input}", "{output}"]}, "ZeroDivisionError"),
        ("tests.support.Witness", "not a subclass"),
        ("tests.nothing.Here", "cannot be imported"),
        ("tests.studies.test_own_codec.Padding", "of 256×192"),
    ],
)
def test_a_bad_codec_is_refused_before_anything_is_written(defects, tmp_path, changes, words):
    codec = changes if isinstance(changes, str) else commands(tmp_path, **changes)
    vcm("study sweep --codec", codec, "--data", defects, "--out", tmp_path / "x").refused(words)
    assert not (tmp_path / "x").exists()


def test_a_receiver_needs_no_encoder(tmp_path):
    stream = create_codec(load_codec(str(commands(tmp_path)))).encode(np.full((4, 4), 200, "u1"), 6)
    codec = create_codec(load_codec(str(commands(tmp_path, encode=["gone", "{input}{output}"]))))
    assert codec.at(codec.check_quality(6)).decode(stream).tolist() == [[192] * 4] * 4
    with pytest.raises(VcmError, match="gone"):
        codec.describe()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "shrink --max_epochs 1 --budgets [900,500] --datamodule.workers 1",
        "finetune --procedures [t1,da] --max_epochs 1 --speed 1 --trainer.devices 2",
        "steel --procedures augmented --epochs 1",
    ],
)
def test_the_other_studies_take_commands(defects, trained, tmp_path, options):
    paths = "--weights", trained, "--data", defects, "--out", tmp_path / "study"
    vcm(f"study {options} --codec", commands(tmp_path), *paths).succeeded()
    assert {row["codec"] for row in results(tmp_path / "study")} == {"shift"}


@pytest.mark.slow
def test_a_features_study_takes_commands_that_code_frames(shapes, detector, tmp_path):
    copy = ["cp", "{input}", "{output}"]
    codec = commands(tmp_path, encode=copy, decode=copy, takes_frames=True, qualities=[1])
    paths = "--weights", detector, "--data", shapes, "--out", tmp_path / "study"
    vcm("study features --procedures feature_anchor --codec", codec, *paths).succeeded()
    rows = results(tmp_path / "study", procedure="feature_anchor", split="test", metric="map50")
    assert float(rows[1]["value"]) == pytest.approx(float(rows[0]["value"]), abs=0.03)
