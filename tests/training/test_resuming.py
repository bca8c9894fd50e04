import pytest
import torch

from tests.support import vcm, weights_in


def fit(defects, trained, folder, *options, **how):
    return vcm(
        "fit --config procedures/t3 --trainer.callbacks.speed 1 --data.qualities [30,5]",
        "--data.batch_size 8 --trainer.callbacks+=Stability",  # Its noise has to repeat too.
        *("--model.weights", trained, "--data.root", defects, "--trainer.default_root_dir", folder),
        *options,
        **how,
    )


def kept(folder):
    latest = max(folder.glob("lightning_logs/*"))
    return {path.name: weights_in(path) for path in latest.rglob("*.ckpt")}


@pytest.mark.parametrize(
    ("options", "epoch"),
    [
        ("", 0),
        pytest.param("--data.workers 2", 2, marks=pytest.mark.slow),
        pytest.param("--trainer.max_steps 1000", 1, marks=pytest.mark.slow),
        pytest.param("--trainer.devices 2", 1, marks=pytest.mark.slow),
    ],
)
def test_a_fit_resumes_inside_a_long_epoch(defects, trained, tmp_path, options, epoch):
    how = {"process": "devices" in options}
    often = options, "--trainer.callbacks+=SaveInLongEpochs --trainer.callbacks.steps 2"
    crash = f"--trainer.callbacks+=tests.support.Interrupt --trainer.callbacks.epoch {epoch}"
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    fit(defects, trained, whole, options, **how).succeeded()
    fit(defects, trained, parts, *often, crash, "--trainer.callbacks.batch 5", **how).refused()
    assert torch.load(next(parts.rglob("last.ckpt")))["global_step"] == 6 * epoch + 4
    fit(defects, trained, parts, *often, "--ckpt_path last", **how).succeeded()
    torch.testing.assert_close(kept(parts), kept(whole), rtol=0, atol=0)


def test_max_steps_does_not_make_a_resumed_fit_skip_an_epoch(defects, trained, tmp_path):
    limit, crash = "--trainer.max_steps 1000", "--trainer.callbacks+=tests.support.Interrupt"
    fit(defects, trained, tmp_path / "whole", limit).succeeded()
    fit(defects, trained, tmp_path / "parts", limit, crash, "--trainer.callbacks.epoch 2").refused()
    fit(defects, trained, tmp_path / "parts", limit, "--ckpt_path last").succeeded()
    torch.testing.assert_close(kept(tmp_path / "parts"), kept(tmp_path / "whole"), rtol=0, atol=0)
