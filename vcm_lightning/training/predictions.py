"""The output of `vcm predict`."""

import json
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from lightning import Callback, LightningModule, Trainer

from vcm_lightning.callbacks.run import run_folder, task_of
from vcm_lightning.datamodules import data_of
from vcm_lightning.predictors.answers import as_json
from vcm_lightning.system.files import write_bytes


class PrintPredictions(Callback):
    """One JSON line for each image. Masks go to `predictions/` in the run's folder."""

    def __init__(self, results: TextIO) -> None:
        self.results = results

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.folder = run_folder(trainer) / "predictions"
        names = data_of(trainer).catalogue.names
        self.stems = [str(Path(name).with_suffix("")) for name in names]
        if len({stem.casefold() for stem in self.stems}) < len(names):
            self.stems = names

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        model, data = task_of(pl_module).model, data_of(trainer).catalogue
        for place, labels in enumerate(outputs.cpu().numpy()):
            if batch.counted[place]:
                index = int(batch.indices[place])
                labels = model.located(labels, data.sizes[index])
                save = partial(self._save, self.stems[index])
                line = {
                    "file": str(data.listing.samples[index].path),
                    "quality": batch.points[0][place].quality_label,
                    "bits": int(batch.bits[0, place]) or None,
                    "prediction": as_json(model.spec, labels, save),
                }
                self.results.write(json.dumps(line) + "\n")  # One write, as ranks share the stream.
                self.results.flush()

    def _save(self, stem: str, suffix: str, content: bytes) -> str:
        path = self.folder / f"{stem}{suffix}"
        write_bytes(path, content, durable=False)
        return str(path)
