"""Joins each convolution of a traced network with the sum and the ReLU that follow it."""

import operator
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from vcm_lightning.networks import winograd
from vcm_lightning.networks.folding import finished, layer_of, merge, set_layer
from vcm_lightning.networks.onednn import PackedConv

_RELUS = F.relu, torch.relu, torch.relu_, "relu", "relu_"


class FusedConv(nn.Module):
    """For float32 on a CPU, without gradients. It may overwrite `residual`."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, self.relu = conv, False

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        kernel = self._winograd if winograd.pays(self.conv, *features.shape[2:]) else self._direct
        if residual is None or residual.shape == self._output_shape(features):
            return kernel(features, residual, self.relu)
        output = kernel(features, None, False) + residual
        return output.relu_() if self.relu else output

    @cached_property
    def _direct(self) -> PackedConv:
        conv = self.conv
        assert not isinstance(conv.padding, str)
        return PackedConv(
            conv.weight, conv.bias, conv.padding, conv.stride, conv.dilation, conv.groups
        )

    @cached_property
    def _winograd(self) -> winograd.WinogradConv:
        return winograd.WinogradConv(self.conv)

    def _output_shape(self, features: Tensor) -> tuple[int, ...]:
        conv = self.conv
        assert not isinstance(conv.padding, str)
        axes = features.shape[2:], conv.padding, conv.dilation, conv.kernel_size, conv.stride
        sides = [
            (side + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
            for side, padding, dilation, kernel, stride in zip(*axes, strict=True)
        ]
        return len(features), conv.out_channels, *sides


def fused(traced: fx.GraphModule) -> fx.GraphModule:
    """Changes the graph that it is given."""
    for node in list(traced.graph.nodes):
        layer, sources = layer_of(node), node.all_input_nodes
        if type(layer) is nn.Conv2d:
            if layer.padding_mode == "zeros" and not isinstance(layer.padding, str) and node.args:
                set_layer(node, FusedConv(layer))
        elif type(layer) is nn.ReLU or (layer is None and node.target in _RELUS):
            if sources and _is_open(sources[0]):
                layer_of(sources[0]).relu = True
                merge(node, sources[0])
        elif node.target is operator.add and len(sources) == 2:
            _join_sum(node, *sources)
    return finished(traced)


def _join_sum(total: fx.Node, first: fx.Node, second: fx.Node) -> None:
    for conv, residual in ((first, second), (second, first)):
        if _is_open(conv) and len(conv.args) == 1 and _is_spent(residual, total, conv):
            total.prepend(conv)
            conv.args = (*conv.args, residual)
            merge(total, conv)
            return


def _is_fused(node: fx.Node) -> bool:
    return isinstance(layer_of(node), FusedConv)


def _is_open(node: fx.Node) -> bool:
    """Whether it is a convolution that can take on the work of its one reader."""
    return _is_fused(node) and len(node.users) == 1 and not layer_of(node).relu


def _is_spent(residual: fx.Node, total: fx.Node, conv: fx.Node) -> bool:
    """Whether nothing can read it after the sum: convolutions neither give nor keep views."""
    readers = residual.users.keys() - {total}
    return _is_fused(residual) and all(_is_fused(r) and r < total and r != conv for r in readers)
