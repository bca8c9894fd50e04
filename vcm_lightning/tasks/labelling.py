"""What the tasks share whose answer is a class: for each image, or for each pixel."""

from abc import abstractmethod

import torch.nn.functional as F
from torch import Tensor

from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.errors import VcmError
from vcm_lightning.models.base import Labeller
from vcm_lightning.models.batch import Batch
from vcm_lightning.tasks.base import Step, Task


class Labelling(Task):
    model: Labeller

    @abstractmethod
    def losses(self, outputs: tuple[Tensor, ...], targets: Tensor) -> dict[str, Tensor]:
        """The task's own loss, as named terms that are already weighted."""

    @abstractmethod
    def confusions(self, predicted: Tensor, targets: Tensor) -> Tensor:
        """Rows of (place in the batch, true class, predicted class, how many)."""

    def training_scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Metrics that are cheap enough to follow at every training step."""
        return {}

    def learn(self, batch: Batch) -> Step:
        outputs, targets = self.model.all_outputs(batch.images[0]), batch.targets.long()
        scores = self.training_scores(outputs[0], targets)
        return Step(batch, outputs[0], self.losses(outputs, targets), scores)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.reference_kind == "pristine" and not self.loss_terms:
            raise VcmError("callbacks: without labels, a fit needs TeacherKL")

    def learn_without_labels(self, batch: Batch) -> Step:
        """The loss terms alone."""
        return Step(batch, self.model(batch.images[0]), {}, {})

    def validation_step(self, batch: Batch) -> dict[str, list[Tensor]]:
        targets, teacher = batch.targets.long(), None
        size, wanted, answers = targets.shape[1:], targets, []
        if self.reference_kind == "pristine":
            size, teacher = batch.images.shape[2:4], self.reference()
            pristine = self.model.aligned(teacher(batch.images[0]), size)
            targets, wanted = pristine.argmax(1), pristine.softmax(1)
        for version, point in enumerate(batch.tested):
            model = self.model_for(point)
            is_known = model is teacher and not point.codec
            logits = (
                pristine if is_known else self.model.aligned(model(batch.images[version]), size)
            )
            ignored = {} if teacher else {"ignore_index": IGNORE}
            losses = F.cross_entropy(logits, wanted, reduction="none", **ignored)  # type: ignore[arg-type]
            answers.append(logits.argmax(1))
            confusions = self.confusions(answers[-1], targets)
            self.tally.update(batch, version, confusions, losses.reshape(len(targets), -1).mean(1))
        return {"answers": answers}
