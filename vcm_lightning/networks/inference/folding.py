"""A traced copy of a network in eval mode, with each BatchNorm folded into its convolution."""

import copy
from typing import Any

from timm.layers import BatchNormAct2d
from torch import fx, nn
from torch.nn.utils import fuse_conv_bn_eval

_IDLE = nn.Identity, nn.Dropout, nn.Dropout2d
_NORMS = nn.BatchNorm2d, nn.SyncBatchNorm


class _Tracer(fx.Tracer):
    """Adds a part that it cannot follow to `opaque`, the kinds that it calls as a whole."""

    def __init__(self, opaque: set[type[nn.Module]]) -> None:
        super().__init__()
        self.opaque = opaque

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return type(m) in self.opaque or super().is_leaf_module(m, module_qualified_name)

    def call_module(self, m: nn.Module, *call: Any, **named: Any) -> Any:
        known = len(self.opaque)
        try:
            return super().call_module(m, *call, **named)
        except Exception:
            if len(self.opaque) == known:  # Only the innermost part is at fault.
                self.opaque.add(type(m))
            raise


def _traced(network: nn.Module) -> fx.GraphModule:
    """One part that branches on its input, as the head of timm's VGG does, spoils no other."""
    opaque: set[type[nn.Module]] = set()
    while True:
        known = len(opaque)
        try:
            return fx.GraphModule(network, _Tracer(opaque).trace(network))
        except Exception:
            if len(opaque) == known:
                raise


def folded(network: nn.Module) -> fx.GraphModule:
    """Raises whatever the network raises when it is traced."""
    # Tracing can leave marks on modules. Nothing writes to parameters, so those are shared.
    network = copy.deepcopy(network, {id(p): p for p in network.parameters()})
    _separate_activations(network)
    traced = _traced(network.eval())
    for node in list(traced.graph.nodes):
        layer = layer_of(node)
        if type(layer) not in (*_IDLE, *_NORMS) or len(node.args) != 1:
            continue
        source = node.args[0]
        if type(layer) in _NORMS:
            conv = layer_of(source)
            # Without running statistics, a norm measures each batch even in eval mode.
            if type(conv) is not nn.Conv2d or len(source.users) > 1 or layer.running_var is None:
                continue
            set_layer(source, fuse_conv_bn_eval(conv, layer))
        node.replace_all_uses_with(source)
        traced.graph.erase_node(node)
    return finished(traced)


def layer_of(node: Any) -> Any:
    """The module that a node calls, if it calls one."""
    if not isinstance(node, fx.Node) or node.op != "call_module":
        return None
    return _owner(node).get_submodule(str(node.target))


def set_layer(node: fx.Node, layer: nn.Module) -> None:
    """Under a name of the node's own, as other nodes may call the same module."""
    node.target = f"_layer_of_{node.name}"
    _owner(node).add_module(node.target, layer)


def finished(traced: fx.GraphModule) -> fx.GraphModule:
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced


def _owner(node: fx.Node) -> nn.Module:
    assert node.graph.owning_module is not None
    return node.graph.owning_module


def _separate_activations(network: nn.Module) -> None:
    """Many of timm's networks hold a norm and its activation in one module."""
    for name, both in list(network.named_modules()):
        if type(both) is BatchNormAct2d:
            norm = nn.BatchNorm2d(both.num_features, both.eps, None, both.affine)
            for field in ("weight", "bias", "running_mean", "running_var"):
                setattr(norm, field, getattr(both, field))
            network.set_submodule(name, nn.Sequential(norm, both.drop, both.act))
