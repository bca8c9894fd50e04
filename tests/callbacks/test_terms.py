import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from lightning import Callback
from PIL import Image

from tests.support import TinyNetwork, jpegs, pillow_jpeg, quiet_trainer, vcm
from vcm_lightning.callbacks import ProgressiveDistortion, Stability, TeacherFeatures, TeacherKL
from vcm_lightning.datamodules import Augmentation, ClassificationData, SegmentationData
from vcm_lightning.networks.cnn3 import Cnn3
from vcm_lightning.tasks import Classification, Segmentation
from vcm_lightning.tasks.terms import kl_divergence


def test_one_step_of_t3_is_a_plain_pytorch_step(defects, trained, tmp_path):
    task = Classification(weights=trained, optimizer="sgd", learning_rate=0.1)
    data = ClassificationData(defects, qualities=[2], batch_size=45)
    callbacks = [ProgressiveDistortion(start=3), TeacherKL(alpha=2.0)]
    quiet_trainer(tmp_path, callbacks=callbacks, max_epochs=-1, max_steps=1).fit(task, data)

    def as_input(images):
        return (torch.tensor(np.stack(images))[:, None] / 255 - 0.5) / 0.25

    samples = [data.catalogue.listing.samples[i] for i in data.catalogue.splits["train"]]
    student, stored = Cnn3(4, planes=1), torch.load(trained)["state_dict"]
    student.load_state_dict({k.removeprefix("model.network."): v for k, v in stored.items()})
    teacher = copy.deepcopy(student).eval()
    target = teacher(as_input([Image.open(s.path) for s in samples])).softmax(1).detach()
    logits = student(as_input([pillow_jpeg(s.path, 3)[0] for s in samples]))
    kl = (target * (target.log() - logits.log_softmax(1))).sum(1).mean()
    (F.cross_entropy(logits, torch.tensor([s.label for s in samples])) + 2.0 * kl).backward()
    torch.optim.SGD(student.parameters(), lr=0.1).step()

    torch.testing.assert_close(
        task.model.network.state_dict(), student.state_dict(), rtol=0, atol=1e-4
    )
    assert (student.classifier[-1].weight - teacher.classifier[-1].weight).abs().max() > 1e-3


def test_the_feature_term_is_the_backbones_relative_error(scenes, tmp_path):
    first = Segmentation("deeplabv3plus_resnet14", pretrained=False)
    data = SegmentationData(scenes, quality=5, batch_size=6, augmentation=Augmentation())
    trainer = quiet_trainer(tmp_path, max_steps=1, limit_val_batches=0)
    trainer.fit(first, data)
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    trainer = quiet_trainer(
        tmp_path, callbacks=[TeacherFeatures()], max_steps=1, limit_val_batches=0
    )
    trainer.fit(Segmentation(weights=tmp_path / "a.ckpt"), data)

    def deepest(images, training):
        inputs = first.model.normalised(torch.tensor(np.stack(images)).permute(0, 3, 1, 2))
        return first.model.network.backbone.train(training)(inputs)[-1].detach()

    paths = list((scenes / "images/train").iterdir())
    teacher = deepest([Image.open(path) for path in paths], False)
    student = deepest([pillow_jpeg(path, 5)[0] for path in paths], True)
    error = float((student - teacher).square().mean() / teacher.var())
    assert float(trainer.callback_metrics["train/teacher_features"]) == pytest.approx(error, 1e-3)


def test_the_feature_term_refuses_a_classifier(defects, trained, tmp_path):
    places = "--model.weights", trained, "--data.root", defects, "--trainer.default_root_dir"
    vcm("fit --trainer.callbacks+=TeacherFeatures", *places, tmp_path).refused("segmenters")


class Checked(TeacherKL):
    """Counts the images that the teacher sees, and checks each answer against a fresh pass."""

    def on_fit_start(self, trainer, pl_module):
        super().on_fit_start(trainer, pl_module)
        self.fresh, self.seen = copy.deepcopy(self.teacher), []
        self.teacher.register_forward_hook(lambda _, inputs, __: self.seen.append(len(inputs[0])))

    def term(self, model, batch, logits):
        term = super().term(model, batch, logits)
        torch.testing.assert_close(term, kl_divergence(self.fresh(batch.images[-1]), logits))
        return term


@pytest.mark.parametrize(
    ("augmentation", "passes"),
    [
        (Augmentation(), [45]),
        (Augmentation(flip=True), range(46, 91)),
        (Augmentation(zoom=(1, 1.5)), [4 * 45]),
    ],
)
def test_the_teacher_sees_each_view_once(defects, trained, tmp_path, augmentation, passes):
    teacher, data = Checked(), ClassificationData(defects, quality=10, augmentation=augmentation)
    trainer = quiet_trainer(tmp_path, callbacks=[teacher], max_epochs=4)
    trainer.fit(Classification(weights=trained), data)
    assert sum(teacher.seen) in passes
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    assert (tmp_path / "a.ckpt").stat().st_size < 1.1 * trained.stat().st_size


def test_stored_logits_do_not_depend_on_the_batch_that_met_them_first(defects, trained, tmp_path):
    class Noting(TeacherKL):
        def _recall(self, batch):
            logits = super()._recall(batch)
            found[-1].update(zip(batch.indices.tolist(), logits.tolist(), strict=True))
            return logits

    found = []
    for batch_size in (2, 45):
        found.append({})
        data = ClassificationData(defects, quality=10, batch_size=batch_size)
        trainer = quiet_trainer(tmp_path, callbacks=[Noting()], max_epochs=1)
        trainer.fit(Classification(weights=trained), data)
    assert len(found[0]) == 44 and found[0].items() <= found[1].items()


def test_a_callback_used_again_forgets_its_first_teacher(defects, tmp_path):
    teacher, classes = Checked(), ["crazing", "pitting", "scratch", "stain"]
    for _ in range(2):
        task = Classification(
            TinyNetwork(), classes=classes, input_size=48, mean=[0] * 3, std=[1] * 3
        )
        quiet_trainer(tmp_path, callbacks=[teacher], max_epochs=1).fit(
            task, ClassificationData(defects)
        )
        assert sum(teacher.seen) == 45


def test_only_those_who_ask_get_the_pristine_view(defects, trained, tmp_path):
    class Versions(Callback):
        def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
            counts.append(len(batch.images))

    counts = []
    for extra in ([], [TeacherKL()]):
        trainer = quiet_trainer(tmp_path, callbacks=[Versions(), *extra], max_steps=1)
        trainer.fit(Classification(weights=trained), ClassificationData(defects, quality=10))
    assert counts == [1, 2]


def test_a_teacher_that_knows_nothing_is_refused(defects, tmp_path):
    options = "--model.network cnn3 --data.root", defects, "--trainer.default_root_dir", tmp_path
    vcm("fit --config procedures/t2", *options).refused("TeacherKL", "baseline")


def test_stability_is_the_divergence_under_noise_and_leaves_batchnorm_alone(defects, trained):
    from vcm_lightning.models.batch import Request

    data = ClassificationData(defects)
    model = Classification(weights=trained).options.resolve(data.catalogue).build()
    batch = data.dataset(model.spec).load([Request(index, jpegs(-1)) for index in range(8)])
    logits = model(batch.images[0])
    reference = copy.deepcopy(model).eval()
    torch.manual_seed(0)
    term = Stability(sigma=0.1).term(model, batch, logits)
    torch.manual_seed(0)
    noisy = reference(batch.images[0] + 25.5 * torch.randn(batch.images[0].shape))
    expected = (logits.softmax(1) * (logits.log_softmax(1) - noisy.log_softmax(1))).sum(1).mean()
    torch.testing.assert_close(term, expected)
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
    assert all(module.training for module in model.modules())
