"""Pristine beside compressed images, each with what the model makes of it."""

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from vcm_lightning.batch import Request
from vcm_lightning.callbacks.run import run_folder, task_of
from vcm_lightning.datamodules import data_of
from vcm_lightning.datasets.listing import Split
from vcm_lightning.drawing import captioned, grid, tile
from vcm_lightning.files import write_bytes
from vcm_lightning.images import Pixels, png_bytes
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.spacing import evenly_spaced


class Pictures(Callback):
    """Sends a sheet to TensorBoard after a fit and after a test, which also saves `test.png`.

    Args:
        count: How many images to show, evenly spaced through the split.
    """

    def __init__(self, count: int = 3) -> None:
        self.count = count

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            pl_module.eval()
            self._show(trainer, pl_module, "val")
            pl_module.train()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        path = run_folder(trainer) / "test.png"
        if trainer.is_global_zero:
            write_bytes(path, png_bytes(self._show(trainer, pl_module, "test")), durable=False)

    @torch.no_grad()
    def _show(self, trainer: Trainer, pl_module: LightningModule, split: Split) -> Pixels:
        task, data = task_of(pl_module), data_of(trainer)
        dataset = data.dataset(task.model.card)
        qualities = (PRISTINE, *data.tested)
        images = data.catalogue.splits[split]
        rows = []
        for image in evenly_spaced(images, self.count):
            batch = dataset[Request(image, qualities)]
            tiles = [
                tile(v[0].numpy() if v.shape[3] > 1 else v[0, ..., 0].numpy()) for v in batch.images
            ]
            row = [captioned(task.model.illustrate(tiles[0], batch.targets[0].numpy()), "truth")]
            with trainer.precision_plugin.forward_context():
                batch = task.transfer_batch_to_device(batch, task.device, 0)
                answers = task.tested_answers(batch) if split == "test" else task.answers(batch)
            for quality, labels, picture, bits in zip(
                qualities, answers, tiles, batch.bits, strict=True
            ):
                coded = f"{data.codec.scale.label(quality)}: {int(bits) // 8:,} bytes"
                caption = "pristine" if quality == PRISTINE else coded
                shown = task.model.illustrate(picture, labels[0].cpu().numpy())
                row.append(captioned(shown, caption))
            rows.append(row)
        sheet = grid(rows)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(split, sheet, trainer.global_step, dataformats="HWC")
        return sheet
