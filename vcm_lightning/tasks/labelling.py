"""What the tasks share whose answer is a class: for each image, or for each pixel."""

from abc import abstractmethod

import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.models.base import Labeller
from vcm_lightning.models.batch import Batch
from vcm_lightning.tasks.base import Step, Task
from vcm_lightning.tasks.tally import Rates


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

    def validation_step(self, batch: Batch) -> None:
        targets = batch.targets.long()
        for version, point in enumerate(batch.tested):
            logits = self.model_for(point)(batch.images[version])
            logits = self.model.aligned(logits, targets.shape[1:])
            losses = F.cross_entropy(logits, targets, ignore_index=IGNORE, reduction="none")
            confusions = self.confusions(logits.argmax(1), targets)
            self.tally.update(batch, version, confusions, losses.reshape(len(targets), -1).mean(1))

    def outcome(self, rates: Rates, findings: NDArray) -> Outcome:
        return Outcome(self.task, self.model.spec.classes, *rates, findings.astype("int64"))
