"""Qualities as users write them."""

import re
from collections.abc import Sequence

from vcm_lightning.codecs import Codec
from vcm_lightning.codecs.base import Encoder
from vcm_lightning.errors import VcmError


def tested_qualities(chosen: Sequence[int] | None, codec: Encoder) -> list[int]:
    """The codec's own test points unless others were chosen, best first."""
    qualities = codec.scale.tested if chosen is None else map(codec.check_quality, chosen)
    return sorted(set(qualities), key=codec.scale.distortion_rank)


def training_qualities(chosen: int | Sequence[int] | str, codec: Codec) -> Sequence[int]:
    """What training draws from, for any choice but `pristine` and `tested`."""
    if not isinstance(chosen, str):
        qualities = [chosen] if isinstance(chosen, int) else chosen
    elif match := re.fullmatch(r"(\d+)\.\.(\d+)", chosen):
        low, high = sorted(codec.check_quality(int(end)) for end in match.groups())
        qualities = range(low, high + 1)
    else:
        low, high = sorted(codec.scale.mixed)
        qualities = {"high": [codec.scale.high], "mixed": [*range(low, high + 1)]}.get(chosen, [])
    if not qualities:
        raise VcmError(
            f"quality: {chosen!r} is not a number, a list, a range like 5..70, "
            "or one of pristine, high, mixed, tested"
        )
    return list(map(codec.check_quality, qualities))
