"""The learned codec in a training step, where the weight of its rate adapts to a budget."""

import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from vcm_lightning.codecs.learned.codec import USUAL_OVERHEAD
from vcm_lightning.codecs.learned.transforms import Transforms
from vcm_lightning.codecs.learned.weights import Facts
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Size
from vcm_lightning.models.base import Model
from vcm_lightning.models.batch import Batch
from vcm_lightning.networks.autoencoder import Autoencoder
from vcm_lightning.predictors.spec import ModelSpec

FIRST_RATE_WEIGHT = 0.15
RATE_WEIGHT_PACE = 0.02
"""The most that the log of the rate's weight moves in a step."""
PIXEL_WEIGHT = 1.0
"""Of the squared error in units of 64 levels. It keeps what a few labels would let go."""


class TrainedSender(nn.Module):
    """`pixels` is the mean in a whole image, which a crop gets its share of the budget by."""

    log_rate_weight: Tensor

    def __init__(self, facts: Facts, pixels: float, learning_rate: float) -> None:
        super().__init__()
        self.bits_a_pixel = 8 * (facts.budget - USUAL_OVERHEAD) / pixels
        self.learning_rate = learning_rate
        self.autoencoder = Autoencoder(Transforms(facts.planes, facts.width), self.bits_a_pixel)
        self.register_buffer("log_rate_weight", torch.tensor(math.log(FIRST_RATE_WEIGHT)))

    def forward(self, batch: Batch) -> tuple[Batch, dict[str, Tensor]]:
        """The batch with its first version decoded, and the codec's own weighted losses."""
        source = batch.images[0].float()
        with torch.autocast(source.device.type, enabled=False):  # bfloat16 cannot hold a symbol.
            decoded, bits = self.autoencoder(source)
        share = bits / (self.bits_a_pixel * batch.sizes.prod(1).sum())
        losses = {
            "rate": self.log_rate_weight.exp() * share**2 / 2,
            "pixels": PIXEL_WEIGHT * F.mse_loss(decoded, source) / 64**2,
        }
        self.log_rate_weight += RATE_WEIGHT_PACE * (share.detach() - 1).clamp(max=1)
        images = torch.cat([decoded.clamp(0, 255)[None], batch.images[1:]])
        each = (bits.detach() / len(source)).expand_as(batch.bits)
        return batch._replace(images=images, bits=each), losses


def check_learnable(spec: ModelSpec) -> None:
    """Gradients have to reach the pixels, and answers have to be in the source's."""
    if spec.task != "classification" and (spec.is_outside or spec.input_size or spec.bridge):
        raise VcmError(
            "codec: learned takes classifiers, and our own segmenters and detectors "
            "without an input_size"
        )


def coded_sizes(spec: ModelSpec, data: Catalogue, images: Iterable[int]) -> list[Size]:
    """Of these images, from the smallest up. A classifier's codec works at its input size."""
    sizes = (spec.input_size or data.resize_crop.size(data.sizes[index]) for index in images)
    return sorted(sizes, key=math.prod)


def operations(model: Model, size: Size) -> int:
    """The network's multiply-adds for one image of this (width, height)."""
    modes = {layer: layer.training for layer in model.modules()}
    image = torch.full((1, size[1], size[0], model.spec.planes), 128, device=model.scale.device)
    with FlopCounterMode(display=False) as counter:
        model.eval()(image)
    for layer, mode in modes.items():
        layer.training = mode
    return counter.get_total_flops() // 2
