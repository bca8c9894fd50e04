"""One mapping from labels to classes, for all the masks of a data set."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.datasets.segmentation.mask_names import NAMES_FILE, ClassNames
from vcm_lightning.datasets.segmentation.masks import Label, MaskReader, MaskSurvey, label_colour
from vcm_lightning.errors import VcmError

_WHITE = 255
# More than this without names are the blends that smoothing leaves along edges.
_MAX_UNNAMED = 200

Sightings = dict[Label, Path]
"""Each label that occurs, with the first mask that has it."""


def assign_classes(
    masks: Sequence[MaskSurvey], named: ClassNames | None, ignore: Label | None
) -> tuple[tuple[str, ...], MaskReader]:
    """The class names, and a reader that knows every label in `masks`."""
    colours_stated = isinstance(ignore, str) or bool(named and named.colours)
    palette_colours = _palettes_mean_colours(masks, colours_stated)
    seen: Sightings = {}
    for mask in masks:
        for label in mask.labels(palette_colours):
            seen.setdefault(label, mask.path)

    if named and _colours_are_for_display(seen, named, ignore):
        named = ClassNames(named.names)
    void = set(named.void if named else ()) | ({ignore} if ignore is not None else set())
    if _is_binary(seen, named, void):
        labels = (0, *(label for label in seen if label != 0))
        named = ClassNames(named.names if named else ("background", "foreground"), labels)
    elif not void and _white_is_void(seen, named):
        _check_one_convention(masks, seen, palette_colours)
        void = {_WHITE}

    scored = {label: path for label, path in seen.items() if label not in void}
    named = _without_void(named or _make_up_names(scored, masks[0].path), void)
    targets = {label: index for index, label in enumerate(named.labels or range(len(named.names)))}
    for label, path in scored.items():
        if label not in targets:
            raise VcmError(f"{path}: {_not_a_class(label, named)}")
    targets |= dict.fromkeys(sorted(void, key=label_colour), IGNORE)
    return named.names, MaskReader(tuple(targets.items()), palette_colours)


def _palettes_mean_colours(masks: Sequence[MaskSurvey], colours_stated: bool) -> bool:
    """Indices are the classes, unless an editor or optimiser has given each file its own."""
    palettes = [mask for mask in masks if mask.kind == "palette"]
    if not palettes or any(len(set(mask.shown)) < len(mask.shown) for mask in palettes):
        return False
    entries = {entry for mask in palettes for entry in zip(mask.values, mask.shown, strict=True)}
    if colours_stated or len(entries) > len(dict(entries)):
        return True
    # Beside masks of another kind, they are read the way that agrees with those.
    others = {label for mask in masks if mask.kind != "palette" for label in mask.shown}
    return bool(others) and (not _are_numbers(others) or _are_numbers(dict(entries).values()))


def _are_numbers(labels: Iterable[Label]) -> bool:
    return all(isinstance(label, int) for label in labels)


def _colours_are_for_display(seen: Sightings, named: ClassNames, ignore: Label | None) -> bool:
    """A list of classes often carries colours although the masks hold indices."""
    return named.colours and _are_numbers(seen) and not set(seen) <= {*(named.labels or ()), ignore}


def _is_binary(seen: Sightings, named: ClassNames | None, void: set[Label]) -> bool:
    """Black, and white or one colour."""
    if named and (named.labels or len(named.names) != 2):
        return False
    marks = set(seen) - {0}
    return len(marks) == 1 and not void and (_WHITE in marks or not _are_numbers(marks))


def _white_is_void(seen: Sightings, named: ClassNames | None) -> bool:
    if named and _WHITE in (named.labels or range(len(named.names))):
        return False
    return _are_numbers(seen)


def _check_one_convention(
    masks: Sequence[MaskSurvey], seen: Sightings, palette_colours: bool
) -> None:
    """Binary masks from two tools would lose every foreground that is drawn as 255."""
    if set(seen) == {0, 1, _WHITE} and not any(
        {1, _WHITE} <= set(mask.labels(palette_colours)) for mask in masks
    ):
        raise VcmError(
            f"{seen[_WHITE]}: marks pixels with 255 where {seen[1]} uses 1; "
            "save the masks alike, or set ignore_label to 255 if those pixels are unlabelled"
        )


def _make_up_names(scored: Sightings, first_mask: Path) -> ClassNames:
    if len(scored) < 2:
        raise VcmError(f"{first_mask}: this and the other masks hold fewer than two classes")
    labels = sorted(scored, key=label_colour)
    last = labels[-1]
    if len(labels) > _MAX_UNNAMED:
        raise VcmError(
            f"{scored[last]}: this and the other masks hold {len(labels)} labels, as if "
            f"smoothed; export them with hard edges, or list the classes in {NAMES_FILE}"
        )
    if colours := [label for label in labels if isinstance(label, str)]:
        if 1 in scored:  # Nobody paints with #010101.
            raise VcmError(f"{scored[colours[0]]}: is in colour, but {scored[1]} holds numbers")
        return ClassNames(tuple(f"#{label_colour(x):06x}" for x in labels), tuple(labels))
    assert isinstance(last, int)
    if last >= max(2 * len(labels), 16):
        raise VcmError(
            f"{scored[last]}: has the value {last}, though the masks hold only {len(labels)} "
            f"values; set ignore_label to it, or list the classes in {NAMES_FILE} "
            f"with lines like '{last} name'"
        )
    return ClassNames(tuple(map(str, range(last + 1))))


def _without_void(named: ClassNames, void: set[Label]) -> ClassNames:
    """Classes known by position all stay, so that indices remain the masks' own values."""
    if named.labels is None:
        return named
    kept = {x: name for x, name in zip(named.labels, named.names, strict=True) if x not in void}
    return replace(named, names=tuple(kept.values()), labels=tuple(kept))


def _not_a_class(label: Label, named: ClassNames) -> str:
    count = len(named.names)
    if isinstance(label, str) and not named.colours:
        return (
            f"has the colour {label}, but the classes have no colours; "
            f"name each with its colour, like 'road {label}', in {NAMES_FILE} or classes"
        )
    what = f"colour #{label_colour(label):06x}" if named.colours else f"value {label}"
    span = "" if named.labels else f" (0 to {count - 1})"
    return (
        f"has the {what}, which is not one of the {count} classes{span}; "
        "add it to the classes or set ignore_label to it"
    )
