"""Equation 1 of the fine-tuning paper: the quality at each epoch of progressive training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vcm_lightning.errors import VcmError

MOST_EPOCHS = 100_000


@dataclass(frozen=True)
class Schedule:
    """Decays from `start` (Q0) towards `end` (Q∞) in multiples of `step` (ΔQ), at `speed` (s)."""

    start: int
    end: int
    step: int
    speed: float

    def __post_init__(self) -> None:
        if self.step < 1:
            raise VcmError(f"step: {self.step} is not a positive number of qualities")
        if not 0 < self.speed < math.inf:
            raise VcmError(f"speed: {self.speed} is not a positive number")

    def quality(self, epoch: int) -> int:
        steps = (self.start - self.end) * math.exp(-self.speed * epoch) / self.step
        # Towards zero is the paper's floor for falling qualities and its ceiling for rising QPs.
        return self.end + self.step * math.trunc(steps)

    def serving_epochs(self, tested: Sequence[int]) -> dict[int, int]:
        """For each tested quality, the epoch whose weights serve it.

        That is the last epoch at that quality. One that the schedule jumps over is served by the
        nearest quality that it visits, and by the stronger distortion if two are as near. The
        schedule never leaves `end`, so `end` gets one epoch.
        """
        worst = min(abs(quality - self.end) for quality in tested)
        last_epoch_at: dict[int, int] = {}
        for epoch in range(MOST_EPOCHS):
            quality = self.quality(epoch)
            last_epoch_at[quality] = epoch
            if quality == self.end or abs(quality - self.end) < worst:
                break
        else:
            raise VcmError(f"speed: {self.speed} would take more than {MOST_EPOCHS:,} epochs")
        latest_first = sorted(last_epoch_at, key=last_epoch_at.__getitem__, reverse=True)
        return {q: last_epoch_at[min(latest_first, key=lambda v: abs(v - q))] for q in tested}
