"""Faster copies of the network, and kept answers, inside a trainer's loops."""

import pytest
import torch
from lightning import Callback

from tests.support import quiet_trainer
from vcm_lightning.callbacks import Pictures
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.networks.inference import fixed as inference
from vcm_lightning.tasks import Classification, base


class Losses(Callback):
    def __init__(self):
        self.seen = []

    def on_validation_end(self, trainer, pl_module):
        self.seen.append(float(trainer.callback_metrics["val/loss"]))


def test_each_validation_of_a_fit_has_the_latest_weights_and_leaves_training_alone(
    defects, tmp_path, monkeypatch
):
    def fit(least_images):
        monkeypatch.setattr(base, "LEAST_IMAGES_FOR_SHORTCUTS", least_images)
        torch.manual_seed(0)
        task, losses = Classification("cnn3", learning_rate=3e-3), Losses()
        trainer = quiet_trainer(tmp_path, callbacks=[losses], max_epochs=3)
        trainer.fit(task, ClassificationData(defects, batch_size=8))
        return task.state_dict(), losses.seen

    copies, folded = [], inference.folded
    monkeypatch.setattr(inference, "folded", lambda n: copies.append(folded(n)) or copies[-1])
    plain_weights, plain_losses = fit(1000)
    assert not copies
    weights, losses = fit(1)
    assert len(copies) == len(set(losses)) == 3
    assert losses == pytest.approx(plain_losses, rel=1e-5)
    torch.testing.assert_close(weights, plain_weights, rtol=0, atol=0)


@pytest.mark.parametrize("pristine", [True, False])
def test_pictures_show_what_the_model_answers(defects, trained, tmp_path, monkeypatch, pristine):
    def sheet():
        data = ClassificationData(defects, test_pristine=pristine)
        trainer = quiet_trainer(tmp_path, callbacks=[Pictures()])
        trainer.test(Classification(weights=trained), data, verbose=False)
        return (tmp_path / "test.png").read_bytes()

    with monkeypatch.context() as patch:
        if pristine:  # The test has then answered everything already.
            patch.setattr(Classification, "answers", None)
        kept = sheet()
    monkeypatch.setattr(Pictures, "on_test_batch_end", lambda *_, **__: None)
    assert kept == sheet()
