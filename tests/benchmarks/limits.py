"""The seconds that a job would take if nothing but its unavoidable work cost any."""

import time
from collections.abc import Callable
from functools import cache
from io import BytesIO
from pathlib import Path

import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from vcm_lightning.system.hardware import cores_each
from vcm_lightning.training.machine import fastest_precision

GPU = torch.cuda.is_available()
NUMBERS = "bfloat16" if fastest_precision("auto") == "bf16-mixed" else "float32"


def quickest(work: Callable[[], object], tries: int = 5) -> float:
    times = []
    for _ in range(tries):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


@cache
def matmul_rate(numbers: str = NUMBERS) -> float:
    """Operations a second."""
    side, device = (8192, "cuda") if GPU else (2048, "cpu")
    matrix = torch.randn(side, side, dtype=getattr(torch, numbers), device=device)
    return 2 * side**3 / quickest(lambda: (matrix @ matrix)[0, 0].item())


def operations(work: Callable[[], object]) -> int:
    """With convolutions counted as plain sums of products, which Winograd's method undercuts."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def loader_limit(
    source: Path, scale_to: tuple[int, int] | None, size: tuple[int, int], images: int, epochs: int
) -> float:
    """Each file decoded once, and a JPEG round trip of `size` in each epoch, on every core."""
    picture = Image.open(source)
    picture = (picture.resize(scale_to) if scale_to else picture).crop((0, 0, *size))

    def round_trip() -> None:
        picture.save(stream := BytesIO(), "JPEG", quality=30)
        Image.open(stream).load()

    each = quickest(lambda: Image.open(source).load()) + epochs * quickest(round_trip, 30)
    return images * each / cores_each()
