import json
import shutil

import pytest
from PIL import Image

from tests.support import results, summary, vcm
from vcm_lightning.studies.engine.steps import Steps

SMALL = "study finetune --network cnn3 --qualities [30,5] --max_epochs 2 --speed 1"
ALL = [
    "baseline",
    "baseline_star",
    "da",
    "stability",
    "t0",
    "t1",
    "t2",
    "t3",
    "adaptive",
    "universal",
]


def run(data, out, *options, **how):
    return vcm(SMALL, "--data", data, "--out", out, *options, **how)


@pytest.fixture(scope="module")
def study(defects, tmp_path_factory):
    out = tmp_path_factory.mktemp("finetune")
    assert run(defects, out).succeeded().out == f"{out / 'report.html'}\n"
    return out


def test_results_have_a_row_for_each_procedure_quality_and_split(study):
    for name in ALL:
        rows = results(study, procedure=name, metric="top1")
        coded = {(row["split"], row["quality"]) for row in rows if row["bits"]}
        assert coded == {(split, q) for split in ("val", "test") for q in ("30", "5")}
        for row in rows:
            assert row["train_quality"] == (row["quality"] if name in ("t0", "t2") else "")
            assert not row["bits"] or float(row["bpp"]) == int(row["bits"]) / int(row["pixels"])
    [pristine] = results(study, procedure="baseline", split="test", quality="pristine", metric="f1")
    assert (pristine["images"], pristine["bits"], pristine["bpp"]) == ("13", "", "")


def test_the_summary_counts_each_procedures_own_epochs(study):
    procedures = summary(study)["procedures"]
    assert [procedures[name]["epochs"] for name in ALL] == [0, 2, 2, 2, 4, 4, 4, 4, 4, 2]
    assert procedures["baseline"]["train_seconds"] == 0 < procedures["t3"]["train_seconds"]
    assert all((p["bd_rate"] is None) == bool(p["bd_rate_reason"]) for p in procedures.values())


def test_a_moved_study_rebuilds_the_same_report_and_trains_nothing_again(
    study, defects, tmp_path, monkeypatch
):
    moved = shutil.copytree(study, tmp_path / "moved")
    (moved / "report.html").unlink()
    vcm("report", moved).succeeded()
    assert (moved / "report.html").read_bytes() == (study / "report.html").read_bytes()
    monkeypatch.setattr(Steps, "run", lambda *args: pytest.fail("a step ran again"))
    run(shutil.copytree(defects, tmp_path / "elsewhere"), moved).succeeded()
    assert results(moved) == results(study)


@pytest.mark.slow
def test_an_interrupted_study_ends_with_the_same_results(study, defects, tmp_path, monkeypatch):
    from vcm_lightning.tasks import Task

    def crash(task):
        if task.trainer.datamodule.schedule and task.current_epoch == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(Task, "on_train_epoch_start", crash)
        run(defects, tmp_path, "--procedures [t3]")
    assert ended.value.code != 0
    run(defects, tmp_path, "--procedures [t3]").succeeded()
    assert results(tmp_path, procedure="t3") == results(study, procedure="t3")
    run(defects, tmp_path, "--procedures [da]").succeeded()
    assert list(summary(tmp_path)["procedures"]) == ["baseline", "da", "t3"]


def test_only_the_variant_that_validates_best_is_tested(defects, trained, tmp_path):
    run(
        defects, tmp_path, "--procedures da --learning_rate [0.3,1e-5] --weights", trained
    ).succeeded()
    scores = {}
    for row in results(tmp_path, procedure="da", split="val", metric="top1"):
        if row["bits"]:
            scores[row["variant"]] = scores.get(row["variant"], 0) + float(row["value"])
    tested = {row["variant"] for row in results(tmp_path, procedure="da", split="test")}
    assert len(set(scores.values())) == 2
    assert (
        tested
        == {max(scores, key=scores.get)}
        == {summary(tmp_path)["procedures"]["da"]["variant"]}
    )
    assert len(list(tmp_path.glob("runs/da/*/test.npz"))) == 1


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--qualities [20]", "qualities"),
        ("--send_size 32", "send_size"),
        ("--max_epochs 3", "max_epochs"),
        ("--trainer.precision bf16-mixed", "precision"),
        ("--network resnet18", "network"),
    ],
)
def test_a_folder_never_takes_a_different_study(study, defects, option, named):
    before = (study / "study.json").read_bytes()
    run(defects, study, option).refused(study, "different study", named)
    assert (study / "study.json").read_bytes() == before


def test_changed_data_and_foreign_folders_are_refused(study, defects, tmp_path):
    data = shutil.copytree(defects, tmp_path / "data")
    Image.new("L", (48, 48)).save(data / "stain" / "stain_0.png")
    run(data, study).refused("data changed")
    run(defects, data).refused(data, "holds no study")
    run(data, data / "out").refused("inside the data")


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--qualities [30,0]", "quality 0"),
        ("--procedures [t9]", "t9"),
        ("--codec [jpeg,hevc]", "qualities"),
        ("--speed -1", "speed"),
        ("--weights absent.pt", "absent.pt"),
        ("--trainer.nonsense 1", "nonsense"),
        ("--model.learning_rate 0.1", "the study sets this"),
        ("--group_by coil", "group_by"),
    ],
)
def test_bad_options_leave_no_folder_behind(defects, tmp_path, option, named):
    run(defects, tmp_path / "out", option).refused(named)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_study_on_two_ranks(study, defects, tmp_path):
    start = study / "runs" / "pristine" / "seed0" / "checkpoints" / "last.ckpt"
    only_test = shutil.copytree(defects, tmp_path / "data" / "test").parent
    for out, devices in (("one", 1), ("two", 2)):
        options = f"--trainer.devices {devices} --qualities [30,5] --weights", start
        vcm("study sweep --data", only_test, "--out", tmp_path / out, *options).succeeded()
    assert results(tmp_path / "one") == results(tmp_path / "two")


def test_several_codecs_are_compared_with_the_first(defects, trained, tmp_path):
    codecs = "--codec [webp,avc] --qualities.avc [20,45] --codec_settings.avc", '{"preset":"fast"}'
    vcm("study sweep --data", defects, "--out", tmp_path, "--weights", trained, *codecs).succeeded()
    assert summary(tmp_path)["anchor"] == {"procedure": "baseline", "codec": "webp"}
    row = results(tmp_path, codec="avc", quality="45")[0]
    assert 0 < int(row["header_bits"]) < int(row["bits"])
    assert "x264" in row["encoder"] and "fast" in row["encoder"]
    assert results(tmp_path, codec="webp", quality="10")[0]["header_bits"] == ""


@pytest.mark.slow
def test_segmentation_goes_through_a_study_and_a_bundle(scenes, tmp_path):
    study, bundle = tmp_path / "study", tmp_path / "bundle"
    options = "--task segmentation --network deeplabv3plus_resnet18 --model.pretrained false"
    run(scenes, study, options, "--procedures [t3] --speed 2").succeeded()
    assert "(t3): the truth, then the prediction" in (study / "report.html").read_text()
    vcm("export", study, "--procedure t3 --quality 30 --out", bundle).succeeded()
    vcm("encode", bundle, scenes / "images" / "test", "--out", tmp_path / "sent").succeeded()
    lines = vcm("decode", bundle, tmp_path / "sent", "--out", tmp_path / "masks").lines()
    right = 0
    for line in lines:
        name = line["prediction"].rsplit("/")[-1]
        masks = Image.open(line["prediction"]), Image.open(scenes / "masks" / "test" / name)
        right += sum(a == b for a, b in zip(*(mask.tobytes() for mask in masks), strict=True))
    [row] = results(study, procedure="t3", split="test", quality="30", metric="pixel_accuracy")
    assert right / (3 * 46 * 64) == pytest.approx(float(row["value"]), abs=1e-3)
    assert json.loads((bundle / "bundle.json").read_text())["measured"]["bits"] == int(row["bits"])


def test_a_study_from_a_yaml_file_as_windows_saves_it(defects, tmp_path):
    data = shutil.copytree(defects, tmp_path / "défauts")
    lines = [
        "study: finetune",
        f"data: {data}",
        "network: cnn3",
        "procedures: [da]",
        "learning_rate: 3e-4",
    ]
    (tmp_path / "my.yaml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    plan = vcm("study", tmp_path / "my.yaml", "--dry_run --out", tmp_path / "out").succeeded().out
    assert "da jpeg lr=0.0003" in plan
