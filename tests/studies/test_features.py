"""A features study from its command to a deployed bundle, with real VVC."""

import csv
import shutil

import numpy as np
import pytest

from tests.support import by_quality, results, summary, vcm
from vcm_lightning.results.folder import StudyFolder

QUICK = "--qualities [22,42] --max_epochs 4 --channels 12"
PRESET = '--codec_settings {"vvc":{"preset":"faster"}}'


def run(shapes, detector, out, *more):
    common = "--data", shapes, "--out", out, "--weights", detector
    return vcm("study features", QUICK, PRESET, *common, *more)


@pytest.fixture(scope="module")
def study(shapes, detector, tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    run(shapes, detector, folder).succeeded()
    return folder


def exported(study, folder, procedure, quality):
    vcm(
        "export", study, "--out", folder, f"--procedure {procedure} --quality {quality}"
    ).succeeded()
    return folder


@pytest.mark.slow
def test_every_procedure_is_reported_coded_and_uncoded(study):
    rows = results(study, split="test", metric="map50")
    tested = {name: [] for name in summary(study)["procedures"]}
    for row in rows:
        tested[row["procedure"]].append(row["quality"])
    by_qp = "image_anchor", "feature_anchor", "emsfc", "emsfc_bottom_up", "emsfc_rate_aware"
    assert tested == {"msfc": ["pristine", "8", "4", "2"]} | {
        name: ["pristine", "22", "42"] for name in by_qp
    }
    assert {row["pixels"] for row in rows} == {str(64 * 48 * int(rows[0]["images"]))}
    values = {(row["procedure"], row["quality"]): float(row["value"]) for row in rows}
    assert values["feature_anchor", "pristine"] == pytest.approx(values["image_anchor", "pristine"])
    assert values["feature_anchor", "22"] == pytest.approx(
        values["image_anchor", "pristine"], abs=0.1
    )
    bits = {row["quality"]: int(row["bits"] or 0) for row in rows if row["procedure"] == "msfc"}
    samples = int(rows[0]["images"]) * 12 * 2 * 2
    assert (bits["8"] - bits["4"], bits["4"] - bits["2"]) == (4 * samples, 2 * samples)


@pytest.mark.slow
def test_the_page_and_compressai_visions_file(study):
    page = (study / "report.html").read_text()
    for title in ("The frames that are sent", "What each end costs", "without parameter sets"):
        assert title in page
    with (study / "curves/compressai_vision/emsfc_vvc_seed0.csv").open() as file:
        theirs = [(r["qp"], r["avg_bpp"], float(r["end_accuracy"])) for r in csv.DictReader(file)]
    ours = results(study, procedure="emsfc", split="test", metric="map50")[1:]
    assert theirs == [(r["quality"], r["bpp"], 100 * float(r["value"])) for r in ours]


@pytest.mark.parametrize(
    ("procedure", "quality"),
    [
        ("emsfc_bottom_up", 22),
        ("emsfc_rate_aware", 22),
        ("msfc", 4),
        ("feature_anchor", 42),
        ("image_anchor", 22),
    ],
)
@pytest.mark.slow
def test_a_bundle_reproduces_the_study(study, shapes, tmp_path, procedure, quality):
    bundle, records = exported(study, tmp_path / "bundle", procedure, quality), StudyFolder(study)
    outcome = by_quality(records.first_seeds()[procedure].folder / "test.npz")[quality]
    images = [shapes / name for name in records.images["names"][outcome.images]]
    streams = (
        vcm("encode", bundle, *images, "--out", tmp_path / "sent").succeeded().out.splitlines()
    )
    assert [8 * (tmp_path / name).stat().st_size for name in streams] == outcome.bits.tolist()
    lines = vcm("decode", bundle, tmp_path / "sent", process=procedure == "emsfc_bottom_up").lines()
    found = [
        [*d["box"], d["score"], outcome.classes.index(d["class"])]
        for line in lines
        for d in line["prediction"]
    ]
    assert found
    np.testing.assert_allclose(found, outcome.detections[:, 1:], atol=2e-3)


@pytest.mark.slow
def test_streams_from_another_bundle_or_cut_short_are_refused(study, shapes, tmp_path):
    ours, other = (exported(study, tmp_path / n, n, 22) for n in ("emsfc", "emsfc_bottom_up"))
    vcm("encode", ours, next(shapes.rglob("*.[jp][pn]g")), "--out", tmp_path / "sent").succeeded()
    [stream] = (tmp_path / "sent").iterdir()
    vcm("decode", other, stream).refused(stream.name, "another bundle")
    stream.write_bytes(stream.read_bytes()[:-9])
    vcm("decode", ours, stream).refused(stream.name, "cut short")


@pytest.mark.slow
def test_more_variants_extend_the_folder_and_one_is_tested(study, shapes, detector, tmp_path):
    folder = shutil.copytree(study, tmp_path / "moved")
    run(shapes, detector, folder, "--procedures emsfc --feature_loss [both,detection]").succeeded()
    variants = {
        split: {row["variant"] for row in results(folder, procedure="emsfc", split=split)}
        for split in ("val", "test")
    }
    assert (len(variants["val"]), len(variants["test"])) == (2, 1)


@pytest.mark.slow
def test_sweep_and_finetune_take_a_detector(shapes, detector, tmp_path):
    options = "--task detection --procedures t3 --speed 3 --qualities [30,5]"
    vcm(
        "study finetune", options, "--data", shapes, "--out", tmp_path, "--weights", detector
    ).succeeded()
    rows = results(tmp_path, split="test", metric="map50", quality="30")
    assert [row["procedure"] for row in rows] == ["baseline", "t3"]
    assert all(float(row["value"]) > 0.3 for row in rows)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("features --task segmentation", "task:"),
        ("features --codec jpeg", "avc, hevc, vvc"),
        ("features --channels 0", "channels: 0"),
        ("sweep --channels 8", "only to the features study"),
    ],
)
def test_bad_options_are_named(shapes, tmp_path, options, words):
    vcm(f"study {options}", "--data", shapes, "--out", tmp_path / "out").refused(words)
    assert not (tmp_path / "out").exists()
