"""Under SLURM, on several devices, and on large networks."""

import shutil

import pytest
import timm
import torch
from lightning.pytorch.plugins import TorchSyncBatchNorm
from PIL import Image

from tests.support import quiet_trainer, vcm
from vcm_lightning.datamodules import ClassificationData, DetectionData
from vcm_lightning.tasks import Classification, Detection

BATCH_SCRIPT = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "0"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def enter(monkeypatch, **variables):
    for name, value in (BATCH_SCRIPT | variables).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("tasks", ["1", "4"])
def test_a_batch_script_tests_the_weights_that_it_names(defects, trained, monkeypatch, tasks):
    command = "test --data.qualities [30] --ckpt_path", trained, "--data.root", defects
    outside, leftover = vcm(*command).rows(), torch.load(trained)
    for tensor in leftover["state_dict"].values():
        tensor.zero_()
    torch.save(leftover, "hpc_ckpt_1.ckpt")
    enter(monkeypatch, SLURM_NTASKS=tasks)
    assert vcm(*command).rows() == outside


@pytest.mark.slow
def test_a_batch_script_of_one_task_starts_its_own_ranks(defects, tmp_path, monkeypatch):
    enter(monkeypatch, SLURM_NTASKS="1")
    witness = "--trainer.callbacks+=tests.support.Witness --trainer.callbacks.folder ."
    fit = "fit --model.network cnn3 --trainer.max_epochs 1 --trainer.devices 2 --data.root"
    vcm(fit, defects, witness, process=True).succeeded()
    assert len(list(tmp_path.glob("rank*.jsonl"))) == 2


def test_tasks_of_srun_have_to_match_the_devices(defects, monkeypatch):
    enter(monkeypatch, SLURM_NTASKS="4", SLURM_STEP_ID="0", SLURM_LOCALID="0", SLURM_NODEID="0")
    vcm("fit --model.network cnn3 --data.root", defects).refused("srun has started 4 tasks")


def set_up(task, data, trainer, stage):
    task.trainer, data.trainer, trainer.datamodule = trainer, trainer, data
    trainer.strategy.connect(task)
    task.setup(stage)


def test_synchronised_batchnorm_keeps_timms_activations(defects, tmp_path):
    task, trainer = Classification("mobilenetv2_035", pretrained=False), quiet_trainer(tmp_path)
    trainer.strategy._layer_sync = TorchSyncBatchNorm()
    set_up(task, ClassificationData(defects), trainer, "fit")
    synced = trainer.strategy._layer_sync.apply(task)
    activations = [
        sum(isinstance(layer, torch.nn.ReLU6) for layer in network.modules())
        for network in (synced, timm.create_model("mobilenetv2_035"))
    ]
    assert activations == [35, 35]
    assert any(isinstance(layer, torch.nn.SyncBatchNorm) for layer in synced.modules())


def test_apples_gpus_train_in_the_usual_layout(defects, tmp_path, monkeypatch):
    task, trainer = Classification("cnn3"), quiet_trainer(tmp_path)
    monkeypatch.setattr(trainer.strategy, "_root_device", torch.device("mps"))
    set_up(task, ClassificationData(defects), trainer, "fit")
    assert all(parameter.is_contiguous() for parameter in task.parameters())


@pytest.mark.parametrize(
    ("network", "chosen", "size"),
    [("resnet50", None, 1), ("resnet18", None, 130), ("resnet18", 4, 4)],
)
def test_the_evaluation_batch_counts_the_networks_pixels(shapes, tmp_path, network, chosen, size):
    data = DetectionData(shapes, batch_size=chosen)
    task = Detection(f"faster_rcnn_{network}", pretrained=False)
    set_up(task, data, quiet_trainer(tmp_path), "test")
    assert data.test_dataloader().batch_size == size


def test_a_few_thumbnails_do_not_set_the_input_size(defects, tmp_path):
    data = shutil.copytree(defects, tmp_path / "data")
    for number, path in enumerate(sorted(data.rglob("*.png"))):
        Image.open(path).resize((8, 8) if number < 3 else (40 + number, 48)).save(path)
    task = Classification("cnn3")
    task.build(ClassificationData(data).catalogue, "fit")
    assert task.model.spec.input_size == (72, 48)


def test_a_second_config_does_not_drop_the_firsts_callbacks(defects):
    both = "fit --config procedures/t1 --config procedures/t2 --data.root"
    vcm(both, defects).refused("callbacks+:")
