import shutil
import signal
import subprocess
import sys
import time
from io import StringIO
from pathlib import Path

import pytest
import torch
import yaml
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import ON_CPU, pillow_jpeg, vcm, weights_in
from vcm_lightning import configs
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.training.cli import run_lightning

SHIPPED = sorted(
    path.relative_to(configs.FOLDER).as_posix()
    for path in configs.FOLDER.glob("*/*.yaml")
    if path.parent.name != "steel"
)
OTHER_TASKS = [
    name
    for name in SHIPPED
    if "cityscapes" in name or "Detection" in (configs.FOLDER / name).read_text()
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * ("imagenet" in name and "t3" not in name))
        for name in SHIPPED
        if name not in OTHER_TASKS
    ],
)
def test_each_classification_config_fits_and_tests(name, defects, trained):
    quality = "2000" if "learned" in name else "20"
    common = (
        f"--config {name} --model.network cnn3 --data.qualities [{quality}] --data.root",
        defects,
    )
    vcm("fit", *common, "--model.weights", trained, "--trainer.max_epochs 1").succeeded()
    rows = vcm("test", *common, "--ckpt_path last").rows()
    assert {row["quality"] for row in rows} == {"pristine", quality}


@pytest.mark.parametrize("name", [name for name in SHIPPED if "cityscapes" in name])
def test_each_cityscapes_config_builds(name, scenes):
    config = yaml.safe_load((configs.FOLDER / name).read_text())
    config["data"]["init_args"]["root"] = str(scenes)
    cli = run_lightning(config, StringIO())
    assert cli.model.options.network == "deeplabv3plus_resnet50"
    assert "baseline." in name or cli.model.optimisation.optimizer == "sgd"


@pytest.mark.parametrize("name", [name for name in SHIPPED if "coco" in name])
def test_each_coco_config_has_the_papers_settings(name, tmp_path):
    config = yaml.safe_load((configs.FOLDER / name).read_text())
    config["data"]["init_args"]["root"] = str(tmp_path)
    cli = run_lightning(config, StringIO())
    assert name == f"coco/{cli.model.options.bridge}_{cli.model.options.channels}.yaml"
    settings = (
        cli.model.optimisation.learning_rate,
        cli.datamodule.batch_size,
        cli.trainer.max_steps,
    )
    assert settings == (5e-4, 2, 300_000)


def test_test_and_predict_agree_with_each_other_and_with_pillow(defects, trained):
    options = "--ckpt_path", trained, "--data.root", defects
    rows = vcm("test", *options, "--data.qualities [10] --data.test_pristine false").rows()
    lines = vcm("predict", *options, "--data.quality 10").succeeded().lines()
    catalogue = ClassificationData(defects).catalogue
    tested = [lines[index] for index in catalogue.splits["test"]]
    right = sum(Path(line["file"]).parent.name == line["prediction"] for line in tested)
    bits = [pillow_jpeg(line["file"], 10)[1] for line in tested]
    assert [line["bits"] for line in tested] == bits
    assert (rows[0]["metric"], float(rows[0]["value"])) == ("top1", right / 13)
    assert (int(rows[0]["bits"]), int(rows[0]["pixels"])) == (sum(bits), 13 * 48 * 48)


def test_validating_needs_neither_many_images_nor_a_fit_that_validates(defects, trained):
    options = "--ckpt_path", trained, "--data.root", defects
    assert vcm("validate --config procedures/universal", *options).rows()[0]["images"] == "6"
    one_image = "--model.input_size 640 --trainer.limit_val_batches 1"
    one_step = "--trainer.max_epochs 1 --trainer.limit_train_batches 1 --data.batch_size 2"
    vcm("fit --model.network cnn3", one_image, one_step, "--data.root", defects).succeeded()


def test_a_fit_tells_of_skipped_files_and_of_test_images_that_it_trains_on(defects):
    for split in ("train", "val", "test"):
        shutil.copytree(defects, Path("data", split))
    Path("data/train/stain/notes.docx").touch()
    told = vcm("fit --model.network cnn3 --trainer.max_steps 1 --data.root data").succeeded().err
    assert "Files left out: 1, such as notes.docx" in told and "or validation: 64" in told


def test_a_model_knows_its_classes_however_their_accents_are_stored(defects):
    for folder, name in (("composed", "t\u00e2che"), ("decomposed", "ta\u0302che")):
        (shutil.copytree(defects, Path(folder)) / "stain").rename(Path(folder, name))
    vcm("fit --model.network cnn3 --trainer.max_epochs 1 --data.root composed").succeeded()
    assert vcm("test --ckpt_path last --data.root decomposed").rows()[0]["images"] == "13"


def test_two_ranks_give_one_ranks_bits_and_metrics_on_13_images(defects, trained):
    options = "test --ckpt_path", trained, "--data.root", defects
    one, two = vcm(*options).rows(), vcm(*options, "--trainer.devices 2", process=True).rows()
    assert one == two
    assert one[0]["images"] == "13"


def test_tensorboard_has_the_terms_the_qualities_the_pictures_and_the_settings(defects, trained):
    options = "--model.weights", trained, "--data.root", defects
    vcm("fit --config procedures/t3 --trainer.max_epochs 2", *options).succeeded()
    events = EventAccumulator("lightning_logs/version_0").Reload()
    assert [event.value for event in events.Scalars("train/quality")] == [100, 95]
    assert set(events.Tags()["scalars"]) >= {
        *("train/loss", "train/cross_entropy", "train/teacher_kl", "train/bpp"),
        *("val/top1/100", "val/bpp/95"),
    }
    assert events.Tags()["images"] == ["val"]
    assert b"TeacherKL.alpha" in b"".join(events.PluginTagToContent("hparams").values())


def test_a_users_own_network_trains_and_reloads(defects):
    own = "--model.network.class_path tests.support.TinyNetwork --data.root", defects
    vcm("fit --trainer.max_epochs 1", *own).succeeded()
    assert "model.network.4.bias" in weights_in(next(Path().rglob("last.ckpt")))
    assert vcm("validate --ckpt_path last", *own).rows()[0]["images"] == "6"
    vcm("test --ckpt_path last --data.root", defects).refused("network of your own")


def test_a_timm_network_trains_on_grey_data(defects):
    network = "--model.network resnet10t --model.pretrained false --model.input_size 32"
    vcm("fit --trainer.max_steps 1", network, "--data.root", defects).succeeded()
    assert vcm("validate --ckpt_path last --data.root", defects).rows()[0]["pixels"] == str(
        6 * 48**2
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("fit --data.root missing", "missing"),
        ("fit --data.root .", "holds no images"),
        ("fit --data.quality 101", "quality 101"),
        ("fit --data.codec gif", "gif"),
        ("fit --data.batch_size many", "batch_size"),
        ("fit --model.network resnet51", "resnet51"),
        ("fit --model.network resnet18.tv_in2k", "resnet18.tv_in2k"),
        ("fit --model.network resnet10t", "could not be fetched"),
        ("fit --model.weights absent.ckpt", "absent.ckpt"),
        ("fit --model.learning_rate 1e30 --trainer.max_epochs 3", "not finite"),
        (
            "fit --model.network vit_tiny_patch16_224 --model.pretrained false "
            "--model.input_size 64 --trainer.max_epochs 1",
            "224×224",
        ),
        ("fit --model.lr_schedule cosine --trainer.max_epochs -1", "lr_schedule"),
        ("fit --config procedures/adaptive --trainer.callbacks+=StopOnPlateau", "StopOnPlateau"),
        ("fit --trainer.devices 0", "trainer"),
        ("fit --data SegmentationData", "segmentation"),
        (
            "fit --data.codec.class_path tests.support.FailingJpeg "
            "--data.quality 5 --data.workers 1",
            "gave up",
        ),
        ("fit --model.network.class_path tests.support.GreedyNetwork", "out of memory"),
        ("fit --trainer.default_root_dir caf\udce9", r"caf\xe9: the name is not UTF-8"),
        ("test --ckpt_path last", "last.ckpt"),
        ("test", "has not learnt"),
    ],
)
def test_bad_input_gets_one_line(defects, options, named):
    command, _, rest = options.partition(" ")
    vcm(command, "--model.network cnn3 --data.root", defects, rest).refused(named)


@pytest.mark.parametrize(
    "content", [lambda whole: whole[:200], lambda whole: b"", lambda _: b"text"]
)
def test_a_damaged_image_is_named_before_anything_is_written(defects, content):
    damaged = shutil.copytree(defects, Path("data")) / "stain" / "stain_3.png"
    damaged.write_bytes(content(damaged.read_bytes()))
    vcm("fit --model.network cnn3 --data.root data").refused(damaged)
    assert not Path("lightning_logs").exists()


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (12, "--trainer.limit_val_batches 0"),
        (12, ""),
        (10, "--trainer.callbacks+=SaveInLongEpochs --trainer.callbacks.steps 4"),
    ],
)
def test_spoilt_weights_never_replace_the_last_good_checkpoint(defects, step, options):
    spoil = f"--trainer.callbacks+=tests.support.SpoilWeights --trainer.callbacks.step {step}"
    fit = "fit --model.network cnn3 --data.batch_size 8 --trainer.max_epochs 2 --data.root"
    vcm(fit, defects, spoil, options).refused("not finite in epoch 1")
    [last] = Path().rglob("last.ckpt")
    assert torch.load(last)["global_step"] == 6
    assert all(tensor.isfinite().all() for tensor in weights_in(last).values())


def test_outputs_that_are_not_finite_get_no_score(defects, trained):
    checkpoint = torch.load(trained)
    checkpoint["state_dict"]["model.network.classifier.0.bias"][0] = torch.nan
    torch.save(checkpoint, "spoilt.ckpt")
    vcm("test --ckpt_path spoilt.ckpt --data.root", defects).refused("spoilt.ckpt", "not finite")


def test_a_checkpoint_that_does_not_fit_is_named(defects, trained):
    other = shutil.copytree(defects, Path("data"))
    (other / "stain").rename(other / "rust")
    vcm("test --data.root data --ckpt_path", trained).refused(trained, "rust")
    vcm("fit --model.network cnn3 --data.root data --ckpt_path", trained).refused(
        trained, "classes"
    )
    vcm("test --model.network resnet18 --data.root", defects, "--ckpt_path", trained).refused(
        "cnn3"
    )
    newer = torch.load(trained)
    newer["vcm"]["format_version"] += 1
    torch.save(newer, "newer.ckpt")
    vcm("test --ckpt_path newer.ckpt --data.root", defects).refused("newer vcm-lightning")


@pytest.mark.slow
def test_a_terminated_fit_does_not_look_like_success(defects):
    options = f"fit {ON_CPU} --model.network cnn3 --trainer.max_epochs 9999 --data.root".split()
    command = [sys.executable, "-m", "vcm_lightning", *options, defects]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(Path().rglob("last.ckpt")):
            time.sleep(0.1)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not list(Path().rglob("fit.json"))


def test_an_imagenet_model_predicts_on_the_centre_crop():
    Path("data").mkdir()
    Image.radial_gradient("L").resize((300, 256)).convert("RGB").save("data/wide.png")
    Image.open("data/wide.png").crop((38, 16, 262, 240)).save("centre.png")
    network = "--model.network.class_path tests.support.TinyNetwork --model.network.classes 2"
    options = "--model.classes [n01440764,n01443537] --data.grey false --data.quality 30"
    options += " --model.input_size 224 --model.mean [0,0,0] --model.std [1,1,1]"
    [line] = vcm("predict --data.root data", network, options).succeeded().lines()
    assert line["bits"] == pillow_jpeg("centre.png", 30)[1]
