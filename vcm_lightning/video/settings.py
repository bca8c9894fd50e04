"""What an operating point sets for video, beyond its encoder and its scale."""

import math
from typing import Annotated

from msgspec import Meta, Struct

from vcm_lightning.codecs.inter import Limits

USUAL_KEYFRAME_SECONDS = 10.0
DENOISER, _DENOISER_DELAY = "atadenoise=s=5", 3
Positive = Annotated[float, Meta(gt=0, le=1e9)]


class VideoSettings(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The first three are the user's limits, in seconds and kbit/s.

    Attributes:
        step: Send one frame in so many.
        denoise: Average each pixel over the neighbouring frames in which it is alike.
        blur: Calm the background with our own filter, and blur it by this share of the width.
        smooth: The receiver averages each answer with the one before and the one after.
    """

    keyframe_every: Positive = USUAL_KEYFRAME_SECONDS
    max_delay: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    max_kbps: Positive | None = None
    step: Annotated[int, Meta(ge=1, le=1000)] = 1
    denoise: bool = False
    blur: Annotated[float, Meta(ge=0, le=0.1)] | None = None
    smooth: bool = False

    def own_delay(self, fps: float) -> float:
        """The seconds that an answer waits for later frames, outside the codec."""
        return (self.step * (1 + self.smooth + _DENOISER_DELAY * self.denoise) - 1) / fps

    def is_possible(self, fps: float) -> bool:
        in_time = self.max_delay is None or self.own_delay(fps) <= self.max_delay + 1e-9
        return in_time and (self.step == 1 or self.step / fps <= self.keyframe_every)

    def limits(self, fps: float) -> Limits:
        def frames(seconds: float) -> int:
            return max(0, math.floor(seconds * fps / self.step + 1e-6))

        delay = None if self.max_delay is None else frames(self.max_delay - self.own_delay(fps))
        return Limits(min(max(1, frames(self.keyframe_every)), 2**20), delay, self.max_kbps)

    def changes(self) -> list[str]:
        named = {
            f"1 frame in {self.step}": self.step > 1,
            "denoised": self.denoise,
            f"background blurred by {self.blur or 0:.0%}": self.blur,
            "background held still": self.blur == 0,
            "answers smoothed": self.smooth,
        }
        return [name for name, applies in named.items() if applies]
