"""oneDNN's fused convolution, through the operators that torch's own compiler calls.

They are not public, so a network that uses them has to be checked before it is trusted.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def available() -> bool:
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return x86 and torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


class PackedConv:
    """A float32 convolution. `conv2d` would put the weights in the kernel's order at each call."""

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

    def __call__(self, features: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
        """Adds `residual`, which has the output's shape and is overwritten, and then clips at 0."""
        operators = torch.ops.mkldnn
        shape, weight = self._packed
        # The order depends on the input's shape, and oneDNN can take seconds to mend a wrong one.
        if shape != features.shape:
            weight = operators._reorder_convolution_weight(self.weight, *self.form, features.shape)
            self._packed = features.shape, weight
        convolution = features, weight, self.bias, *self.form
        if residual is None:
            return operators._convolution_pointwise(
                *convolution, "relu" if relu else "none", [], ""
            )
        return operators._convolution_pointwise_.binary(
            residual, *convolution, "add", None, "relu" if relu else None, [], None
        )
