import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torchmetrics.functional.classification import multiclass_jaccard_index

from tests.support import vcm
from vcm_lightning.datamodules import SegmentationData
from vcm_lightning.networks.deeplab import deeplabv3plus_resnet18
from vcm_lightning.tasks import Segmentation
from vcm_lightning.tasks.terms import kl_divergence

TASK = "--model Segmentation --data SegmentationData"
SCRATCH = "--model.network deeplabv3plus_resnet18 --model.pretrained false"


@pytest.fixture(scope="module")
def checkpoint(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("segmenter")
    options = "--model.learning_rate 3e-3 --data.batch_size 3 --trainer.max_steps 12"
    places = "--data.root", scenes, "--trainer.default_root_dir", folder
    once = "--trainer.limit_train_batches 2 --trainer.limit_val_batches 1"
    vcm("fit", TASK, SCRATCH, options, once, *places).succeeded()
    return next(folder.rglob("last.ckpt"))


@pytest.mark.slow
def test_miou_is_that_of_the_written_masks_on_one_rank_and_two(scenes, checkpoint, tmp_path):
    common = (
        TASK,
        "--ckpt_path",
        checkpoint,
        "--data.root",
        scenes,
        "--trainer.default_root_dir",
        tmp_path,
    )
    rows = vcm("test", *common, "--data.qualities [10]").rows()
    ranked = vcm("test", *common, "--data.qualities [10] --trainer.devices 2", process=True).rows()
    for ours, theirs in zip(rows, ranked, strict=True):
        # Another batch size can round a near tie the other way, in a pixel or two.
        assert float(theirs["value"]) == pytest.approx(float(ours["value"]), abs=5e-4)
        assert theirs | {"value": ""} == ours | {"value": ""}
    lines = [
        x for x in vcm("predict", *common, "--data.quality 10").lines() if "/test/" in x["file"]
    ]
    predicted, truth = (
        torch.tensor(np.stack([Image.open(path) for path in paths])).long()
        for paths in (
            [line["prediction"] for line in lines],
            [line["file"].replace("/images/", "/masks/") for line in lines],
        )
    )
    expected = multiclass_jaccard_index(predicted, truth, 3, average=None, ignore_index=255)
    scores = {row["metric"]: float(row["value"]) for row in rows if row["quality"] == "10"}
    assert [scores[f"iou/{name}"] for name in ("red", "green", "blue")] == pytest.approx(
        expected.tolist(), abs=5e-4
    )
    assert scores["miou"] == pytest.approx(expected.mean().item(), abs=5e-4)
    assert expected.min() > 0.2


@pytest.mark.slow
def test_frames_of_mixed_sizes_train_and_are_scored_at_their_masks_size(
    scenes, checkpoint, tmp_path
):
    root = shutil.copytree(scenes, tmp_path / "data")
    for path in (*root.glob("*/train/0.png"), *root.glob("*/test/9.png")):
        Image.open(path).crop((0, 0, 41, 33)).save(path)
    common = TASK, "--data.root", root, "--data.send_size 48 --trainer.default_root_dir", tmp_path
    vcm(
        "fit --config procedures/t3 --trainer.max_epochs 1", *common, "--model.weights", checkpoint
    ).succeeded()
    row = vcm("test --ckpt_path last", *common).rows()[0]
    assert int(row["pixels"]) == 2 * 48 * 36 + 41 * 33


def test_the_loss_is_cross_entropy_plus_the_weighted_auxiliary_head(scenes):
    task = Segmentation("deeplabv3plus_resnet18", pretrained=False)
    task.build(SegmentationData(scenes).catalogue, "fit")
    outputs, targets = (
        (torch.randn(2, 3, 4, 4), torch.randn(2, 3, 2, 2)),
        torch.randint(-1, 3, (2, 16, 16)),
    )
    main, auxiliary = (
        F.cross_entropy(F.interpolate(o, 16, mode="bilinear"), targets, ignore_index=-1)
        for o in outputs
    )
    expected = {"cross_entropy": main, "auxiliary": 0.4 * auxiliary}
    torch.testing.assert_close(task.losses(outputs, targets), expected)
    assert task.losses(outputs, torch.full_like(targets, -1))["cross_entropy"] == 0


def test_the_kl_term_is_a_mean_over_pixels():
    teacher, student = torch.randn(2, 2, 3, 4, 5).unbind()
    pixels = [torch.distributions.Categorical(logits=x.movedim(1, -1)) for x in (teacher, student)]
    expected = torch.distributions.kl_divergence(*pixels).mean()
    torch.testing.assert_close(kl_divergence(teacher, student), expected)


def test_a_bare_state_dict_needs_its_classes_and_normalisation(scenes, tmp_path):
    torch.save(deeplabv3plus_resnet18(3, pretrained=False).state_dict(), tmp_path / "own.pt")
    options = "--model.weights", tmp_path / "own.pt", "--data.root", scenes
    vcm("test", TASK, SCRATCH, *options).refused("classes, mean, std")
