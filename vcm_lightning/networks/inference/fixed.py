"""Runs a faster copy of a network whose weights will not change, if one can be made."""

from contextlib import suppress

import torch
from torch import Tensor, nn

from vcm_lightning.compat.torch import has_onednn, is_hooked
from vcm_lightning.networks.inference.convolutions import with_fast_convolutions
from vcm_lightning.networks.inference.folding import folded

_TOLERANCE = 1e-4  # Of the largest output. Rounding alone stays well below it.


class FixedNetwork:
    """Makes its copy at the first call. Not being a module, it stays out of state dicts."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.copy: nn.Module | None = None

    def __call__(self, inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        if self.copy is None:
            self.copy = inference_copy(self.network, inputs)
        return self.copy(inputs)

    def __getstate__(self) -> dict[str, nn.Module | None]:
        return {"network": self.network, "copy": None}  # Packed weights cannot be pickled.


def inference_copy(network: nn.Module, inputs: Tensor) -> nn.Module:
    """For inputs like these, in eval mode and without gradients; or else the network itself.

    Tracing can miss what a module does, so a copy has to give the network's output on a probe.
    """
    layers = list(network.modules())
    if (
        inputs.dtype != torch.float32
        or not any(type(layer) is nn.Conv2d for layer in layers)
        or any(layer.training or is_hooked(layer) for layer in layers)
    ):
        return network
    device = inputs.device.type
    packs = device == "cpu" and has_onednn() and not torch.is_autocast_enabled(device)
    # Unlike an image of the batch, it is the same on every rank.
    probe = torch.randn(1, *inputs.shape[1:], generator=torch.Generator().manual_seed(0))
    probe = probe.to(inputs.device, memory_format=torch.channels_last)
    # Code that cannot be copied or traced may raise anything.
    with suppress(Exception), torch.autocast(device, enabled=False):
        copy = with_fast_convolutions(folded(network)) if packs else folded(network)
        found, expected = (_logits(module(probe.clone())) for module in (copy, network))
        limit = _TOLERANCE * expected.abs().max()
        if found.shape == expected.shape and (found - expected).abs().max() <= limit:
            return copy
    return network


def _logits(outputs: Tensor | tuple[Tensor, ...]) -> Tensor:
    return outputs[0] if isinstance(outputs, tuple) else outputs
