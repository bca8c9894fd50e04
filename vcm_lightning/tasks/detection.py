"""Object detection."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.metrics.agreement import box_drift, compare_boxes
from vcm_lightning.metrics.detections import DetectionOutcome
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.models.adapters.base import OutsideDetector
from vcm_lightning.models.batch import Batch
from vcm_lightning.models.detector import Detector, sizes_in
from vcm_lightning.networks.detection.faster_rcnn import Pyramid
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.tasks.base import Step, Task
from vcm_lightning.tasks.tally import Rates


class Detection(Task):
    """Trains and tests a detector. Loss terms see our Faster R-CNNs' logits for proposals."""

    task = "detection"
    model: Detector

    def learn(self, batch: Batch) -> Step:
        if isinstance(self.model, OutsideDetector):
            return Step(batch, batch.targets.new_empty(0), self.model.losses_on(batch), {})
        return self.learn_from(self.model.pyramid(batch.images[0], sizes_in(batch)), batch)

    def learn_from(self, pyramid: Pyramid, batch: Batch) -> Step:
        trained = self.model.learn(pyramid, sizes_in(batch), batch.targets)
        return Step(batch._replace(regions=trained.regions), trained.logits, trained.losses, {})

    def as_targets(self, answers: Tensor, batch: Batch) -> Tensor:
        """The answers are fractions of the padded images."""
        padded = batch.sizes.new_tensor(batch.images.shape[3:1:-1])
        corners = (answers[..., :4] * (padded / batch.sizes).repeat(1, 2)[:, None]).clamp(0, 1)
        rows = torch.cat([corners, answers[..., 4:]], dim=2).float()
        return rows.where(rows[..., 4:5] >= self.threshold, IGNORE)

    def validation_step(self, batch: Batch) -> dict[str, list[Tensor]]:
        answers = self.answers(batch)
        if self.reference_kind == "pristine":
            self._compare(batch, answers)
        else:
            for version, detections in enumerate(answers):
                found = detections[..., 5] != IGNORE
                findings = torch.column_stack([found.nonzero()[:, 0], detections[found]])
                self.tally.update(batch, version, findings)
        return {"answers": answers}

    def _compare(self, batch: Batch, answers: list[Tensor]) -> None:
        teacher = self.reference()
        is_same = teacher is self.model_for(PRISTINE)
        pristine = (answers[0] if is_same else teacher.labels(batch.images[0])).float().cpu()
        for version, detections in enumerate(answers):
            rows, losses = [], []
            for place, coded in enumerate(detections.float().cpu().numpy()):
                both = pristine[place].numpy(), coded, self.threshold
                rows.append(np.insert(compare_boxes(*both), 0, place, axis=1))
                losses.append(box_drift(*both))
            findings = torch.tensor(np.concatenate(rows), device=self.device)
            self.tally.update(batch, version, findings, torch.tensor(losses, device=self.device))

    def outcome(self, rates: Rates, findings: NDArray) -> Outcome:
        data, classes = self.data.catalogue, self.model.spec.classes
        if self.reference_kind == "pristine":
            return super().outcome(rates, findings)
        order = np.array(self.model.spec.outputs_for(data.listing.classes))
        labels: list[Any] = [data.listing.samples[image].label for image in rates.images]
        truths = [boxes.relabelled(order) for boxes in labels]
        sizes = np.array([truth.size for truth in truths])
        findings[:, 1:5] *= np.tile(sizes[np.searchsorted(rates.images, findings[:, 0])], 2)
        return DetectionOutcome.judge(classes, *rates, findings, truths)
