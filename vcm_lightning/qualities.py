"""Qualities as users write them, and as the integers that travel with the samples."""

import re
from collections.abc import Sequence

from vcm_lightning.codecs import Codec
from vcm_lightning.errors import VcmError

PRISTINE = -1
"""Stands for the uncoded image. No codec has a negative setting."""


def quality_label(quality: int) -> str:
    return "pristine" if quality == PRISTINE else str(quality)


def tested_qualities(chosen: Sequence[int] | None, codec: Codec) -> tuple[int, ...]:
    """The codec's own test points unless others were chosen, best first."""
    qualities = codec.scale.tested if chosen is None else map(codec.check_quality, chosen)
    return tuple(sorted(set(qualities), key=codec.scale.distortion_rank))


def training_qualities(
    chosen: int | Sequence[int] | str, codec: Codec, tested: tuple[int, ...]
) -> tuple[int, ...]:
    """The qualities that training draws from."""
    low, high = sorted(codec.scale.mixed)
    named = {
        "pristine": (PRISTINE,),
        "high": (codec.scale.high,),
        "mixed": tuple(range(low, high + 1)),
        "tested": tested,
    }
    if not isinstance(chosen, str):
        qualities = tuple(map(codec.check_quality, [chosen] if isinstance(chosen, int) else chosen))
    elif match := re.fullmatch(r"(\d+)\.\.(\d+)", chosen):
        low, high = sorted(codec.check_quality(int(end)) for end in match.groups())
        qualities = tuple(range(low, high + 1))
    else:
        qualities = named.get(chosen, ())
    if not qualities:
        raise VcmError(
            f"quality: {chosen!r} is not a number, a list, a range like 5..70, "
            f"or one of {', '.join(named)}"
        )
    return qualities
