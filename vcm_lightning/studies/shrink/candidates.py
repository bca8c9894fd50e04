"""The operating points worth trying for a budget of bytes, each at the best quality that fits."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from vcm_lightning.codecs import Jpeg, codec_class
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.sequences import evenly_spaced
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Pixels, size_of
from vcm_lightning.pipelines import OperatingPoint, PixelPipeline
from vcm_lightning.pipelines.pixels import LEAST_SCALE
from vcm_lightning.results.manifest import Manifest

BUDGETS = 7
ABOVE_THE_ANCHOR, BELOW_THE_ANCHOR = 1.6, 2.5
"""How many times the budgets reach beyond the anchor's best and worst quality, when compact."""
SCALES_FOR_A_BUDGET = 4
LEAST_BITS_FOR_A_PIXEL = 0.2
"""Below about this, a JPEG file is little more than the two codes that every block needs."""
LEAST_SIDE = 16
FLAT_TABLES = [[40] * 64] * 2

_SAMPLE_PIXELS, _SAMPLE_PIXELS_IF_SLOW, _LEAST_IMAGES = 4_000_000, 400_000, 4


class Candidates:
    """Sizes are measured on evenly spaced training images, or validation images if none train."""

    def __init__(self, data: Catalogue, manifest: Manifest) -> None:
        self.manifest, self.codings = manifest, manifest.codecs
        self.first = next(iter(self.codings))
        slow = any(codec_class(name).slow for name in self.codings)
        train = data.splits["train"] if len(data.splits["train"]) else data.splits["val"]
        sizes = sorted((data.resize_crop.size(data.sizes[index]) for index in train), key=math.prod)
        self.size = sizes[len(sizes) // 2]
        count = (_SAMPLE_PIXELS_IF_SLOW if slow else _SAMPLE_PIXELS) // math.prod(self.size)
        sample = evenly_spaced(train, max(count, _LEAST_IMAGES))
        self.images = [data.sent_image(index, manifest.spec) for index in sample]
        self.colour = not data.rule.grey
        self._small: dict[tuple[float, bool], list[Pixels]] = {}
        self._sizes: dict[OperatingPoint, float] = {}

    def plain(self, codec: str) -> OperatingPoint:
        """At its worst quality."""
        return replace(
            compact(self.manifest.points(codec)[0]), quality=codec_class(codec).scale.worst
        )

    def anchors(self) -> list[OperatingPoint]:
        return list(map(compact, self.manifest.points(self.first)))

    def budgets(self, chosen: list[int]) -> list[int]:
        """Largest first. By default, in even ratios from above the anchor's to below them."""
        least = self.least_bytes
        if chosen and min(chosen) < least:
            raise VcmError(
                f"budgets: {min(chosen)} bytes is less than the smallest {self.first} file, "
                f"which takes {math.ceil(least)}"
            )
        if not chosen:
            anchors = self.anchors()
            last = max(self.mean_bytes(anchors[-1]) / BELOW_THE_ANCHOR, 1.1 * least)
            first = max(ABOVE_THE_ANCHOR * self.mean_bytes(anchors[0]), last)
            chosen = np.geomspace(first, last, BUDGETS).round().astype(int).tolist()
        return sorted(set(chosen), reverse=True)

    @property
    def least_bytes(self) -> float:
        return self.mean_bytes(replace(self.plain(self.first), scale=self.all_scales[-1]))

    @cached_property
    def all_scales(self) -> list[float]:
        """From 1 down, halving the area each time. Widths fill whole blocks."""
        width, block = self.size[0], 16 if self.colour else 8
        halvings = range(1, round(-2 * math.log2(LEAST_SCALE)))
        widths = {block * round(width * 0.5 ** (n / 2) / block) for n in halvings}
        scales = {small / width for small in widths if LEAST_SCALE * width <= small < width}
        return [
            1.0,
            *sorted((f for f in scales if f * min(self.size) >= LEAST_SIDE), reverse=True),
        ]

    def scales(self, codec: str, budget: int) -> list[OperatingPoint]:
        """At the largest few scales that the budget has enough bits for."""
        enough = 8 * budget / math.prod(self.size) / LEAST_BITS_FOR_A_PIXEL
        # Other codecs have no such floor, so they start one scale higher.
        scales = [f for f in self.all_scales if f**2 <= enough * (1 if codec == Jpeg.name else 2.5)]
        points = (replace(self.plain(codec), scale=f) for f in scales or self.all_scales[-1:])
        found: list[OperatingPoint] = []
        for point in points:
            found += self.within(budget, [point])
            if len(found) == SCALES_FOR_A_BUDGET:
                break
        return found

    def colours(self, point: OperatingPoint) -> list[OperatingPoint]:
        if not self.colour:
            return []
        fuller = [with_settings(point, subsampling="4:4:4")] if point.codec == Jpeg.name else []
        return [replace(point, grey=True), *fuller]

    def within(self, budget: int, points: Iterable[OperatingPoint]) -> list[OperatingPoint]:
        """Each at its best quality that fits, unless none does."""
        found = []
        for point in points:
            ends = codec_class(str(point.codec)).scale
            step = 1 if ends.worst > ends.high else -1
            options = [replace(point, quality=q) for q in range(ends.high, ends.worst + step, step)]
            place = bisect_left(options, True, key=lambda one: self.mean_bytes(one) <= budget)
            found += options[place : place + 1]
        return found

    def mean_bytes(self, point: OperatingPoint) -> float:
        if point not in self._sizes:
            pipeline = PixelPipeline(point, 1)
            if (key := (point.scale, point.grey)) not in self._small:
                self._small[key] = list(map(pipeline.reduce, self.images))
            streams = pipeline.encode_reduced(self._small[key], [*map(size_of, self.images)], True)
            self._sizes[point] = float(np.mean(list(map(len, streams))))
        return self._sizes[point]

    def of_every_kind(self, budgets: list[int]) -> list[OperatingPoint]:
        """Some of each kind that the search will ask the proxy model about."""
        points = self.anchors()
        for budget in budgets:
            for codec in self.codings:
                points += (scales := self.scales(codec, budget))
                if codec == Jpeg.name:
                    flat = [with_settings(point, tables=FLAT_TABLES) for point in scales]
                    points += self.within(budget, flat)
                points += self.within(budget, (r for s in scales[1:2] for r in self.colours(s)))
        return points


def wide_qualities(codec: str) -> list[int]:
    """From nearly lossless down, as a model needs that is not trained for compression."""
    scale = codec_class(codec).scale
    evenly = np.linspace(scale.high, scale.tested[:3][-1], 6).round().astype(int).tolist()
    return [96, 88, 75, 50, 25, 12] if codec == Jpeg.name else evenly


def compact(point: OperatingPoint) -> OperatingPoint:
    """The same pixels, in as few bytes as they can take."""
    return with_settings(point, compact=True) if point.codec == Jpeg.name else point


def with_settings(point: OperatingPoint, **settings: Any) -> OperatingPoint:
    return replace(point, settings=point.settings | settings)
