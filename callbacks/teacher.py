"""Loss terms that compare the student on a coded image with a teacher on the pristine one."""

import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from lightning import LightningModule, Trainer
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from vcm_lightning.callbacks.run import task_of
from vcm_lightning.datamodules import data_of
from vcm_lightning.errors import VcmError
from vcm_lightning.models.base import Labeller, Model
from vcm_lightning.models.batch import Batch
from vcm_lightning.models.options import ModelOptions
from vcm_lightning.system.slots import SlotFile, open_cache
from vcm_lightning.tasks.terms import LossTerm, kl_divergence


class TeacherTerm(LossTerm):
    """The teacher is frozen, and stays outside DDP and checkpoints."""

    teacher: Model

    def __init__(self, alpha: float, weights: Path | None) -> None:
        super().__init__(alpha)
        self.weights = weights

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        data_of(trainer).with_pristine = True

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        task, data = task_of(pl_module), data_of(trainer)
        # A resumed student has moved on by now, so the teacher is built afresh, never copied.
        initial = task.original(data.catalogue)
        if self.weights is not None:
            initial = ModelOptions(task.task, weights=Path(self.weights)).resolve(data.catalogue)
            for name in ("classes", "input_size", "planes"):
                if getattr(initial.spec, name) != getattr(task.model.spec, name):
                    raise VcmError(f"{self.weights}: the teacher and the student differ in {name}")
        if not initial.trained:
            raise VcmError(
                f"weights: {type(self).__name__} needs a model that knows these classes; fit the "
                "baseline first and start from its checkpoint"
            )
        self.teacher = initial.build().to(trainer.strategy.root_device).eval().requires_grad_(False)


class TeacherFeatures(TeacherTerm):
    """Adds α times the squared error of the backbone's deepest map, over the teacher's variance.

    Args:
        alpha: The term's weight.
    """

    name = "teacher_features"

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(alpha, None)
        self._maps: list[Tensor] = []

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_fit_start(trainer, pl_module)
        spec, theirs = task_of(pl_module).model.spec, self.teacher.spec
        if not spec.has_our_backbone:
            raise VcmError("callbacks: TeacherFeatures takes our own segmenters and detectors")
        if theirs.network != spec.network:
            raise VcmError("teacher: TeacherFeatures needs the same network as the student's")

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Batch, batch_idx: int
    ) -> None:
        self._hook = self._watch(task_of(pl_module).model)

    def term(self, model: Model, batch: Batch, logits: Tensor) -> Tensor:
        self._hook.remove()
        with torch.no_grad(), self._watch(self.teacher):
            self.teacher.logits(batch.images[-1], batch)
        student, *_, teacher = self._maps  # Another term may have run the student again.
        self._maps.clear()
        return F.mse_loss(student, teacher) / teacher.var().clamp(min=1e-6)

    def _watch(self, model: Model) -> RemovableHandle:
        backbone = model.network.get_submodule("backbone")
        return backbone.register_forward_hook(lambda *call: self._maps.append(call[2][-1].float()))


class TeacherKL(TeacherTerm):
    """Adds α · KL(teacher on the pristine image ‖ student on the coded one): equations 3 and 4.

    Where the view of an image repeats, the teacher's logits are computed once. The store belongs
    to one fit, so it cannot answer for another teacher or other data.

    Args:
        alpha: Weighs a mean over images and pixels. The authors' 0.01, on a sum over a batch
            of 384, is 3.84.
        weights: A checkpoint to teach from. By default, the task's `teacher`.
    """

    name = "teacher_kl"

    def __init__(self, alpha: float = 3.84, weights: Path | None = None) -> None:
        super().__init__(alpha, weights)
        self._store: SlotFile | None = None
        self._store_name = ""
        self._view_count = self._slot_count = 0

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_fit_start(trainer, pl_module)
        self.teacher.fix_weights()
        data = data_of(trainer)
        # Padding depends on an image's neighbours in the batch, so mixed sizes never repeat.
        one_size = self.teacher.spec.input_size or len(data.catalogue.sent_sizes()) == 1
        self._view_count = data.augmentation.view_count if one_size else 0
        self._slot_count = self._view_count * len(data.catalogue.names)
        self._store, self._store_name = None, trainer.strategy.broadcast(uuid.uuid4().hex)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._discard_store()

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self._discard_store()

    def term(self, model: Model, batch: Batch, logits: Tensor) -> Tensor:
        with torch.no_grad():
            repeats = self._view_count and batch.regions is None  # Proposals change at each step.
            target = (
                self._recall(batch) if repeats else self.teacher.logits(batch.images[-1], batch)
            )
        if isinstance(model, Labeller) and target.shape != logits.shape:
            target = model.aligned(target, logits.shape[2:])
        return kl_divergence(target, logits)

    def _recall(self, batch: Batch) -> Tensor:
        pristine = batch.images[-1]
        slots = (batch.indices * self._view_count + batch.views).tolist()
        records = [self._store.read(slot) if self._store else None for slot in slots]
        if missing := [place for place, record in enumerate(records) if record is None]:
            # Rounding depends on the batch, and a resumed fit would meet an image in another.
            parts = pristine[missing].split(1 if pristine.is_cpu else len(missing))
            computed = torch.cat([self.teacher(part) for part in parts]).float().cpu().numpy()
            self._shape = computed.shape[1:]
            store = self._store or self._open_store(computed[0].nbytes)
            for place, row in zip(missing, computed, strict=True):
                store.write(slots[place], content := row.tobytes())
                records[place] = memoryview(content)
        rows = np.stack([np.frombuffer(record, np.float32) for record in records if record])
        return torch.from_numpy(rows.reshape(-1, *self._shape)).to(pristine.device)

    def _open_store(self, record_bytes: int) -> SlotFile:
        sizes = np.full(self._slot_count, record_bytes)
        self._store = open_cache("teachers", self._store_name, sizes)
        return self._store

    def _discard_store(self) -> None:
        if self._store is not None:
            with suppress(OSError):
                self._store.path.unlink()
