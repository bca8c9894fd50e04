"""A Faster R-CNN with its preprocessing, and the meaning of its output."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.imaging.images import Size
from vcm_lightning.models.base import BoxModel
from vcm_lightning.models.batch import Batch
from vcm_lightning.networks.detection.faster_rcnn import FasterRcnn, Pyramid, TrainingPass


class Detector(BoxModel):
    """`sizes` are those of the images before a batch padded them."""

    network: FasterRcnn

    def forward(self, images: Tensor) -> Tensor:
        sizes = [(images.shape[2], images.shape[1])] * len(images)
        return self.detect(self.pyramid(images, sizes), sizes)

    def logits(self, images: Tensor, batch: Batch) -> Tensor:
        assert batch.regions is not None
        return self.network.classify(self.pyramid(images, sizes_in(batch)), batch.regions)[0]

    def pyramid(self, images: Tensor, sizes: list[Size]) -> Pyramid:
        width, height = self.network.canvas(self.fitted(sizes))
        inputs = []
        for image, size in zip(images, sizes, strict=True):
            whole = image[None, : size[1], : size[0]].permute(0, 3, 1, 2)
            fitted = self.normalised(self.network.fit(whole))
            inputs.append(F.pad(fitted, (0, width - fitted.shape[3], 0, height - fitted.shape[2])))
        return self.network.pyramid(torch.cat(inputs).contiguous(memory_format=self.layout))

    def detect(self, pyramid: Pyramid, sizes: list[Size]) -> Tensor:
        """N × detections × 6, best first."""
        fitted = self.fitted(sizes)
        rows = [
            torch.column_stack([boxes / boxes.new_tensor(size * 2), scores, classes - 1])
            for (boxes, scores, classes), size in zip(
                self.network.detect(pyramid, fitted), fitted, strict=True
            )
        ]
        return pad_sequence(rows, batch_first=True, padding_value=IGNORE)

    def learn(self, pyramid: Pyramid, sizes: list[Size], targets: Tensor) -> TrainingPass:
        fitted, truths = self.fitted(sizes), []
        for rows, size in zip(targets, fitted, strict=True):
            rows = rows[rows[:, 5] != IGNORE]
            corners = rows[:, :4] * rows.new_tensor(size * 2)
            solid = (corners[:, 2:] > corners[:, :2]).all(1)  # A line has no finite offsets.
            truths.append({"boxes": corners[solid], "labels": rows[solid, 5].long() + 1})
        return self.network.learn(pyramid, fitted, truths)

    def seen_size(self, size: Size) -> Size:
        return self.network.fitted(size)

    def fitted(self, sizes: list[Size]) -> list[Size]:
        return [self.network.fitted(size) for size in sizes]


def sizes_in(batch: Batch) -> list[Size]:
    return [(width, height) for width, height in batch.sizes.tolist()]
