import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from tests.support import quiet_trainer, vcm
from vcm_lightning.callbacks import AdaptiveDistortion
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.tasks import Classification

SCORES = [0.5, 0.7, 0.6, 0.6, 0.4, 0.3, 0.3, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
QUALITIES = [30] * 4 + [10] * 3 + [5] * 5  # The last turn is cut off while it still improves.


class Scripted(Classification):
    def __init__(self, seen):
        super().__init__("cnn3")
        self.seen = seen

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.seen.add((self.current_epoch, *batch.qualities.unique().tolist()))

    def on_validation_epoch_end(self):
        super().on_validation_epoch_end()
        assert [outcome.quality for outcome in self.outcomes] == [QUALITIES[self.current_epoch]]
        self.log("val/score", SCORES[self.current_epoch])

    def log_dict(self, values, **options):
        super().log_dict({k: v for k, v in values.items() if k != "val/score"}, **options)


@pytest.mark.parametrize(("workers", "stops"), [(0, [-1, -1]), (2, [4, 6, -1])])
def test_it_moves_on_when_validation_stops_improving_fresh_and_resumed(
    defects, tmp_path, workers, stops
):
    seen, last = set(), tmp_path / "last.ckpt"
    for stop in stops:
        keeper = ModelCheckpoint(
            tmp_path, "last", enable_version_counter=False, save_on_train_epoch_end=True
        )
        callbacks = [AdaptiveDistortion(patience=2, longest_turn=5), keeper]
        trainer = quiet_trainer(
            tmp_path, callbacks=callbacks, max_epochs=stop, enable_checkpointing=True
        )
        data = ClassificationData(defects, qualities=[30, 10, 5], workers=workers)
        trainer.fit(Scripted(seen), data, ckpt_path=last if last.exists() else None)
    assert sorted(seen) == list(enumerate(QUALITIES))
    kept = torch.load(last)["vcm"]["specialists"]
    assert {q: torch.load(tmp_path / name)["epoch"] for q, name in kept.items()} == {
        30: 1,
        10: 4,
        5: 11,
    }


def test_two_schedules_are_refused(defects, trained, tmp_path):
    vcm(
        "fit --config procedures/t1 --trainer.callbacks+=AdaptiveDistortion --model.weights",
        *(trained, "--data.root", defects, "--trainer.default_root_dir", tmp_path),
    ).refused("AdaptiveDistortion", "ProgressiveDistortion")
