"""A datamodule whose training batches cost nothing: the most that a better loader could give."""

import torch

from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.models.batch import Request
from vcm_lightning.pipelines import PRISTINE


class FromMemory(ClassificationData):
    def train_dataloader(self):
        """One batch's pixels, already on the device, under the index of each image in turn."""
        dataset, device = self.dataset(self._model().spec), self.trainer.strategy.root_device
        parts = torch.from_numpy(self.catalogue.splits["train"]).split(self.batch_size)
        loaded = {}
        for part in (parts[0], parts[-1]):
            requests = [Request(index, (*self.trained, PRISTINE)) for index in part.tolist()]
            batch = dataset.load(requests)
            loaded[len(part)] = batch._replace(images=batch.images.to(device))
        batches = [loaded[len(part)]._replace(indices=part) for part in parts]
        return torch.utils.data.DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)
