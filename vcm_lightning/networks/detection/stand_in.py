"""A differentiable stand-in for an intra video codec: a DCT, and a quantiser with a dead zone."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import dct
from torch import Tensor

from vcm_lightning.codecs.base import FRAME_WHITE

_BLOCK = 8
_ROUNDING = 1 / 3  # What HEVC's and VVC's reference encoders add for intra pictures.


def coded(maps: Tensor, limits: tuple[float, float], qps: Tensor) -> tuple[Tensor, Tensor]:
    """N × channels × height × width as they would arrive at N QPs, and their rate.

    The rate is for one cell, and is about half of the real bits. Gradients pass straight through
    the rounding.
    """
    height, width = maps.shape[2:]
    rows, columns = min(height, _BLOCK), min(width, _BLOCK)
    down, across = (
        torch.tensor(dct(np.eye(side), axis=0, norm="ortho"), dtype=torch.float32).to(maps.device)
        for side in (rows, columns)
    )
    # The step doubles every six QPs, and is 4 of a 10-bit frame's levels at QP 4.
    steps = 4 * 2 ** ((qps - 4) / 6) * (limits[1] - limits[0]) / FRAME_WHITE
    steps = steps.view(-1, 1, 1, 1, 1, 1)
    with torch.autocast(maps.device.type, enabled=False):
        padded = F.pad(maps.float(), (0, -width % columns, 0, -height % rows), "replicate")
        blocks = padded.unflatten(3, (-1, columns)).unflatten(2, (-1, rows)).transpose(3, 4)
        levels = down @ blocks @ across.T / steps
        rounded = levels + (levels.sign() * (levels.abs() + _ROUNDING).floor() - levels).detach()
        received = (down.T @ (rounded * steps) @ across).transpose(3, 4).reshape(padded.shape)
    bits = torch.log2(1 + 2 * levels.abs()).mean() * maps.shape[1]
    return received[..., :height, :width], bits
