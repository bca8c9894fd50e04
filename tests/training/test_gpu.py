import pytest
import torch

from tests.support import results, summary, vcm

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
ON_GPU = "--trainer.accelerator cuda --trainer.devices 1"


def test_float32_on_a_gpu_gives_the_cpus_results(defects, trained, tmp_path):
    options = (
        "test --ckpt_path",
        trained,
        "--data.root",
        defects,
        "--trainer.default_root_dir",
        tmp_path,
    )
    assert vcm(*options, on=f"{ON_GPU} --trainer.precision 32-true").rows() == vcm(*options).rows()


def test_a_study_runs_in_bfloat16_and_deploys_on_a_cpu(defects, tmp_path):
    study = "study finetune --network cnn3 --speed 1 --max_epochs 2 --qualities [30,10]"
    places = "--data", defects, "--out", tmp_path / "study"
    vcm(study, "--datamodule.workers 2", *places, on=ON_GPU).succeeded()
    assert summary(tmp_path / "study")["precision"] == "bf16-mixed"
    point = "--procedure t3 --quality 10 --out", tmp_path / "bundle"
    assert "Measured in" not in vcm("export", tmp_path / "study", *point).succeeded().out
    vcm("encode", tmp_path / "bundle", defects / "stain", "--out", tmp_path / "sent").succeeded()
    assert len(vcm("decode", tmp_path / "bundle", tmp_path / "sent").lines()) == 16


def test_segmentation_learns_under_ddp_with_synchronised_batchnorm(scenes, tmp_path):
    study = "study finetune --task segmentation --network deeplabv3plus_resnet18 --procedures t3"
    options = "--model.pretrained false --epochs 30 --batch_size 3 --speed 1 --qualities [30]"
    ddp = "--trainer.accelerator cuda --trainer.strategy ddp --trainer.sync_batchnorm true"
    vcm(study, options, "--data", scenes, "--out", tmp_path, on=ddp, process=True).succeeded()
    [row] = results(tmp_path, procedure="t3", split="test", metric="miou")
    assert float(row["value"]) > 0.5


@pytest.mark.parametrize("task", ["classification", "segmentation", "detection"])
@pytest.mark.parametrize("library", ["transformers", "torchvision"])
def test_a_model_from_elsewhere_is_searched_and_tuned_without_labels(task, library, tmp_path):
    from tests.adapters.models import KINDS, frames, words

    make = next(make for kind, make in KINDS[task].items() if kind.startswith(library))
    options = *words(make(tmp_path)[0]), "--data", frames(tmp_path / "data", 12)
    study = "study shrink --procedures shrink --qualities 20 --budgets 420 --threshold 0.2"
    for frozen in ("true", "false"):
        more = f"--frozen {frozen} --max_epochs 1 --out", tmp_path / frozen
        vcm(study, *options, *more, on=ON_GPU).succeeded()
        pristine = results(tmp_path / frozen, procedure="baseline", quality="pristine")
        assert [float(row["value"]) for row in pristine] == [1, 1]
