"""A shrink study from its command to a deployed bundle."""

import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from tests.support import pillow_jpeg, results, summary, vcm
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.studies.shrink import tuned
from vcm_lightning.studies.shrink.tables import fitted_tables, sensitivities

QUICK = "study shrink --qualities [30,5] --max_epochs 2 --max_drop 100"


def run(defects, trained, out, *more):
    places = "--data", defects, "--weights", trained, "--out", out
    return vcm(QUICK, "--budgets [400,250,180]", *places, *more)


@pytest.fixture(scope="module")
def study(defects, trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("shrink")
    run(defects, trained, out).succeeded()
    return out


def coded(study, **wanted):
    return [row for row in results(study, procedure="shrink", **wanted) if row["bits"]]


def sources(study, data):
    rows = csv.reader((study / "splits.csv").read_text().splitlines())
    return [data / name for name, split in rows if split == "test"]


def test_only_the_front_on_validation_data_is_tested(study):
    tried = {
        (row["variant"], row["quality"]): (int(row["bits"]), {})
        for row in coded(study, split="val")
    }
    for row in coded(study, split="val"):
        tried[row["variant"], row["quality"]][1][row["metric"]] = float(row["value"])
    front = {
        name
        for name, (bits, ours) in tried.items()
        if not any(
            less < bits and theirs["top1"] >= ours["top1"] and theirs["f1"] >= ours["f1"]
            for less, theirs in tried.values()
        )
    }
    assert {(row["variant"], row["quality"]) for row in coded(study, split="test")} == front
    for (bits, _), budget in zip(tried.values(), (400, 250, 180), strict=True):
        assert 0.8 * budget < bits / 8 / 6 < 1.15 * budget


def test_a_bundles_files_open_anywhere_and_give_the_reported_figures(study, defects, tmp_path):
    row = coded(study, split="test", metric="top1")[-1]
    chosen = f"--procedure shrink --quality {row['quality']} --variant", Path(row["variant"])
    vcm("export", study, *chosen, "--out", tmp_path / "bundle").succeeded()
    sent = tmp_path / "sent"
    vcm("encode", tmp_path / "bundle", *sources(study, defects), "--out", sent).succeeded()
    assert sum(8 * file.stat().st_size for file in sent.iterdir()) == int(row["bits"])
    lines = vcm("decode", tmp_path / "bundle", sent).succeeded().lines()
    right = [Path(line["file"]).stem.split("_")[0] == line["prediction"] for line in lines]
    assert np.mean(right) == float(row["value"])
    pictures = np.stack([Image.open(file) for file in sorted(sent.iterdir())])
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-xerror", "-pattern_type", "glob", "-i", "*.jpg"]
    raw = subprocess.run(
        [*command, "-f", "rawvideo", "-"], cwd=sent, capture_output=True, check=True
    ).stdout
    assert np.abs(np.frombuffer(raw, np.uint8) - pictures.ravel().astype(int)).max() <= 1


def test_huffman_coding_gets_its_own_credit(study, defects):
    causes = summary(study)["causes"]
    assert list(causes) == ["huffman", "scout_training", "scale", "tables", "front_training"]
    plain = sum(pillow_jpeg(path, q)[1] for path in sources(study, defects) for q in (30, 5))
    anchor, same = (
        results(study, procedure=p, split="test", metric="f1") for p in ("t0", "t0_compact")
    )
    assert [(r["quality"], r["value"]) for r in anchor] == [
        (r["quality"], r["value"]) for r in same
    ]
    compact = sum(int(row["bits"]) for row in same)
    assert compact < 0.8 * plain
    assert causes["huffman"]["change_in_bits"] == pytest.approx(100 * (compact / plain - 1))
    assert "Where the gain comes from" in (study / "report.html").read_text()


def test_the_cost_includes_the_scout_and_every_fit(study):
    assert summary(study)["procedures"]["shrink"]["epochs"] == 2 + 3 * 2


def test_each_point_has_a_model_that_goes_on_from_the_one_before(study):
    start, budgets = study / "start.ckpt", []
    for run in sorted(study.glob("runs/shrink/*")):
        fit = yaml.safe_load((run / "fit.yaml").read_text())
        [point] = fit["data"]["init_args"]["points"]
        history = json.loads((run / "fit.json").read_text())["history"]
        assert fit["model"]["init_args"]["weights"] == str(start)
        assert {epoch["train/quality"] for epoch in history} == {point["quality"]}
        start = run / "checkpoints/last.ckpt"
        budgets.append(history[0]["train/bpp"])
    assert len(budgets) == 3 and budgets == sorted(budgets, reverse=True)


@pytest.mark.parametrize(
    ("options", "epochs"), [("--budgets [400,250,180]", 8 + 8 + 5 + 5), ("--codec learned", 52)]
)
def test_the_anchor_trains_for_as_long_as_the_method(options, epochs, defects, trained, tmp_path):
    places = "--data", defects, "--weights", trained, "--out", tmp_path
    script = vcm("study shrink --qualities [30,5] --dry_run true", options, *places).succeeded().out
    assert re.findall(r"# t0 jpeg .*: (\d+) epochs", script) == [str(epochs // 2)] * 2


@pytest.mark.slow
def test_training_stops_far_beyond_the_limit(defects, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(tuned, "least_loss", lambda study, points: 5.1)
    options = "--budgets [500,400,320,250,200,180] --procedures shrink --max_drop"
    for more, fits in (("1", 4), ("1.1 --seeds 1", 12), ("1 --seeds 2", 18)):
        run(defects, trained, tmp_path, options, more).succeeded()
        assert len(list(tmp_path.glob("runs/shrink/*/fit.json"))) == fits
    assert len(list(tmp_path.glob("curves/shrink_*.csv"))) == 3
    assert len(list(tmp_path.glob("runs/scout/*"))) == 1  # Later seeds need no proxy.


def test_a_moved_study_searches_nothing_again(study, defects, trained, tmp_path, monkeypatch):
    moved = shutil.copytree(study, tmp_path / "moved")
    monkeypatch.setattr(Steps, "run", lambda *args: pytest.fail("a step ran again"))
    run(defects, trained, moved).succeeded()
    assert results(moved) == results(study)
    run(defects, trained, moved, "--budgets [400]").refused("different study", "budgets")


def test_a_budget_below_the_smallest_file_is_refused_before_any_work(defects, trained, tmp_path):
    run(defects, trained, tmp_path / "out", "--budgets 100").refused("budgets", "100 bytes")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_segmentation_with_a_choice_of_colour_and_codec(scenes, tmp_path):
    study, bundle = tmp_path / "study", tmp_path / "bundle"
    vcm(
        "study shrink --task segmentation --network deeplabv3plus_resnet14 --max_epochs 1",
        "--model.pretrained false --codec [jpeg,webp] --procedures shrink --budgets 330",
        *("--qualities.jpeg [30] --qualities.webp [30] --data", scenes, "--out", study),
    ).succeeded()
    assert {"colour", "codec"} < summary(study)["causes"].keys()
    [row] = coded(study, split="test", metric="pixel_accuracy")
    vcm("export", study, f"--procedure shrink --quality {row['quality']} --out", bundle).succeeded()
    assert json.loads((bundle / "bundle.json").read_text())["sender"]["codec"] == row["codec"]
    vcm("encode", bundle, scenes / "images" / "test", "--out", tmp_path / "sent").succeeded()
    right = 0
    for line in vcm("decode", bundle, tmp_path / "sent", "--out", tmp_path / "masks").lines():
        truth = Image.open(scenes / "masks" / "test" / Path(line["prediction"]).name)
        right += np.equal(Image.open(line["prediction"]), truth).sum()
    assert right / (3 * 46 * 64) == pytest.approx(float(row["value"]), abs=1e-3)


@pytest.mark.slow
def test_detection(shapes, detector, tmp_path):
    vcm(
        "study shrink --task detection --procedures shrink --qualities [30] --budgets 420",
        *("--max_epochs 1 --data", shapes, "--weights", detector, "--out", tmp_path),
    ).succeeded()
    [row] = coded(tmp_path, split="test", metric="map50")
    assert float(row["value"]) > 0.2
    assert int(row["pixels"]) == 64 * 48 * int(row["images"])


def test_tables_are_finest_where_the_network_looks():
    wave = torch.cos((torch.arange(32) % 8 + 0.5) * torch.pi * 3 / 8).expand(16, 32)
    noise = 0.01 * torch.randn(3, 16, 32, generator=torch.Generator().manual_seed(0))
    gradient = noise + torch.stack([wave, 0 * wave, 0 * wave])
    luma, chroma = fitted_tables(sensitivities(gradient.double(), (32, 16))[:2])
    assert np.argmin(luma) == 3  # Three half-waves across, and none down.
    assert 10 * luma[3] < min(np.delete(luma, 3).min(), min(chroma))


def test_only_tables_that_the_search_made_are_called_fitted():
    given, other = ([list(range(low, low + 64))] * 2 for low in (1, 2))
    points = [OperatingPoint("jpeg", 30, {"tables": tables}) for tables in (given, other, None)]
    changes = [point.changes({"tables": given}) for point in points]
    assert changes == [["given tables"], ["fitted tables"], []]


@pytest.mark.slow
def test_a_study_with_one_model_for_all_points_keeps_it(study, defects, trained, tmp_path):
    """As versions before 0.7 left it."""
    old = shutil.copytree(study, tmp_path / "old")
    first, *others = sorted(old.glob("runs/shrink/*"))
    for folder in others:
        shutil.rmtree(folder)
    record = (first / "run.json").read_text().replace("_setting1", "")
    (first / "run.json").write_text(json.dumps(json.loads(record) | {"place": None}))
    shared = first.rename(str(first).removesuffix("_setting1"))
    run(defects, trained, old).succeeded()
    assert list(old.glob("runs/shrink/*")) == [shared]
