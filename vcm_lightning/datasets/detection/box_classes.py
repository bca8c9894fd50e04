"""Selecting and renaming a data set's classes, so that they meet a detector's."""

import re
import unicodedata
from collections import defaultdict
from difflib import get_close_matches
from typing import Literal

from vcm_lightning.errors import VcmError

# After each name, what Open Images and VOC call the class.
_COCO = """person, bicycle, car, motorcycle=motorbike, airplane=aeroplane, bus, train, truck, boat,
traffic light, fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep,
cow=cattle, elephant, bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase,
frisbee=flying disc, skis=ski, snowboard, sports ball=ball, kite, baseball bat, baseball glove,
skateboard, surfboard, tennis racket, bottle, wine glass, cup=coffee cup, fork, knife, spoon, bowl,
banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut=doughnut, cake, chair,
couch=sofa, potted plant=houseplant, bed, dining table=kitchen & dining room table, toilet,
tv=television|tvmonitor, laptop, mouse=computer mouse, remote=remote control,
keyboard=computer keyboard, cell phone=mobile phone, microwave=microwave oven, oven, toaster, sink,
refrigerator, book, clock, vase, scissors, teddy bear, hair drier=hair dryer, toothbrush"""


def _parse(entry: str) -> tuple[str, list[str]]:
    name, _, sources = entry.partition("=")
    return name.strip(), [source.strip() for source in sources.split("|") if source.strip()]


_COCO_NAMES = dict(map(_parse, _COCO.split(",")))
COCO_CLASSES = tuple(_COCO_NAMES)


def choose_classes(
    found: list[str], chosen: list[str] | Literal["coco"] | None
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The classes, and the index of each of the data's names that is kept."""
    if chosen is None:
        position = {name: index for index, name in enumerate(dict.fromkeys(map(_tidy, found)))}
        return tuple(position), {name: position[_tidy(name)] for name in found}
    spellings = defaultdict(list)
    for name in found:
        spellings[_plain(name)].append(name)
    if chosen == "coco":
        # One source for each, the other name first: Open Images' own "Mouse" is the animal.
        entries = [
            (name, [source for source in (*others, name) if _plain(source) in spellings][:1])
            for name, others in _COCO_NAMES.items()
        ]
    else:
        entries = [(name, sources or [name]) for name, sources in map(_parse, chosen)]
    classes = tuple(name for name, _ in entries)
    # Spellings that are both listed, such as the letters "A" and "a", stay apart.
    listed = {source for _, sources in entries for source in sources}
    indices: dict[str, int] = {}
    for index, (name, sources) in enumerate(entries):
        if not name or name in classes[:index]:
            raise VcmError(f"classes: {name!r} is empty or listed more than once")
        for source in sources:
            if _plain(source) not in spellings:
                nearest = ", ".join(get_close_matches(source, found, 3, 0))
                raise VcmError(f"classes: the data has no {source!r}; its nearest are {nearest}")
            for spelling in spellings[_plain(source)]:
                ours = spelling == source or spelling not in listed
                if ours and indices.setdefault(spelling, index) != index:
                    raise VcmError(f"classes: the data's {spelling!r} is given to two classes")
    if not indices:
        raise VcmError(f"classes: selects none of the data's classes, such as {found[0]!r}")
    return classes, indices


def _tidy(name: str) -> str:
    """Without the differences that cannot be seen."""
    return " ".join(unicodedata.normalize("NFKC", name).split())


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", _tidy(name).casefold())
