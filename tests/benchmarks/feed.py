"""Our training loader alone, with the pristine view: feed.py photographs|crops FOLDER EPOCHS"""

import sys
from itertools import count
from pathlib import Path

from tests.benchmarks.epochs import drain, loader
from vcm_lightning.card import Card
from vcm_lightning.datamodules import Augmentation, ClassificationData, SegmentationData
from vcm_lightning.datamodules.parcels import ship
from vcm_lightning.datamodules.samplers import TrainingSampler

if __name__ == "__main__":
    kind, folder, epochs = sys.argv[1:]
    if kind == "crops":
        crops = Augmentation(flip=True, crop=(1024, 512))
        data, input_size, size = SegmentationData(Path(folder), augmentation=crops), None, 4
    else:
        data, input_size, size = ClassificationData(Path(folder)), (224, 224), 32
    classes, images, epoch = data.catalogue.listing.classes, data.catalogue.splits["train"], count()
    card = Card(data.task, "custom", classes, input_size, (0.5,) * 3, (0.25,) * 3)
    sampler = TrainingSampler(images, lambda: (next(epoch), (30,), 0), 1, True, 0, 1, 0)
    options = {"sampler": sampler, "collate_fn": ship, "persistent_workers": True}
    drain(loader(data.dataset(card), size, **options), int(epochs), lambda batch: batch.bits[0])
