"""Our training loader alone, with the pristine view: feed.py FOLDER EPOCHS"""

import sys
from pathlib import Path

from torch.utils.data import DataLoader

from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.datamodules.samplers import TrainingSampler
from vcm_lightning.hardware import usable_cores
from vcm_lightning.networks.origin import ModelOptions

if __name__ == "__main__":
    data = ClassificationData(Path(sys.argv[1]))
    card = ModelOptions("classification").resolve(data.catalogue).card
    sampler = TrainingSampler(data.catalogue.splits["train"], lambda: (0, (30,)), 1, True, 0, 1, 0)
    options = {"num_workers": usable_cores(), "persistent_workers": True}
    loader = DataLoader(data.dataset(card), 32, sampler=sampler, collate_fn=tuple, **options)
    print(sum(len(batch[4]) for _ in range(int(sys.argv[2])) for batch in loader))
