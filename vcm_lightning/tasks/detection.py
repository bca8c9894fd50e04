"""Object detection."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from vcm_lightning.datasets.listing import IGNORE, Boxes
from vcm_lightning.metrics.detections import DetectionOutcome
from vcm_lightning.models.batch import Batch
from vcm_lightning.models.detector import Detector, sizes_in
from vcm_lightning.networks.detection.faster_rcnn import Pyramid
from vcm_lightning.tasks.base import Step, Task
from vcm_lightning.tasks.tally import Rates


class Detection(Task):
    """Trains and tests a Faster R-CNN. Loss terms see the class logits of its sampled proposals."""

    task = "detection"
    model: Detector

    def learn(self, batch: Batch) -> Step:
        return self.learn_from(self.model.pyramid(batch.images[0], sizes_in(batch)), batch)

    def learn_from(self, pyramid: Pyramid, batch: Batch) -> Step:
        trained = self.model.learn(pyramid, sizes_in(batch), batch.targets)
        return Step(batch._replace(regions=trained.regions), trained.logits, trained.losses, {})

    def validation_step(self, batch: Batch) -> None:
        for version, detections in enumerate(self.answers(batch)):
            found = detections[..., 5] != IGNORE
            findings = torch.column_stack([found.nonzero()[:, 0], detections[found]])
            self.tally.update(batch, version, findings)

    def outcome(self, rates: Rates, findings: NDArray) -> DetectionOutcome:
        data, classes = self.data.catalogue, self.model.spec.classes
        order = np.array(self.model.spec.outputs_for(data.listing.classes))
        truths = [_relabelled(data.listing.samples[image].label, order) for image in rates.images]
        sizes = np.array([truth.size for truth in truths])
        findings[:, 1:5] *= np.tile(sizes[np.searchsorted(rates.images, findings[:, 0])], 2)
        return DetectionOutcome.judge(classes, *rates, findings, truths)


def _relabelled(truth: Boxes, order: NDArray) -> Boxes:
    """In the model's numbering of the classes."""
    verified = truth.verified and tuple(order[list(truth.verified)].tolist())
    return replace(truth, classes=order[truth.classes], verified=verified)
