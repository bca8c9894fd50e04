"""What each released version wrote, on generated images, has to keep opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.formats.write_sample import MAPS, RAMP, RED, coder
from tests.support import results, vcm
from vcm_lightning.codecs import CODECS, create_codec


@pytest.fixture(params=["0.2.0", "0.3.0", "0.4.0", "0.5.0"])
def inside_the_sample(request, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_study_gives_its_results_and_its_checkpoint_the_same_bundle(inside_the_sample):
    study = Path("study")
    rows, exported = results(study), json.loads(Path("bundle/bundle.json").read_text())
    vcm("report study").succeeded()
    assert results(study) == rows
    point = "--procedure {measured[procedure]} --quality {sender[quality]}".format(**exported)
    vcm("export study --out again", point).succeeded()
    for name in ("bundle", "again"):
        vcm(f"encode {name} images --out {name}-sent").succeeded()
    files = [
        {path.name: path.read_bytes() for path in Path(folder).rglob("*.jpg")}
        for folder in ("sent", "bundle-sent", "again-sent")
    ]
    assert files[0] == files[1] == files[2] != {}
    answers = [json.loads(line) for line in Path("answers.jsonl").read_text().splitlines()]
    assert vcm("decode bundle sent").lines() == vcm("decode again sent").lines() == answers
    assert len({answer["prediction"] for answer in answers}) > 1


def test_streams_decode(inside_the_sample):
    for name, kind in CODECS.items():
        decoded = kind().decode(Path("streams", name).read_bytes())
        assert np.abs(decoded.astype(int) - RAMP).mean() < 3, name
    for name in ("vvc", "uniform"):
        [maps], size = coder(create_codec(name)).decode(Path(f"streams/{name}.vcf").read_bytes())
        assert size == (160, 130) and np.abs(maps - MAPS).max() < 0.05


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("steel", ["PSNR and SSIM", "Training curves", "wrong at some quality"]),
        ("features", ["What each end costs", "The frames that are sent", "Open Images mAP"]),
    ],
)
def test_the_other_studies_give_their_results_and_their_whole_page(tmp_path, name, parts):
    shutil.unpack_archive(Path(__file__).with_name("0.3.0-results.zip"), tmp_path)
    study = tmp_path / name
    rows = results(study)
    (study / "results.csv").unlink()
    vcm("report", study).succeeded()
    for now, then in zip(results(study), rows, strict=True):
        assert float(now.pop("value")) == pytest.approx(float(then.pop("value")), abs=1e-12)
        assert now == then
    page = (study / "report.html").read_text("utf-8")
    assert [part for part in parts if part in page] == parts


def test_a_video_study_gives_its_results_and_its_stream_the_same_answers(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.5.0-video.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    rows = results(Path("study"))
    vcm("report study").succeeded()
    assert results(Path("study")) == rows
    vcm("export study --procedure shrink --out again").succeeded()
    answers = [json.loads(line) for line in Path("answers.jsonl").read_text().splitlines()]
    for bundle in ("bundle", "again"):
        assert vcm(f"decode {bundle} sent --predictor {RED}").lines() == answers
    assert len(answers) == 200


def test_a_learned_bundle_writes_the_same_streams_and_gives_the_same_answers(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.6.0-learned.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    vcm("encode bundle images --out again").succeeded()
    then, now = ([p.read_bytes() for p in sorted(Path(f).iterdir())] for f in ("sent", "again"))
    answers = [json.loads(line) for line in Path("answers.jsonl").read_text().splitlines()]
    assert now == then and vcm("decode bundle sent").lines() == answers
    assert len({answer["prediction"] for answer in answers}) > 1
