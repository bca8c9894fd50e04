"""The senders worth trying for a budget of bytes, each at the best quality that keeps within it."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from vcm_lightning.card import Card
from vcm_lightning.codecs import ALL_CODECS, Jpeg, encode_all
from vcm_lightning.codecs.ladder import Rung
from vcm_lightning.codecs.shrunk import LEAST_FACTOR, Shrunk
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.errors import VcmError
from vcm_lightning.images import Pixels, size_of
from vcm_lightning.spacing import evenly_spaced

BUDGETS = 7
BELOW_THE_ANCHOR = 2.5
"""How many times cheaper the last budget is than the anchor's worst quality, when compact."""
SCALES_FOR_A_BUDGET = 4
LEAST_BITS_FOR_A_PIXEL = 0.2
"""Below about this, a JPEG file is little more than the two codes that every block needs."""
LEAST_SIDE = 16
FLAT_TABLES = [[40] * 64] * 2

_SAMPLE_PIXELS, _SAMPLE_PIXELS_IF_SLOW, _LEAST_IMAGES = 4_000_000, 400_000, 4


class Senders:
    """Sizes are measured on evenly spaced training images."""

    def __init__(self, data: Catalogue, manifest: dict[str, Any]) -> None:
        self.codings = manifest["codecs"]
        self.first = next(iter(self.codings))
        slow = any(ALL_CODECS[name].slow for name in self.codings)
        train = data.splits["train"]
        sizes = sorted((data.framing.size(data.sizes[index]) for index in train), key=math.prod)
        self.size = sizes[len(sizes) // 2]
        count = (_SAMPLE_PIXELS_IF_SLOW if slow else _SAMPLE_PIXELS) // math.prod(self.size)
        sample = evenly_spaced(train, max(count, _LEAST_IMAGES))
        card = Card.from_json(manifest["card"])
        self.images = [data.sent_image(index, card) for index in sample]
        self.colour = not data.rule.grey
        self._small: dict[tuple[float, bool], list[Pixels]] = {}
        self._sizes: dict[str, float] = {}

    def plain(self, codec: str) -> Rung:
        """At its worst quality."""
        return replace(anchor_rungs(self.codings, codec)[0], quality=ALL_CODECS[codec].scale.worst)

    def anchors(self) -> list[Rung]:
        return anchor_rungs(self.codings, self.first)

    def budgets(self, chosen: list[int]) -> list[int]:
        """Largest first. By default, in even ratios from the anchor's best to below its worst."""
        least = self.mean_bytes(replace(self.plain(self.first), factor=self.factors[-1]))
        if chosen and min(chosen) < least:
            raise VcmError(
                f"budgets: {min(chosen)} bytes is less than the smallest {self.first} file, "
                f"which takes {math.ceil(least)}"
            )
        if not chosen:
            anchors = self.anchors()
            last = max(self.mean_bytes(anchors[-1]) / BELOW_THE_ANCHOR, 1.1 * least)
            first = max(self.mean_bytes(anchors[0]), last)
            chosen = np.geomspace(first, last, BUDGETS).round().astype(int).tolist()
        return sorted(set(chosen), reverse=True)

    @cached_property
    def factors(self) -> list[float]:
        """From 1 down, halving the area each time. Widths fill whole blocks."""
        width, block = self.size[0], 16 if self.colour else 8
        halvings = range(1, round(-2 * math.log2(LEAST_FACTOR)))
        widths = {block * round(width * 0.5 ** (n / 2) / block) for n in halvings}
        factors = {small / width for small in widths if LEAST_FACTOR * width <= small < width}
        return [
            1.0,
            *sorted((f for f in factors if f * min(self.size) >= LEAST_SIDE), reverse=True),
        ]

    def scales(self, codec: str, budget: int) -> list[Rung]:
        """At the largest few scales that the budget has enough bits for."""
        enough = 8 * budget / math.prod(self.size) / LEAST_BITS_FOR_A_PIXEL
        # Other codecs have no such floor, so they start one scale higher.
        factors = [f for f in self.factors if f**2 <= enough * (1 if codec == Jpeg.name else 2.5)]
        rungs = (replace(self.plain(codec), factor=f) for f in factors or self.factors[-1:])
        found: list[Rung] = []
        for rung in rungs:
            found += self.within(budget, [rung])
            if len(found) == SCALES_FOR_A_BUDGET:
                break
        return found

    def colours(self, rung: Rung) -> list[Rung]:
        if not self.colour:
            return []
        fuller = [with_settings(rung, subsampling="4:4:4")] if rung.codec == Jpeg.name else []
        return [replace(rung, grey=True), *fuller]

    def within(self, budget: int, rungs: Iterable[Rung]) -> list[Rung]:
        """Each at its best quality that fits, unless none does."""
        found = []
        for rung in rungs:
            scale = ALL_CODECS[rung.codec].scale
            step = 1 if scale.worst > scale.high else -1
            options = [
                replace(rung, quality=q) for q in range(scale.high, scale.worst + step, step)
            ]
            place = bisect_left(options, True, key=lambda one: self.mean_bytes(one) <= budget)
            found += options[place : place + 1]
        return found

    def mean_bytes(self, rung: Rung) -> float:
        if (key := repr(rung)) not in self._sizes:
            self._sizes[key] = self._measure(rung)
        return self._sizes[key]

    def _measure(self, rung: Rung) -> float:
        shrunk = Shrunk(ALL_CODECS[rung.codec](**rung.settings), rung.factor, rung.grey)
        if (key := (rung.factor, rung.grey)) not in self._small:
            self._small[key] = [shrunk.small(image) for image in self.images]
        streams = encode_all(shrunk.codec, [(small, rung.quality) for small in self._small[key]])
        sizes = map(size_of, self.images)
        return float(np.mean(list(map(len, map(shrunk.noted, streams, sizes, strict=True)))))

    def for_the_scout(self, budgets: list[int]) -> list[Rung]:
        """Some of every kind that the search will ask the scout about."""
        rungs = self.anchors()
        for budget in budgets:
            for codec in self.codings:
                rungs += (scales := self.scales(codec, budget))
                if codec == Jpeg.name:
                    flat = [with_settings(rung, tables=FLAT_TABLES) for rung in scales]
                    rungs += self.within(budget, flat)
                rungs += self.within(budget, (r for s in scales[1:2] for r in self.colours(s)))
        return rungs


def anchor_rungs(codings: dict[str, Any], codec: str) -> list[Rung]:
    """The pixels of the codec's tested qualities, in as few bytes as they can take."""
    settings = codings[codec]["settings"] | ({"compact": True} if codec == Jpeg.name else {})
    return [Rung(codec, quality, settings) for quality in codings[codec]["qualities"]]


def with_settings(rung: Rung, **settings: Any) -> Rung:
    return replace(rung, settings=rung.settings | settings)
