"""Divides clips by time, into validation and test parts. Each part is coded as one stream."""

from collections.abc import Sequence
from typing import NamedTuple

from vcm_lightning.datasets.listing import Split
from vcm_lightning.datasets.splits import FROZEN_VALIDATION_SHARE

_GAP_SECONDS, _MOST_SHARE_OF_A_GAP = 2, 0.03
_LEAST_SECONDS_TO_CUT, _LEAST_WHOLE_CLIPS = 20, 3


class Part(NamedTuple):
    """Frames of the clip with this number."""

    clip: int
    start: int
    stop: int


def divide(
    counts: Sequence[int], rates: Sequence[float], given: Sequence[Split | None], key_seconds: float
) -> dict[Split, list[Part]]:
    """For clips with these `counts` of frames. Those marked for training may have trained."""
    wholes = [Part(number, 0, count) for number, count in enumerate(counts)]
    parts: dict[Split, list[Part]] = {
        name: [part for part in wholes if given[part.clip] == name] for name in ("val", "test")
    }
    if all(parts.values()):
        return {"train": []} | parts  # type: ignore[return-value]
    held = parts["val"] + parts["test"] or wholes
    val: list[Part] = []
    test: list[Part] = []
    short = [part for part in held if part.stop / rates[part.clip] < _LEAST_SECONDS_TO_CUT]
    owed = 0.0
    for whole in held:
        count, fps = whole.stop, rates[whole.clip]
        share = FROZEN_VALIDATION_SHARE * count
        if len(short) >= _LEAST_WHOLE_CLIPS and whole in short:
            owed += share
            (val if owed >= count / 2 else test).append(whole)
            owed -= count * (owed >= count / 2)
            continue
        # Whole intervals between key frames cost what they would in a long stream.
        interval = max(1, int(key_seconds * fps))
        whole_intervals = round(share / interval) * interval
        end = whole_intervals if 0.7 * share <= whole_intervals <= 1.3 * share else round(share)
        gap = max(1, round(min(_GAP_SECONDS * fps, _MOST_SHARE_OF_A_GAP * count)))
        val += [whole._replace(stop=end)] * (end > 0)
        test += [whole._replace(start=end + gap)] * (end + gap < count)
    if not val and len(test) > 1:
        val.append(test.pop(0))
    return {"train": [], "val": val, "test": test}
