"""The settings worth trying on some footage, each at the quality that comes nearest to a rate."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from vcm_lightning.codecs import create_video_encoder
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.results.manifest import Manifest
from vcm_lightning.system.hardware import cores_each
from vcm_lightning.video.clips import LEAST_SIDE
from vcm_lightning.video.settings import VideoSettings

Points = list[OperatingPoint]
_FRAME_RATES = 15, 10, 5, 3.3, 2
_BLURS = 0.0, 0.01, 0.03
_SCALE_STEP = 1.3
_MOST_MEGAPIXELS_TO_FILTER = 12  # A second, on one core and beside the encoder.
_STEPS_TO_HALVE = {51: 6.3, 63: 9}  # Of the quality, by the end of its scale.


class Candidates:
    """`kbps` codes the validation footage at a point, and gives the rate."""

    def __init__(
        self,
        manifest: Manifest,
        codec: str,
        limits: VideoSettings,
        kbps: Callable[[OperatingPoint], float],
    ) -> None:
        assert manifest.data.video is not None
        self.given, self.rates = manifest.codecs[codec].settings, manifest.data.video.rates
        self.sizes, self.encoder = manifest.data.sent_sizes, create_video_encoder(codec)
        self.plain = OperatingPoint(codec, self.encoder.scale.high, self.given, video=limits)
        self._kbps = kbps
        self._steps = sorted({round(self.rates[0] / rate) for rate in _FRAME_RATES} - {0, 1})

    def anchor_scales(self, of_the_model: float) -> list[float]:
        """The model's own takes the place of one that is about the same."""
        own = [round(of_the_model, 4)] * (of_the_model < 0.9)
        usual = [s for s in (1.0, 0.75, 0.5) if not own or abs(math.log(s / own[0])) > 0.1]
        return sorted(filter(self._is_large_enough, [*usual, *own]), reverse=True) or [1.0]

    def tuned(self, point: OperatingPoint) -> OperatingPoint:
        return self.with_settings(point, **self.encoder.tunings)

    def frame_rates(self, point: OperatingPoint) -> Points:
        # Where the delay leaves no room for both, fewer frames may be worth more than smoothing.
        fewer = [
            (with_video(point, step=step), with_video(point, step=step, smooth=False))
            for step in self._steps
        ]
        return [one for both in fewer for one in self.possible(both)[:1]]

    def next_frame_rates(self, point: OperatingPoint) -> Points:
        """The nearest on each side."""
        step = point.video.step if point.video else 1
        steps = sorted({1, step, *self._steps})
        place = steps.index(step)
        return [with_video(point, step=other) for other in steps[max(0, place - 1) : place + 2]]

    def smoothings(self, point: OperatingPoint) -> Points:
        assert point.video is not None
        return [with_video(point, smooth=not point.video.smooth)]

    def scales(self, point: OperatingPoint) -> Points:
        near = (round(min(1, point.scale * _SCALE_STEP**n), 4) for n in (-1, 1))
        return [replace(point, scale=s) for s in near if self._is_large_enough(s)]

    def tunings(self, point: OperatingPoint) -> Points:
        """Each of the encoder's settings, the other way."""
        now = vars(create_video_encoder(str(point.codec), **point.settings))
        return [self.with_settings(point, **{name: not now[name]}) for name in self.encoder.tunings]

    def filters(self, point: OperatingPoint) -> Points:
        return [with_video(point, denoise=True), replace(point, grey=True)]

    def backgrounds(self, point: OperatingPoint) -> Points:
        return [with_video(point, blur=blur) for blur in _BLURS]

    def possible(self, points: Iterable[OperatingPoint]) -> Points:
        return [
            point
            for point in points
            if point.video
            and all(map(point.video.is_possible, self.rates))
            and (point.video.blur is None or self._megapixels(point) <= _MOST_MEGAPIXELS_TO_FILTER)
        ]

    def with_settings(self, point: OperatingPoint, **settings: Any) -> OperatingPoint:
        """The user's own stand."""
        encoder = create_video_encoder(str(point.codec), **point.settings | settings | self.given)
        return replace(point, settings=encoder.settings())

    def with_preset(self, point: OperatingPoint, real_time: bool) -> OperatingPoint:
        """The slowest that one core keeps up with. Without `real_time`, the default at least."""
        encoder, speeds = self.encoder, self.encoder.real_time
        load = self._megapixels(point) * (
            1.3 if point.video and point.video.blur is not None else 1
        )
        fastest = [*speeds, encoder.preset][len(speeds) - 1]
        preset = next((name for name, speed in speeds.items() if load <= speed), fastest)
        if not real_time:
            preset = max(preset, encoder.preset, key=encoder.presets.index)
        return self.with_settings(point, preset=preset)

    def near(self, wanted: list[tuple[OperatingPoint, float]], reach: bool = False) -> Points:
        """For each point and rate. `reach` lowers the scale if no quality is low enough."""

        def fitted(point: OperatingPoint, kbps: float) -> OperatingPoint:
            ends = self.encoder.scale
            for _ in range(3):  # The rate is not quite exponential in the quality.
                change = _STEPS_TO_HALVE[ends.worst] * math.log2(self._kbps(point) / kbps)
                quality = min(max(point.quality + round(change), ends.high // 2), ends.worst)
                spare = (point.quality + change - quality) / _STEPS_TO_HALVE[ends.worst]
                scale = round(point.scale * 2 ** (-0.75 * spare), 4)
                point = replace(point, quality=quality)
                if reach and spare > 0.2 and self._is_large_enough(scale):
                    point = replace(point, scale=scale)
                if abs(change) < 6:
                    break
            return point

        with ThreadPoolExecutor(cores_each()) as pool:
            return list(pool.map(lambda pair: fitted(*pair), wanted))

    def _megapixels(self, point: OperatingPoint) -> float:
        step = point.video.step if point.video else 1
        return math.prod(self.sizes[-1]) * point.scale**2 * max(self.rates) / step / 1e6

    def _is_large_enough(self, scale: float) -> bool:
        return scale == 1 or scale * min(map(min, self.sizes)) >= LEAST_SIDE


def with_video(point: OperatingPoint, **settings: Any) -> OperatingPoint:
    return replace(point, video=replace(point.video or VideoSettings(), **settings))
