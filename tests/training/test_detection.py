"""The detector as an ordinary task, and split with a bridge, through the Lightning commands."""

import numpy as np
import pytest
import torch

from tests.support import by_quality, quiet_trainer, vcm, weights_in
from vcm_lightning.callbacks import Stability, TeacherFeatures, TeacherKL
from vcm_lightning.datamodules import DetectionData
from vcm_lightning.tasks import Detection, FeatureCoding

TASK = "--model Detection --data DetectionData"


def places(shapes, folder):
    return "--data.root", shapes, "--trainer.default_root_dir", folder


def scores(rows, metric="map50"):
    return {row["quality"]: float(row["value"]) for row in rows if row["metric"] == metric}


def test_it_learns_and_the_receivers_resize_moves_no_box(shapes, detector, tmp_path):
    common = TASK, "--ckpt_path", detector, *places(shapes, tmp_path), "--data.qualities [90]"
    assert scores(vcm("test", *common).rows())["pristine"] > 0.5
    assert scores(vcm("test", *common, "--data.send_size 56").rows())["pristine"] > 0.3
    stored = by_quality(tmp_path / "lightning_logs/version_0/test.npz")[-1].detections
    lines = vcm("predict", *common).lines()
    ours = stored[stored[:, 0] == stored[0, 0]]
    printed = lines[int(stored[0, 0])]["prediction"]
    np.testing.assert_allclose([[*d["box"], d["score"]] for d in printed], ours[:, 1:6], atol=2e-3)


@pytest.mark.parametrize(("quality", "differs"), [("pristine", False), (1, True)])
def test_the_teacher_judges_the_students_proposals(shapes, detector, tmp_path, quality, differs):
    class Unchanging(Detection):
        def learn(self, batch):
            self.model.network.backbone.eval()
            return super().learn(batch)

    callbacks = [TeacherKL(), Stability(sigma=0.2), TeacherFeatures()]
    trainer = quiet_trainer(tmp_path, callbacks=callbacks, max_steps=1, limit_val_batches=0)
    trainer.fit(Unchanging(weights=detector), DetectionData(shapes, quality=quality))
    assert (trainer.callback_metrics["train/teacher_kl"] > 1e-5) == differs
    assert (trainer.callback_metrics["train/teacher_features"] > 1e-5) == differs
    assert trainer.callback_metrics["train/stability"] > 0


@pytest.mark.parametrize(
    ("bridge", "loss"),
    [("msfc", "detection"), ("emsfc", "reconstruction"), ("emsfc_bottom_up", "both")],
)
def test_only_the_bridge_trains(shapes, detector, tmp_path, bridge, loss):
    task = FeatureCoding(bridge, 12, loss, weights=detector)
    data = DetectionData(shapes, "hevc")
    task.build(data.catalogue, "fit")
    before = {name: tensor.clone() for name, tensor in task.state_dict().items()}
    quiet_trainer(tmp_path, max_epochs=2, limit_train_batches=1).fit(task, data)
    moved = {name for name, tensor in task.state_dict().items() if not tensor.equal(before[name])}
    assert moved == {name for name in before if ".bridge." in name}


def test_a_datamodule_codes_images_again_after_serving_features(shapes, detector, tmp_path):
    data, whole = DetectionData(shapes, "avc", qualities=[40]), Detection(weights=detector)
    for task in (FeatureCoding("feature_anchor", weights=detector), whole):
        quiet_trainer(tmp_path).validate(task, data, verbose=False)
    assert whole.outcomes[1].bits.min() > 0


@pytest.mark.slow
def test_stored_pyramids_change_nothing(shapes, detector, tmp_path, monkeypatch):
    def fit(name):
        options = "--trainer.max_epochs 2 --data.codec hevc --data.qualities [32]"
        vcm(
            "fit --config procedures/emsfc", options, "--model.weights", detector,
            *places(shapes, tmp_path / name),
        ).succeeded()  # fmt: skip
        return weights_in(next((tmp_path / name).rglob("last.ckpt")))

    cached = fit("cached")
    monkeypatch.setenv("VCM_CACHE_GB", "0")
    torch.testing.assert_close(fit("fresh"), cached, rtol=0, atol=0)


@pytest.mark.slow
def test_two_ranks_train_a_bridge_and_test_it_as_one_does(shapes, detector, tmp_path):
    common = "--config procedures/emsfc --data.codec hevc --data.qualities [32]"
    ranks = "--trainer.devices 2"
    options = *places(shapes, tmp_path), "--trainer.max_epochs 2 --model.channels 7"
    vcm("fit", common, ranks, "--model.weights", detector, *options, process=True).succeeded()
    tested = "test", common, *options, "--ckpt_path last"
    assert vcm(*tested, ranks, process=True).rows() == vcm(*tested).rows()
    last = next(tmp_path.rglob("last.ckpt"))
    vcm("test", TASK, "--ckpt_path", last, *places(shapes, tmp_path)).refused("split detector")
    vcm(*tested, "--model.channels 9").refused("channels 7, not 9")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit --config procedures/feature_anchor", "nothing to train"),
        ("test --config procedures/emsfc", "untrained"),
        ("fit --config procedures/emsfc --model.channels 0", "channels: 0"),
        ("fit --config procedures/emsfc --model.bridge msfd", "bridge: 'msfd'"),
        ("fit --config procedures/emsfc --data.codec jpeg", "cannot code features"),
    ],
)
def test_mistakes_are_named(shapes, detector, tmp_path, command, words):
    vcm(command, "--model.weights", detector, *places(shapes, tmp_path)).refused(words)


def test_a_module_of_the_users_own_is_no_detector(shapes, tmp_path):
    network = "--model.network.class_path tests.support.TinyNetwork"
    vcm("fit", TASK, network, *places(shapes, tmp_path)).refused("--predictor")
