"""A trained model and images without labels, from the study to `vcm check`."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file

from tests.adapters.models import KINDS, Tint, frames, words
from tests.support import pillow_jpeg, results, summary, vcm, weights_in
from vcm_lightning.datamodules import Augmentation, ClassificationData
from vcm_lightning.models.batch import Request
from vcm_lightning.networks.cnn3 import Cnn3
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.tasks import Classification

MODELS = "tests.studies.test_unlabelled"


class Grain:
    """Its answer is in the finest detail, which JPEG soon removes."""

    task, classes = "classification", ["even", "odd"]

    def __call__(self, images):
        found = (image[::2, ::2].mean() - image[1::2, ::2].mean() for image in images)
        return [[value, -value] for value in found]


class Blind:
    task, classes = "detection", ["person"]

    def __call__(self, images):
        return [[] for _ in images]


class Constant(Tint):
    def __call__(self, images):
        return [[1, 0, 0] for _ in images]


class Clumsy(Tint):
    def __call__(self, images):
        return [[1, 0] for _ in images]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return frames(tmp_path_factory.mktemp("frames"), 90)


def in_split(study, data, split="test"):
    lines = (study / "splits.csv").read_text().splitlines()
    return [data / line.split('"')[1] for line in lines if line.endswith(f'"{split}"')]


def test_agreement_is_the_share_of_answers_that_stay(images, tmp_path):
    done = vcm(
        f"study sweep --predictor {MODELS}.Grain --qualities 60 --data", images, "--out", tmp_path
    )
    assert "0 train, 27 val, 63 test images in 2 classes" in done.succeeded().err
    same = [
        np.argmax(Grain()([np.asarray(Image.open(path))]))
        == np.argmax(Grain()([pillow_jpeg(path, 60)[0]]))
        for path in in_split(tmp_path, images)
    ]
    assert [float(row["value"]) for row in results(tmp_path, split="test")] == [1, np.mean(same)]
    assert (
        np.mean(same) < 0.95
        and "even if it is a better one" in (tmp_path / "report.html").read_text()
    )


def test_a_frozen_shrink_trains_nothing_and_its_bundle_is_checked(images, tmp_path):
    study, bundle, mine = (
        tmp_path / "study",
        tmp_path / "bundle",
        "--predictor tests.adapters.models.Patch",
    )
    vcm("study shrink --max_drop 15", mine, "--data", images, "--out", study).succeeded()
    assert not list(study.rglob("fit.json")) and summary(study)["anchor"]["procedure"] == "baseline"
    assert "Use jpeg" in vcm("export", study, "--out", bundle).succeeded().out
    assert "Patch" not in (bundle / "bundle.json").read_text()
    vcm("encode", bundle, images / "frame_2.png", "--out", tmp_path / "sent").succeeded()
    vcm("decode", bundle, tmp_path / "sent").refused("--predictor")
    vcm("decode", bundle, tmp_path / "sent", f"--predictor {MODELS}.Grain").refused("classes")
    [line] = vcm("decode", bundle, tmp_path / "sent", mine).succeeded().lines()
    assert [found["class"] for found in line["prediction"]] == ["blue"]

    assert "holds" in vcm("check", bundle, images, mine).succeeded().out
    (tmp_path / "new").mkdir()
    random = np.random.default_rng(1)
    for number in range(30):  # Specks, which no small file keeps.
        specks = 110 + 55 * (random.random((64, 96, 3)) < [0.2, 0, 0])
        Image.fromarray(specks.astype(np.uint8)).save(tmp_path / f"new/{number}.png")
    Image.new("RGB", (20, 20)).save(tmp_path / "new/small.png")
    broken = vcm("check", bundle, tmp_path / "new", mine)
    assert broken.code == 1 and "is broken" in broken.out
    assert "refuses 1 more" in broken.out and "small.png" in broken.err


@pytest.mark.slow
def test_it_goes_up_to_the_source_files(images, tmp_path):
    options = f"--predictor {MODELS}.Grain --max_drop 5 --data", images
    advice = vcm("study shrink", *options, "--out", tmp_path).succeeded().err
    assert "Send the source files" in advice and "With --max_drop" in advice
    assert "Use jpeg" in vcm("recommend", tmp_path, "--max_drop 40").succeeded().out


@pytest.mark.slow
def test_a_tuned_shrink_adds_higher_qualities_only_if_the_limit_needs_them(
    defects, trained, tmp_path
):
    command = "study shrink --procedures higher --qualities 1 --weights", trained, "--data", defects
    for limit, qualities in ((100, set()), (2, {"96", "88", "75", "50", "25", "12"})):
        vcm(*command, f"--max_drop {limit} --out", tmp_path).succeeded()
        assert {row["quality"] for row in results(tmp_path, procedure="higher")} == qualities


def test_a_model_that_finds_too_little_gets_no_advice(images, tmp_path):
    blind = vcm(f"study shrink --predictor {MODELS}.Blind --data", images, "--out", tmp_path / "a")
    blind.refused("nothing to compare")
    vcm(
        f"study sweep --predictor {MODELS}.Constant --data", images, "--out", tmp_path / "b"
    ).succeeded()
    vcm("recommend", tmp_path / "b").refused("too little to compare", "red")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (f"--predictor {MODELS}.Clumsy", "a score for each of its 3 classes"),
        (f"--predictor {MODELS}.Absent", "cannot be created"),
        (f"--predictor {MODELS}.Grain --frozen false", "cannot be trained"),
        (f"--predictor {MODELS}.Grain --task detection", "task classification"),
        ("--network cnn3 --reference pristine", "needs a trained model"),
        ("--network torchvision:raft_small", "no classifier, segmenter or detector"),
        ("--network nobody/nothing", "cannot be loaded"),
    ],
)
def test_mistakes_are_named(images, tmp_path, options, named):
    vcm("study shrink", options, "--data", images, "--out", tmp_path).refused(named)


@pytest.mark.parametrize(
    "change",
    [
        {"attn_implementation": "someone/kernel"},
        {"architectures": ["MineForImageClassification"], "auto_map": {"AutoConfig": "mine.Mine"}},
    ],
)
def test_a_models_files_cannot_name_code(images, tmp_path, change):
    KINDS["classification"]["transformers-squash"](tmp_path)
    config = tmp_path / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    vcm(
        "study sweep --network", config.parent, "--data", images, "--out", tmp_path / "out"
    ).refused("--predictor")


TUNE = "study shrink --frozen false --procedures shrink --qualities 20 --budgets 420 --max_epochs 1"


def exported(study, bundle):
    [row] = [row for row in results(study, procedure="shrink", split="test") if row["bits"]]
    vcm("export", study, f"--procedure shrink --quality {row['quality']} --out", bundle).succeeded()


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("classification", "transformers-crop"),
        ("segmentation", "transformers"),
        ("detection", "transformers"),
        pytest.param("detection", "torchvision", marks=pytest.mark.slow),
        pytest.param("segmentation", "torchvision", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_tuned_weights_come_back_in_the_users_format(task, kind, tmp_path):
    options, _ = KINDS[task][kind](tmp_path)
    study, bundle, data = tmp_path / "study", tmp_path / "bundle", frames(tmp_path / "data", 12)
    vcm(TUNE, "--threshold 0.2", *words(options), "--data", data, "--out", study).succeeded()
    exported(study, bundle)
    if kind == "torchvision":
        before, after = torch.load(options["weights"]), load_file(bundle / "weights.safetensors")
    else:
        name = json.loads((bundle / "model/config.json").read_text())["architectures"][0]
        before, after = (
            getattr(transformers, name).from_pretrained(f / "model").state_dict()
            for f in (tmp_path, bundle)
        )
    assert before.keys() == after.keys()
    assert any(not torch.equal(before[key], after[key]) for key in before if "weight" in key)
    assert "Their agreement is" in vcm("check", bundle, data).succeeded().out


@pytest.mark.slow
def test_a_fit_without_labels_has_the_teachers_term_alone(defects, trained, tmp_path):
    data, study, bundle = tmp_path / "data", tmp_path / "study", tmp_path / "bundle"
    data.mkdir()
    for number, path in enumerate(sorted(defects.glob("*/*"), key=lambda path: path.stem[::-1])):
        shutil.copy(path, data / f"{number}.png")
    vcm(TUNE, "--weights", trained, "--data", data, "--out", study).succeeded()
    [epoch] = json.loads(next(study.glob("runs/shrink/*/fit.json")).read_text())["history"]
    assert "train/cross_entropy" not in epoch
    assert epoch["train/loss"] == pytest.approx(epoch["train/teacher_kl"])
    exported(study, bundle)
    # The tuned model is compared with the original, and not with itself.
    tuned, original = Cnn3(4, planes=1).eval(), Cnn3(4, planes=1).eval()
    tuned.load_state_dict(load_file(bundle / "weights.safetensors"))
    original.load_state_dict(
        {k.removeprefix("model.network."): v for k, v in weights_in(trained).items()}
    )
    pixels = torch.tensor(np.stack([Image.open(path) for path in in_split(study, data)]))[:, None]
    first, second = (model((pixels / 255 - 0.5) / 0.25).argmax(1) for model in (tuned, original))
    [row] = results(study, procedure="shrink", split="test", quality="pristine")
    assert float(row["value"]) == pytest.approx((first == second).double().mean().item())
    assert "macro F1" in vcm("check", bundle, defects).succeeded().out


@pytest.mark.slow
def test_our_detector_learns_from_its_own_boxes(shapes, detector, tmp_path):
    options = "--threshold 0.3 --weights", detector, "--data", shapes / "JPEGImages"
    vcm(
        "study finetune --procedures t0 --qualities 20 --max_epochs 1", *options, "--out", tmp_path
    ).succeeded()
    [epoch] = json.loads(next(tmp_path.glob("runs/t0/*/fit.json")).read_text())["history"]
    assert epoch["train/box"] > 0
    assert 0.2 < float(results(tmp_path, procedure="t0", split="test")[0]["value"]) < 1


def test_a_checkpoint_opens_under_any_wrapper(defects, trained, tmp_path):
    state = {k.removeprefix("model.network."): v for k, v in weights_in(trained).items()}
    command = "study sweep --qualities 50 --network cnn3 --classes [crazing,pitting,scratch,stain]"
    command += " --input_size 48 --mean [0.5] --std [0.25] --dry_run --weights"

    def run(out, *prefixes):
        wrapped = {prefix + key: value for prefix in prefixes for key, value in state.items()}
        torch.save({"state_dict": wrapped | {"loss.weight": torch.ones(4)}}, tmp_path / "own.ckpt")
        return vcm(command, tmp_path / "own.ckpt", "--data", defects, "--out", tmp_path / out)

    run("a", "_orig_mod.module.net.").succeeded()
    torch.testing.assert_close(weights_in(tmp_path / "a/start.ckpt"), weights_in(trained))
    run("b", "student.", "teacher.").refused("student.", "teacher.")


def test_new_frames_do_not_inherit_the_split_of_a_models_training_data(trained, images, tmp_path):
    old = torch.load(trained)
    old["vcm"]["split"] = "independent"  # Which would let look-alike frames count as independent.
    torch.save(old, tmp_path / "old.ckpt")
    options = "--weights", tmp_path / "old.ckpt", "--data", images, "--out", tmp_path / "study"
    assert "the last of each" in vcm("study sweep --dry_run", *options).succeeded().err


@pytest.mark.slow
def test_agreement_does_not_depend_on_the_ranks(images, tmp_path):
    command = "study sweep --predictor tests.adapters.models.Patch --qualities 3 --data", images
    vcm(*command, "--out", tmp_path / "one").succeeded()
    vcm(*command, "--trainer.devices 2 --out", tmp_path / "two", process=True).succeeded()
    assert results(tmp_path / "one") == results(tmp_path / "two")


@pytest.mark.slow
def test_hidden_labels_still_keep_a_models_training_images_out_of_the_test(
    defects, trained, tmp_path
):
    options = "--weights", trained, "--data", defects
    vcm("study sweep --dry_run", *options, "--out", tmp_path / "seen").succeeded()
    vcm(TUNE, "--reference pristine", *options, "--out", tmp_path / "hidden").succeeded()
    assert in_split(tmp_path / "hidden", defects) == in_split(tmp_path / "seen", defects)


def test_a_classifiers_teacher_sees_the_image_without_augmentation(defects, trained):
    task = Classification(weights=trained)
    data = ClassificationData(defects, reference="pristine", augmentation=Augmentation(zoom=(2, 2)))
    data.follow(task)
    batch = data.dataset(task.options.resolve(data.catalogue).spec)[Request(0, (PRISTINE,) * 2, 1)]
    source = np.asarray(Image.open(data.catalogue.listing.samples[0].path))
    assert [np.array_equal(version[0, ..., 0], source) for version in batch.images] == [False, True]
