import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from tests.support import quiet_trainer
from vcm_lightning.callbacks import StopOnPlateau
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.tasks import Classification


class Scripted(Classification):
    """Best in epoch 2, which ties with epoch 1 and has the lower loss."""

    def on_validation_epoch_end(self):
        self.tally.reset()
        score, loss = {0: (0.5, 1.0), 1: (0.7, 1.0), 2: (0.7, 0.9)}.get(
            self.current_epoch, (0.6, 0)
        )
        self.log_dict({"val/score": score, "val/loss": float(loss)})


def fit(defects, folder, plateau, max_epochs=20, resume=False):
    last = ModelCheckpoint(folder, "last", enable_version_counter=False)
    trainer = quiet_trainer(
        folder, callbacks=[plateau, last], max_epochs=max_epochs, enable_checkpointing=True
    )
    path = folder / "last.ckpt" if resume else None
    trainer.fit(Scripted("cnn3", learning_rate=0.01), ClassificationData(defects), ckpt_path=path)
    return trainer


@pytest.mark.parametrize(("cuts", "epochs", "rate"), [(0, 6, 0.01), (2, 12, 0.01 / 25)])
def test_it_keeps_the_best_and_stops_three_epochs_later(defects, tmp_path, cuts, epochs, rate):
    trainer = fit(defects, tmp_path, StopOnPlateau(cuts=cuts))
    assert trainer.current_epoch == epochs
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(rate)
    assert torch.load(tmp_path / "best.ckpt")["epoch"] == 2


@pytest.mark.parametrize("first_part", [4, 20])
def test_resuming_adds_no_epoch(defects, tmp_path, first_part):
    fit(defects, tmp_path, StopOnPlateau(), first_part)
    assert fit(defects, tmp_path, StopOnPlateau(), resume=True).global_step == 6 * 2


def test_a_cut_also_lowers_a_scheduled_rate(defects, tmp_path):
    trainer = quiet_trainer(tmp_path, callbacks=[StopOnPlateau(cuts=1)], max_epochs=1000)
    task = Scripted("cnn3", learning_rate=0.01, lr_schedule="cosine")
    trainer.fit(task, ClassificationData(defects))
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.01 / 5, rel=0.01)
