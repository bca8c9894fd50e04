import json
import shutil

import pytest

from tests.support import pillow_jpeg, results, summary, vcm

AWKWARD = "<b>=$a_b^$ & é"


@pytest.fixture(scope="module")
def study(defects, tmp_path_factory):
    folder = tmp_path_factory.mktemp("steel")
    data = shutil.copytree(defects, folder / "data")
    (data / "stain").rename(data / AWKWARD)
    options = (
        "--qualities [5,20,60] --epochs 2 --batch_size 15 --data",
        data,
        "--out",
        folder / "out",
    )
    vcm("study steel/cnn3", *options).succeeded()
    return folder / "out"


def test_matched_is_the_diagonal_of_cross(study):
    def scores(procedure):
        rows = results(study, procedure=procedure, split="test", metric="f1")
        return {(row["train_quality"], row["quality"]): row["value"] for row in rows if row["bits"]}

    assert len(scores("cross")) == 9
    assert scores("matched") == {key: v for key, v in scores("cross").items() if key[0] == key[1]}


def test_augmented_takes_the_steps_of_all_matched_models_together(study):
    procedures = summary(study)["procedures"]
    assert (procedures["augmented"]["epochs"], procedures["augmented"]["steps"]) == (2, 2 * 3 * 3)
    assert (procedures["matched"]["epochs"], procedures["matched"]["steps"]) == (6, 2 * 3 * 3)


def test_only_matched_models_get_geometric_augmentation(study):
    def rotated(procedure):
        return {
            "rotate: 20" in path.read_text() for path in study.glob(f"runs/{procedure}/*/fit.yaml")
        }

    assert (rotated("matched"), rotated("augmented")) == ({True}, {False})


def test_compression_ratios_are_over_every_file(study):
    files = list((study.parent / "data").rglob("*.png"))
    fidelity = json.loads((study / "evidence" / "fidelity.json").read_text())
    assert fidelity["source_bytes"] == sum(path.stat().st_size for path in files)
    assert 8 * fidelity["coded_bytes"][-1] == sum(pillow_jpeg(path, 5)[1] for path in files)


def test_the_page_has_the_papers_parts_and_keeps_names_as_text(study):
    page = (study / "report.html").read_text(encoding="utf-8")
    for part in ("Compression ratio", "Confusion matrices", "PSNR and SSIM", "Training curves"):
        assert f"<h2>{part}" in page
    assert "&lt;b&gt;=$a_b^$ &amp; é" in page
    assert "<b>" not in page and 'src="http' not in page


@pytest.mark.parametrize("name", ["vgg16", "mobilenet"])
def test_the_papers_other_networks_are_planned_as_it_says(defects, tmp_path, name):
    options = "--dry_run --data", defects, "--out", tmp_path
    plan = vcm(f"study steel/{name}", *options).succeeded().out.splitlines()
    lengths = [line.split(": ")[1] for line in plan if ": " in line]
    assert lengths == ["20 epochs"] * 8 + ["20 epochs, each over 7 qualities"]


@pytest.mark.slow
def test_it_runs_on_segmentation_too(scenes, tmp_path):
    network = "--task segmentation --network deeplabv3plus_resnet18 --model.pretrained false"
    options = "--procedures augmented --qualities [10,40] --epochs 1 --data", scenes
    vcm("study steel", network, *options, "--out", tmp_path).succeeded()
    assert len(results(tmp_path, split="test", metric="miou")) == 3
