"""Our training loader alone, with the pristine view: feed.py photographs|crops FOLDER EPOCHS"""

import sys
from itertools import count
from pathlib import Path

from tests.benchmarks.epochs import drain, loader
from vcm_lightning.datamodules import Augmentation, ClassificationData, SegmentationData
from vcm_lightning.datamodules.samplers import TrainingSampler
from vcm_lightning.datamodules.shared_memory import through_shared_memory
from vcm_lightning.predictors.spec import ModelSpec

if __name__ == "__main__":
    kind, folder, epochs = sys.argv[1:]
    if kind == "crops":
        crops = Augmentation(flip=True, crop=(1024, 512))
        data, input_size, size = SegmentationData(Path(folder), augmentation=crops), None, 4
    else:
        data, input_size, size = ClassificationData(Path(folder)), (224, 224), 32
    classes, images, epoch = data.catalogue.listing.classes, data.catalogue.splits["train"], count()
    spec = ModelSpec(data.task, "custom", classes, input_size, (0.5,) * 3, (0.25,) * 3)
    sampler = TrainingSampler(
        images, lambda: (next(epoch), (data.point_at(30),), 0), 1, True, 0, 1, 0
    )
    options = {"sampler": sampler, "collate_fn": through_shared_memory, "persistent_workers": True}
    drain(loader(data.dataset(spec), size, **options), int(epochs), lambda batch: batch.bits[0])
