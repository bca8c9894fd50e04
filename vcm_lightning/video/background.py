"""Our sender's filter: what differs from the background stays sharp, and the rest is calmed.

It needs no later frames. Time alone never makes anything background, so someone who stops stays.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from vcm_lightning.video.clips import Clip, planes_of
from vcm_lightning.video.filters import filtered

Planes = list[NDArray[np.uint8]]
"""Of an 8-bit 4:2:0 frame."""
_LEAST_CHANGE = 14  # In levels of luma, with those of chroma added.
_MARGIN = 1  # In pixels of the chroma planes, on which all is decided.
_SECONDS_TO_FOLLOW_THE_LIGHT = 3
_GHOST_RATIO = 1.8
_SECONDS_BETWEEN_REFRESHES = 1
_MOST_SHARP_SHARE = 0.4


class BackgroundFilter:
    """For the frames of one stream, in order.

    Args:
        blur: The background's standard deviation in pixels. With 0 it only loses its noise.
        fps: Of the frames that it is given.
    """

    def __init__(self, blur: float, fps: float) -> None:
        self.blur, self.count = blur, 0
        self.period = max(1, round(_SECONDS_BETWEEN_REFRESHES * fps))
        self.pace = min(1, 1 / (_SECONDS_TO_FOLLOW_THE_LIGHT * fps))
        self.sharp_share = 0.0
        """Of the latest frame."""
        self.background: list[NDArray[np.float32]] = []

    def __call__(self, planes: Planes) -> Planes:
        frame = [plane.astype(np.float32) for plane in planes]
        self.background = self.background or [plane.copy() for plane in frame]
        now, usual = _halved(frame[0]), _halved(self.background[0])
        gain = float(np.median((now[::4, ::4] + 1) / (usual[::4, ::4] + 1)))  # The exposure's.
        self.background[0] *= gain
        usual *= gain
        change = abs(now - usual) + sum(abs(frame[n] - self.background[n]) for n in (1, 2))
        changed = ndimage.uniform_filter(change, 2) > _LEAST_CHANGE
        kept = ndimage.maximum_filter(changed, 2 * _MARGIN + 1)
        pace = np.where(kept, np.float32(0), np.float32(self.pace))
        if refresh := self.count % self.period == 0:
            ghosts = _ghosts(changed, kept, [now, *frame[1:]], [usual, *self.background[1:]])
            pace[ghosts] = 1
            kept &= ~ghosts
        for own, plane, share in zip(self.background, frame, _for_planes(pace), strict=True):
            own += share * (plane - own)
        if refresh or abs(gain - 1) > 0.02:  # In between, a constant picture costs no bits.
            sigmas = self.blur, self.blur / 2, self.blur / 2
            self.calm = list(map(ndimage.gaussian_filter, self.background, sigmas, strict=True))
        self.count, self.sharp_share = self.count + 1, float(kept.mean())
        weights = _for_planes(ndimage.uniform_filter(kept.astype(np.float32), 3))
        return [
            (calm + weight * (plane - calm) + 0.5).clip(0, 255).astype(np.uint8)
            for calm, plane, weight in zip(self.calm, frame, weights, strict=True)
        ]


def _ghosts(changed: NDArray, kept: NDArray, now: list, usual: list) -> NDArray[np.bool_]:
    """Regions that something has left: their outline shows in the background, not in the frame."""
    regions, count = ndimage.label(kept)
    outline = ndimage.maximum_filter(changed, 3) & ~ndimage.minimum_filter(changed, 3)
    before, after = (
        np.bincount(
            regions[outline], np.hypot(*np.gradient(planes, axis=(1, 2))).sum(0)[outline], count + 1
        )
        for planes in (usual, now)
    )
    return (before > _GHOST_RATIO * after)[regions]


def _halved(luma: NDArray[np.float32]) -> NDArray[np.float32]:
    rows = luma[::2] + luma[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) / 4


def _for_planes(values: NDArray) -> list[NDArray]:
    return [values.repeat(2, 0).repeat(2, 1), values, values]


def has_background(clips: Iterable[Clip]) -> bool:
    """Whether much of the picture stays as it is, as it does not before a moving camera."""
    shares = []
    for clip in clips:
        calm = BackgroundFilter(0, clip.fps)
        for frame in filtered(clip.frames, ["scale=128:96", "format=yuv420p"]):
            calm(planes_of(frame))
            shares.append(calm.sharp_share)
    return bool(np.median(shares) < _MOST_SHARP_SHARE)
