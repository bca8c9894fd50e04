import json
from collections import defaultdict

import numpy as np
import pytest
import torch

from tests.support import by_quality, pillow_jpeg, quiet_trainer, vcm, weights_in
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.networks.weights.reader import read_weights
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.tasks import Classification

QUALITIES = 60, 3


def fit(defects, trained, folder, *more, **how):
    return vcm(
        "fit --config procedures/universal --trainer.callbacks.batches 5 --trainer.max_epochs 3",
        "--data.qualities [60,3] --data.batch_size 9 --model.weights",
        *(trained, "--data.root", defects, "--trainer.default_root_dir", folder, *more),
        **how,
    )


@pytest.fixture(scope="module")
def last(defects, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("universal")
    fit(defects, trained, folder).succeeded()
    return next(folder.rglob("last.ckpt"))


def test_each_qualitys_statistics_are_those_of_its_images(last, defects):
    weights, data = read_weights(last), ClassificationData(defects).catalogue
    first = next(name for name in weights.state if name.endswith("running_mean"))
    kernel = next(tensor for tensor in weights.state.values() if tensor.ndim == 4)
    for quality in QUALITIES:
        paths = [data.listing.samples[index].path for index in data.splits["train"]]
        images = torch.tensor(np.stack([pillow_jpeg(path, quality)[0] for path in paths]))
        features = torch.conv2d((images[:, None] / 255 - 0.5) / 0.25, kernel, None, 3, 2)
        features = torch.max_pool2d(features, 2, ceil_mode=True)
        own = weights.statistics[quality][first]
        torch.testing.assert_close(own, features.mean((0, 2, 3)), rtol=0, atol=1e-4)
    assert not torch.allclose(*(weights.statistics[q][first] for q in QUALITIES), atol=1e-4)
    extra = sum(tensor.numel() for own in weights.statistics.values() for tensor in own.values())
    assert extra < 0.1 * sum(tensor.numel() for tensor in weights.state.values())


def test_a_test_uses_each_qualitys_statistics(last, defects, tmp_path):
    def losses(checkpoint, name):
        torch.save(checkpoint, tmp_path / "edited.ckpt")
        vcm(
            *("test --data.qualities [60,3] --ckpt_path", tmp_path / "edited.ckpt"),
            *("--data.root", defects, "--trainer.default_root_dir", tmp_path / name),
        ).succeeded()
        outcomes = by_quality(next((tmp_path / name).rglob("test.npz")))
        return [outcomes[quality].loss for quality in QUALITIES]

    checkpoint = torch.load(last)
    whole = losses(checkpoint, "whole")
    for name, tensor in checkpoint["vcm"].pop("statistics")[3].items():
        checkpoint["state_dict"][f"model.network.{name}"] = tensor
    for_three = losses(checkpoint, "for_three")
    assert whole[1] == for_three[1] and whole[0] != for_three[0]


def test_statistics_serve_only_the_codec_that_they_were_measured_for(last, defects):
    task, data = Classification(weights=last), ClassificationData(defects, "avc", qualities=[3, 50])
    trainer = quiet_trainer(last.parent)
    with pytest.warns(match="are for jpeg, so avc meets the final weights"):
        trainer.test(task, data, verbose=False)
    assert all(task.model_for(point) is task.model for point in data.tested)
    # JPEG's best is its highest number, and AVC's its lowest.
    statistics = read_weights(last).statistics[60]
    pristine = task.model_for(PRISTINE).network.state_dict()
    torch.testing.assert_close({name: pristine[name] for name in statistics}, statistics)


def test_resuming_gives_the_same_statistics(last, defects, trained, tmp_path):
    crash = "--trainer.callbacks+=tests.support.Interrupt --trainer.callbacks.epoch 2"
    fit(defects, trained, tmp_path, crash).refused("interrupted")
    for _ in range(2):  # The second finds nothing left to train.
        fit(defects, trained, tmp_path, "--ckpt_path last").succeeded()
    resumed = max(tmp_path.rglob("last.ckpt"))
    torch.testing.assert_close(weights_in(resumed), weights_in(last), rtol=0, atol=0)
    torch.testing.assert_close(
        read_weights(resumed).statistics, read_weights(last).statistics, rtol=0, atol=0
    )


@pytest.mark.slow
def test_the_ranks_share_each_batchs_quality(defects, trained, tmp_path):
    witness = "--trainer.callbacks+=tests.support.Witness --trainer.callbacks.folder", tmp_path
    fit(defects, trained, tmp_path, "--trainer.devices 2", *witness, process=True).succeeded()
    by_step = defaultdict(set)
    for log in tmp_path.glob("rank*.jsonl"):
        for place, line in enumerate(log.read_text().splitlines()):
            epoch, path, bits, _ = json.loads(line)
            by_step[epoch, place % 23 // 5].add(bits == pillow_jpeg(path, 3)[1])
    assert len(by_step) == 15 and {tuple(seen) for seen in by_step.values()} == {(True,), (False,)}
    assert read_weights(next(tmp_path.rglob("last.ckpt"))).statistics.keys() == set(QUALITIES)
