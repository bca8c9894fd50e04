"""The learned codec as it is trained: rounding lets gradients through, and bits are estimated."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.fft import dct
from torch import Tensor, nn

from vcm_lightning.codecs.learned.entropy import LEAST_LOG_SCALE, MOST_LOG_SCALE
from vcm_lightning.codecs.learned.transforms import BLOCK, PASSES, Transforms

# Adam moves every parameter about as far in a step. A layer's weights are stored divided by its
# pace, so that the large linear transforms drift slowly and the probabilities keep up.
_BLOCK_PACE, _CONTEXT_PACE, _GAIN_PACE = 0.2, 3.0, 5.0
_CHROMA_COST = 3.0  # A chroma frequency ranks as a luma frequency this many times as high.


class Autoencoder(nn.Module):
    """It starts as a DCT whose quantisation steps roughly suit `bits_a_pixel`."""

    def __init__(self, transforms: Transforms, bits_a_pixel: float) -> None:
        super().__init__()
        self.transforms = transforms
        self.layers: Any = nn.ModuleDict(
            {
                name: nn.Conv2d(one.inputs, one.outputs, one.kernel, one.stride, one.kernel // 2)
                for name, one in transforms.layers.items()
            }
        )
        self.log_gain = nn.Parameter(
            torch.full([transforms.channels], _log_gain(bits_a_pixel / 0.25))
        )
        basis = torch.tensor(_lowest_frequencies(transforms.planes, transforms.channels)).float()
        starts = {"analysis_block": basis, "synthesis_block": basis.T}
        layer: Any
        with torch.no_grad():
            for name, layer in self.layers.items():
                nn.init.zeros_(layer.bias)
                if name in starts:
                    layer.weight.copy_(starts[name][..., None, None] / _BLOCK_PACE)
                elif name.startswith("context"):
                    layer.weight.mul_(0.1)
                elif name in ("analysis_4", "synthesis_3"):
                    nn.init.zeros_(layer.weight)
                else:
                    nn.init.kaiming_normal_(layer.weight)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """N × height × width × planes from 0 to 255, as decoded but not clipped; and all bits."""
        padding = 0, -pixels.shape[2] % BLOCK, 0, -pixels.shape[1] % BLOCK
        whole = F.pad(pixels.movedim(3, 1), padding, "replicate").movedim(1, 3)
        latent = self.transforms.analyse(self._convolve, whole)
        symbols = latent + (latent.round() - latent).detach()
        decoded = self.transforms.synthesise(self._convolve, symbols)
        return decoded[:, : pixels.shape[1], : pixels.shape[2]], self._bits(latent, symbols)

    @torch.no_grad()
    def go_on_from(self, deployed: Mapping[str, NDArray], change_of_rate: float) -> None:
        """Takes a trained codec's parameters, with quantisation steps that suit the new rate."""
        self.log_gain.fill_(_log_gain(change_of_rate))
        for name, layer in self.layers.items():
            weight_pace, bias_pace = _paces(name)
            weight = torch.tensor(deployed[f"{name}.weight"]).permute(3, 2, 0, 1)
            layer.weight.copy_(weight / weight_pace)
            layer.bias.copy_(torch.tensor(deployed[f"{name}.bias"]) / bias_pace)

    def deployed(self) -> dict[str, NDArray]:
        """The parameters, as `codec_file` takes them."""
        arrays = {}
        for name in self.layers:
            weight, bias = (values.detach().cpu() for values in self._parameters_of(name))
            arrays[f"{name}.weight"] = weight.permute(2, 3, 1, 0).numpy()
            arrays[f"{name}.bias"] = bias.numpy()
        return arrays

    def _parameters_of(self, name: str) -> tuple[Tensor, Tensor]:
        """With the pace and each channel's gain folded in."""
        layer, (weight_pace, bias_pace) = self.layers[name], _paces(name)
        weight, bias = weight_pace * layer.weight, bias_pace * layer.bias
        if name in ("analysis_block", "analysis_4"):
            gain = (_GAIN_PACE * self.log_gain).exp()
            return weight * gain[:, None, None, None], bias * gain
        if name in ("synthesis_block", "synthesis_0"):
            return weight * (-_GAIN_PACE * self.log_gain).exp()[:, None, None], bias
        return weight, bias

    def _convolve(self, name: str, values: Tensor) -> Tensor:
        layer = self.transforms.layers[name]
        settings = *self._parameters_of(name), layer.stride, layer.kernel // 2
        return F.conv2d(values.movedim(3, 1), *settings).movedim(1, 3)

    def _bits(self, latent: Tensor, symbols: Tensor) -> Tensor:
        """The value is that of the symbols, and the gradient that of the latent with noise."""
        passes = _passes(self.transforms, *latent.shape[1:3], latent.device)
        means = log_scales = torch.zeros_like(latent)
        for step in range(PASSES):
            mean, log_scale = self.transforms.predict(
                self._convolve, symbols * (passes < step), step
            )
            means = mean.where(passes == step, means)
            log_scales = log_scale.where(passes == step, log_scales)
        noisy = _logistic_bits(latent + torch.rand_like(latent) - 0.5, means, log_scales)
        return noisy + (_logistic_bits(symbols, means, log_scales) - noisy).detach()


def _paces(name: str) -> tuple[float, float]:
    """Of a layer's weight and its bias."""
    if name.startswith("context"):
        return _CONTEXT_PACE, _CONTEXT_PACE
    return _BLOCK_PACE if name.endswith("block") else 1, 1


def _log_gain(change_of_rate: float) -> float:
    return 0.7 * math.log(change_of_rate) / _GAIN_PACE


class _Bounded(torch.autograd.Function):
    """Clamps log scales. Beyond a bound, only a gradient that leads back is let through.

    Unused channels would else push theirs down for ever, and the symbols that predict them up.
    """

    @staticmethod
    def forward(context: Any, log_scales: Tensor) -> Tensor:
        bounded = log_scales.clamp(LEAST_LOG_SCALE, MOST_LOG_SCALE)
        context.save_for_backward(log_scales - bounded)
        return bounded

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        [excess], [gradient] = context.saved_tensors, gradients
        return gradient * (gradient * excess >= 0)


def _logistic_bits(values: Tensor, means: Tensor, log_scales: Tensor) -> Tensor:
    steepness = (-_Bounded.apply(log_scales)).exp()
    distance = (values - means).abs()
    upper, lower = (F.logsigmoid((edge - distance) * steepness) for edge in (0.5, -0.5))
    return -(upper + torch.log1p(-(lower - upper).exp())).sum() / math.log(2)


@lru_cache(maxsize=8)
def _passes(transforms: Transforms, height: int, width: int, device: torch.device) -> Tensor:
    return torch.tensor(transforms.passes(height, width), device=device)


def _lowest_frequencies(planes: int, count: int) -> NDArray:
    """Rows of an orthonormal DCT over a block's rows, columns and planes."""
    along, across = (dct(np.eye(side), axis=0, norm="ortho") for side in (BLOCK, planes))
    rows, columns, colours = np.ogrid[:BLOCK, :BLOCK, :planes]
    ranks = (np.hypot(rows, columns) + 0.3) * np.where(colours, _CHROMA_COST, 1)
    return np.kron(np.kron(along, along), across)[np.argsort(ranks, None, stable=True)[:count]]
