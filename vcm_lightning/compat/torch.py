"""Torch's private names. A network that uses its operators is checked on a probe first."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torchvision.models import WeightsEnum, get_model

BatchNorm, Dropout = _BatchNorm, _DropoutNd


def is_hooked(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks)


def has_onednn() -> bool:
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return x86 and torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


class PackedConv:
    """A float32 convolution. `conv2d` would put the weights in oneDNN's order at each call."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        padding: Sequence[int] = (0, 0),
        stride: Sequence[int] = (1, 1),
        dilation: Sequence[int] = (1, 1),
        groups: int = 1,
    ) -> None:
        self.weight, self.bias = weight, bias
        self.form = padding, stride, dilation, groups
        self._packed: tuple[tuple[int, ...], Tensor] = (), weight

    def __call__(self, features: Tensor) -> Tensor:
        operators = torch.ops.mkldnn
        shape, weight = self._packed
        # The order depends on the input's shape, and oneDNN can take seconds to mend a wrong one.
        if shape != features.shape:
            weight = operators._reorder_convolution_weight(self.weight, *self.form, features.shape)
            self._packed = features.shape, weight
        convolution = features, weight, self.bias, *self.form
        return operators._convolution_pointwise(*convolution, "none", [], "")


def as_published(name: str, weights: WeightsEnum, state: dict[str, Any] | None) -> nn.Module:
    """A torchvision network, whose layers depend on which published weights it is built for.

    It gets `state` or no weights at all, as torchvision's own loader would run code from a file.
    """
    unloaded = patch.object(nn.Module, "load_state_dict") if state is None else nullcontext()
    with patch.object(WeightsEnum, "get_state_dict", return_value=state or {}), unloaded:
        return get_model(name, weights=weights)


@contextmanager
def onnx_tracing() -> Iterator[None]:
    """For the tracing exporter, which prints a whole graph when it fails, and lacks some operators.

    It only meets `argsort` and `pad_sequence` with a single image's boxes.
    """

    torch._C._jit_set_onnx_log_enabled(False)

    def column_stack(columns: Sequence[Tensor]) -> Tensor:
        return torch.cat([(c[:, None] if c.ndim == 1 else c).float() for c in columns], 1)

    with (
        warnings.catch_warnings(action="ignore"),
        patch.object(Tensor, "argsort", lambda x, descending, **_: x.sort(0, descending)[1]),
        patch.object(torch, "column_stack", column_stack),
        patch.object(torch._C._nn, "pad_sequence", lambda rows, *_: torch.stack(rows)),
        torch.no_grad(),
    ):
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """For torch's own operations, in every thread that starts meanwhile."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def make_float32_exact() -> None:
    """GPUs would otherwise round the inputs of float32 convolutions to 10 bits."""
    torch.backends.cudnn.allow_tf32 = False
