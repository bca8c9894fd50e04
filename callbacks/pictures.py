"""Pristine beside compressed images, each with what the model makes of it."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor

from vcm_lightning.callbacks.run import run_folder, task_of
from vcm_lightning.datamodules import VideoData, data_of
from vcm_lightning.datasets.listing import Split
from vcm_lightning.datasets.sequences import evenly_spaced
from vcm_lightning.imaging.drawing import captioned, grid, tile
from vcm_lightning.imaging.images import Pixels, image_file, size_of
from vcm_lightning.models.base import Model
from vcm_lightning.models.batch import Request
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.predictors.answers import illustrate
from vcm_lightning.system.files import write_bytes


class Pictures(Callback):
    """Sends a sheet to TensorBoard after a fit and after a test, which also saves `test.png`.

    Args:
        count: How many images to show, evenly spaced through the split.
    """

    def __init__(self, count: int = 3) -> None:
        self.count = count
        self._tested: dict[int, tuple[list[Tensor], Tensor]] = {}

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._shown = evenly_spaced(data_of(trainer).catalogue.splits["test"], self.count)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        *_: Any,
        **__: Any,
    ) -> None:
        """Keeps the answers and the bits of the images to show, which are costly to make again."""
        data = data_of(trainer)
        if not outputs or batch.tested != [PRISTINE, *data.tested]:
            return
        for place, image in enumerate(batch.indices.tolist()):
            if image in self._shown:
                answers = [version[[place]].cpu() for version in outputs["answers"]]
                self._tested[image] = answers, batch.bits[:, place]

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            pl_module.eval()
            self._show(trainer, pl_module, "val")
            pl_module.train()

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        path = run_folder(trainer) / "test.png"
        if trainer.is_global_zero and not isinstance(data_of(trainer), VideoData):
            write_bytes(path, image_file(self._show(trainer, pl_module, "test")), durable=False)

    @torch.no_grad()
    def _show(self, trainer: Trainer, pl_module: LightningModule, split: Split) -> Pixels:
        task, data = task_of(pl_module), data_of(trainer)
        dataset = data.dataset(task.model.spec)
        points = (PRISTINE, *data.tested)
        images = data.catalogue.splits[split]
        rows = []
        for image in evenly_spaced(images, self.count):
            batch = dataset[Request(image, points)]
            tiles = [
                tile(v[0].numpy() if v.shape[3] > 1 else v[0, ..., 0].numpy()) for v in batch.images
            ]
            row = (
                []
                if data.catalogue.unlabelled
                else [_drawn(task.model, tiles[0], batch.targets, "truth")]
            )
            if image in self._tested:
                answers, sizes = self._tested.pop(image)
            else:
                with trainer.precision_plugin.forward_context():
                    batch = task.transfer_batch_to_device(batch, task.device, 0)
                    answers, sizes = task.answers(batch), batch.bits
            for point, labels, picture, bits in zip(points, answers, tiles, sizes, strict=True):
                setting = point.codec_or(data.codec).scale.label(point.quality)
                caption = f"{setting}: {int(bits) // 8:,} bytes" if point.codec else "pristine"
                row.append(_drawn(task.model, picture, labels, caption))
            rows.append(row)
        sheet = grid(rows)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(split, sheet, trainer.global_step, dataformats="HWC")
        return sheet


def _drawn(model: Model, image: Pixels, labels: Tensor, caption: str) -> Pixels:
    located = model.located(labels[0].cpu().numpy(), size_of(image))
    return captioned(illustrate(model.spec, image, located), caption)
