"""Gives each convolution of a traced network the fastest kernel for float32 on an x86 CPU."""

from functools import cached_property

from torch import Tensor, fx, nn

from vcm_lightning.compat.torch import PackedConv
from vcm_lightning.networks.inference import winograd
from vcm_lightning.networks.inference.folding import finished, layer_of, set_layer


class FastConv(nn.Module):
    """Without gradients."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        assert not isinstance(conv.padding, str)
        form = conv.padding, conv.stride, conv.dilation, conv.groups
        self.conv, self._direct = conv, PackedConv(conv.weight, conv.bias, *form)

    def forward(self, features: Tensor) -> Tensor:
        pays = winograd.pays(self.conv, *features.shape[2:])
        return (self._winograd if pays else self._direct)(features)

    @cached_property
    def _winograd(self) -> winograd.WinogradConv:
        return winograd.WinogradConv(self.conv)


def with_fast_convolutions(traced: fx.GraphModule) -> fx.GraphModule:
    """Changes the graph that it is given."""
    for node in traced.graph.nodes:
        is_conv = type(layer := layer_of(node)) is nn.Conv2d and node.args
        if is_conv and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            set_layer(node, FastConv(layer))
    return finished(traced)
