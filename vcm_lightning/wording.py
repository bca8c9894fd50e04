"""Figures as the report, the advice and the plan spell them."""

from typing import Any


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def in_points(count: float) -> str:
    return f"{count:g} percentage point{'s' * (count != 1)}"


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
    if data["white"]:
        notes.append(f"Deep images are brought to 8 bits with {data['white']} as white.")
    if data["skipped"]:
        notes.append(f"Files left out: {data['skipped']:,}, such as {data['skipped_example']}.")
    if data["leaks"]:
        notes.append(
            f"Test images with a copy or a group member in training or validation: "
            f"{data['leaks']:,}, such as {data['leak_example']}. They flatter the results."
        )
    return notes
