import json
import zlib
from collections import Counter

import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping

from tests.support import jpegs, pillow_jpeg, quiet_trainer, vcm, weights_in
from vcm_lightning.callbacks import ProgressiveDistortion
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.tasks import Classification

BY_EPOCH = [100, 45, 20, 9, 5]  # 1 + floor(99 exp(-0.8 e))


def fit(defects, trained, folder, *options, process=False):
    return vcm(
        "fit --model.weights",
        trained,
        "--data.root",
        defects,
        "--trainer.default_root_dir",
        folder,
        "--data.qualities [20,10,5] --data.batch_size 16 --trainer.max_epochs -1",
        "--trainer.callbacks+=TeacherKL",
        "--trainer.callbacks+=ProgressiveDistortion --trainer.callbacks.speed 0.8",
        *options,
        process=process,
    )


@pytest.fixture(scope="module")
def whole(defects, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    fit(defects, trained, folder).succeeded()
    return folder / "lightning_logs" / "version_0" / "checkpoints"


@pytest.mark.parametrize(
    ("ranks", "workers"),
    [(1, 0), (1, 2), *(pytest.param(2, n, marks=pytest.mark.slow) for n in (0, 2))],
)
def test_what_the_workers_really_coded_fresh_and_resumed(
    defects, trained, tmp_path, ranks, workers
):
    options = (
        f"--trainer.devices {ranks} --data.workers {workers}",
        "--trainer.callbacks+=tests.support.Witness --trainer.callbacks.folder",
        tmp_path,
    )
    for part in ("--trainer.max_epochs 3", "--ckpt_path last"):
        fit(defects, trained, tmp_path, *options, part, process=ranks > 1).succeeded()
    logs = sorted(tmp_path.glob("rank*.jsonl"))
    seen = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    assert len(logs) == ranks
    assert Counter(epoch for epoch, *_ in {tuple(entry) for entry in seen}) == dict.fromkeys(
        range(5), 45
    )
    for epoch, path, bits, pixels in seen:
        expected, expected_bits = pillow_jpeg(path, BY_EPOCH[epoch])
        assert (bits, pixels) == (expected_bits, zlib.crc32(expected.tobytes()))


def test_a_crashed_fit_resumes_to_the_same_weights(defects, trained, whole, tmp_path):
    crash = "--trainer.callbacks+=tests.support.Interrupt --trainer.callbacks.epoch 3"
    fit(defects, trained, tmp_path, crash).refused("interrupted")
    fit(defects, trained, tmp_path, "--ckpt_path last").succeeded()
    resumed = tmp_path / "lightning_logs" / "version_1"
    assert json.loads((resumed / "fit.json").read_text())["epochs"] == 5
    for name in ("quality-20", "quality-10", "quality-5", "last"):
        theirs, ours = (weights_in(f / f"{name}.ckpt") for f in (whole, resumed / "checkpoints"))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_each_quality_keeps_the_weights_of_its_last_epoch(whole):
    kept = {q: torch.load(whole / f"quality-{q}.ckpt")["epoch"] for q in (20, 10, 5)}
    assert kept == {20: 2, 10: 3, 5: 4}  # The schedule jumps over 10, and 9 is nearest.


def test_testing_the_last_checkpoint_uses_each_qualitys_own_weights(defects, whole, tmp_path):
    task, data = Classification(weights=whole / "last.ckpt"), ClassificationData(defects)
    quiet_trainer(tmp_path).test(task, data, verbose=False)
    for tested, kept in ((30, 20), (20, 20), (10, 10), (5, 5)):
        ours = task.model_for(*jpegs(tested)).state_dict(prefix="model.")
        torch.testing.assert_close(ours, weights_in(whole / f"quality-{kept}.ckpt"), rtol=0, atol=0)


@pytest.mark.parametrize(("speed", "epochs"), [(0.03, 107), (0.05, 65)])
def test_the_schedule_runs_to_its_end_despite_early_stopping(
    defects, trained, tmp_path, speed, epochs
):
    callbacks = [
        ProgressiveDistortion(speed),
        EarlyStopping("train/quality", patience=0, mode="max"),
    ]
    trainer = quiet_trainer(
        tmp_path, callbacks=callbacks, max_epochs=-1, limit_train_batches=1, limit_val_batches=0
    )
    trainer.fit(Classification(weights=trained), ClassificationData(defects, batch_size=2))
    assert (trainer.current_epoch, trainer.callback_metrics["train/quality"]) == (epochs, 5)


def test_qps_climb_with_no_further_settings(defects):
    schedule = ProgressiveDistortion(0.5).schedule_for(ClassificationData(defects, codec="hevc"))
    assert [schedule.quality(epoch) for epoch in range(4)] == [0, 21, 33, 40]
