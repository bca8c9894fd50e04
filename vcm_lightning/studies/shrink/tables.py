"""JPEG quantisation tables fitted to a network.

Noise of step Δ in a coefficient raises the loss in proportion to Δ² times the coefficient's mean
squared gradient. Bits are best spent where that product is the same for all coefficients.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.fft import dctn
from torch import Tensor

from vcm_lightning.codecs.planes import YCBCR_TO_RGB
from vcm_lightning.compat.torch import BatchNorm, Dropout
from vcm_lightning.datamodules import CodedDataModule
from vcm_lightning.datasets.sequences import evenly_spaced
from vcm_lightning.models.batch import Batch, Request
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.pipelines.pixels import scaled
from vcm_lightning.tasks import Task

MIDDLE_STEP = 40
"""The geometric mean of the luma steps at Q 50, about as in the standard table."""

_BLOCK = 8
_MOST_IMAGES, _LEAST_IMAGES, _MOST_PIXELS = 64, 4, 4_000_000


class TableFitter:
    """Takes gradients on evenly spaced training images, coded at each tested point in turn."""

    def __init__(self, task: Task, data: CodedDataModule, scales: list[float]) -> None:
        catalogue, splits = data.catalogue, data.catalogue.splits
        train = splits["train"] if len(splits["train"]) else splits["val"]
        task.build(catalogue, "test")
        task.model.requires_grad_(False)
        dataset = data.dataset(task.model.spec)
        count = max(_LEAST_IMAGES, _MOST_PIXELS // math.prod(catalogue.sent_sizes()[-1]))
        self.sensitivities = {scale: np.zeros((3, _BLOCK**2)) for scale in scales}
        torch.manual_seed(0)
        for turn, image in enumerate(evenly_spaced(train, min(count, _MOST_IMAGES))):
            point = data.tested[turn % len(data.tested)]
            batch = dataset.load([Request(image, (point, PRISTINE))])
            if catalogue.unlabelled:
                with torch.no_grad():
                    answers = task.model.eval().labels(batch.images[-1])
                batch = batch._replace(targets=task.as_targets(answers, batch))
            if (gradient := _gradient(task, batch)) is None:
                return
            size = catalogue.resize_crop.size(catalogue.sizes[image])
            for scale, total in self.sensitivities.items():
                total += sensitivities(gradient, scaled(size, scale))

    def tables(self, scale: float, full_chroma: bool) -> list[list[int]] | None:
        """None if the model's preprocessing passes no gradients."""
        sensitivity = self.sensitivities[scale][[0, 1 + full_chroma]]
        return fitted_tables(sensitivity) if sensitivity.any() else None


def _gradient(task: Task, batch: Batch) -> Tensor | None:
    """Of the task's loss on a batch of one image: Y, or Y, Cb and Cr, × height × width."""
    task.model.train()  # A detector has losses only in this mode.
    for layer in task.model.modules():
        if isinstance(layer, BatchNorm | Dropout):
            layer.eval()
    images = batch.images[:1].float().requires_grad_()
    loss = torch.stack(list(task.learn(batch._replace(images=images)).losses.values())).sum()
    if not loss.requires_grad:
        return None
    [gradient] = torch.autograd.grad(loss, images)
    planes = gradient[0, 0].cpu()
    planes = planes @ torch.tensor(YCBCR_TO_RGB) if planes.shape[2] == 3 else planes
    # Else the few images that the network gets wrong would decide alone.
    return F.normalize(planes.double().flatten(), dim=0, eps=1e-300).view_as(planes).movedim(2, 0)


def sensitivities(gradient: Tensor, size: tuple[int, int]) -> NDArray:
    """Luma, 4:2:0 chroma and full chroma × 64: the squared gradient of a JPEG of this size."""
    small = F.interpolate(gradient[None], size[::-1], mode="bicubic", antialias=True)[0]
    luma = _by_frequency(small[0])
    if len(small) == 1:
        return np.stack([luma, 0 * luma, 0 * luma])
    chroma = F.avg_pool2d(small[1:], 2, ceil_mode=True, divisor_override=1)
    return np.stack(
        [luma, *((_by_frequency(cb) + _by_frequency(cr)) / 2 for cb, cr in (chroma, small[1:]))]
    )


def fitted_tables(sensitivity: NDArray) -> list[list[int]]:
    steps = (sensitivity + 1e-9 * sensitivity.max() + 1e-300) ** -0.5
    steps *= MIDDLE_STEP / np.exp(np.log(steps[0]).mean())
    return np.rint(steps).clip(1, 2**16 - 1).astype(int).tolist()


def _by_frequency(plane: Tensor) -> NDArray:
    padded = np.pad(plane.numpy(), [(0, -side % _BLOCK) for side in plane.shape])
    blocks = padded.reshape(len(padded) // _BLOCK, _BLOCK, -1, _BLOCK)
    return np.square(dctn(blocks, axes=(1, 3), norm="ortho")).mean((0, 2)).ravel()
