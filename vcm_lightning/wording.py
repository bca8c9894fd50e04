"""Figures as the report, the advice and the plan spell them."""

import math
from typing import Any

_SPLIT_RULES = {
    "ordered": "The held-out images are the last of each numbered sequence.",
    "random": "The held-out images are drawn at random.",
    "independent": "The held-out images are drawn at random, with no search for look-alikes.",
}


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def in_points(count: float) -> str:
    return f"{count:g} percentage point{'s' * (count != 1)}"


def rounded_up(points: float) -> float:
    """To a tenth, so that a limit as it is printed still holds."""
    return math.ceil(round(10 * points, 6)) / 10


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def sent_size(data: dict[str, Any]) -> str:
    """The images that a study's figures hold for, from its facts about the data."""
    sizes = " to ".join(dict.fromkeys(f"{width}×{height}" for width, height in data["sent_sizes"]))
    return f"{'grey' if data['grey'] else 'colour'} images of {sizes} pixels"


def data_notes(data: dict[str, Any]) -> list[str]:
    """What was found in the data, and what the user should know about it."""
    splits = ", ".join(f"{count:,} {split}" for split, count in data["splits"].items())
    classes = f"{data['classes']:,} class{'es' * (data['classes'] != 1)}"
    notes = [f"{splits} images in {classes}, coded as {sent_size(data)}."]
    if named := data.get("class_examples"):
        rest = data["classes"] - len(named)
        notes.append(f"Classes: {', '.join(named)}{f' and {rest:,} more' * bool(rest)}.")
    if data.get("divided"):
        notes.append(_SPLIT_RULES[data["split_rule"]])
    if (count := sum(data["splits"].values())) > data.get("groups", count):
        notes.append(f"Copies, look-alikes and group_by join them into {data['groups']:,} groups.")
    if data["white"]:
        black = f"{data['black']:g} as black and " if data.get("black") else ""
        notes.append(f"Deep images are brought to 8 bits with {black}{data['white']:g} as white.")
    if data["skipped"]:
        notes.append(f"Files left out: {data['skipped']:,}, such as {data['skipped_example']}.")
    if data["leaks"]:
        notes.append(
            f"Test images with a copy, a look-alike or a group member in training or validation: "
            f"{data['leaks']:,}, such as {data['leak_example']}. They flatter the curves, and "
            "the advice leaves them out."
        )
    return notes
