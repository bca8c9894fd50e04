"""Decides whether images are judged by their labels, or by the model's own pristine answers."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vcm_lightning.datasets.folders import split_of
from vcm_lightning.datasets.listing import IGNORE, Listing, Reader, Reference, Sample
from vcm_lightning.datasets.splits import SplitRule
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.resize_crop import ResizeCrop


class ModelFacts(NamedTuple):
    """What is known of a model before it meets the data.

    Attributes:
        classes: Those that it is trained for, if any.
        resize_crop: Its own.
        is_backbone: It would learn other classes, if the data had labels for them.
        split_rule: How the data was divided for its fit, if that was ours.
    """

    classes: tuple[str, ...] = ()
    resize_crop: ResizeCrop | None = None
    is_backbone: bool = False
    split_rule: SplitRule | None = None


def list_images(
    root: Path, reader: Reader, model: ModelFacts, reference: Reference | None
) -> Listing:
    if reference == "pristine" and not model.classes:
        raise VcmError("reference: pristine needs a trained model whose classes are known")
    known = () if model.is_backbone else model.classes
    if reference == "pristine" and not model.split_rule:
        labelled = False
    else:  # Labels also keep the training images of a model of ours in their split.
        labelled = reference == "labels" or not model.classes or reader.has_labels(root, known)
    if labelled:
        listing = reader.read(root)
    else:
        samples = [Sample(path, IGNORE, split_of(root, path)) for path in reader.inputs(root)]
        listing = Listing((), samples)
    if reference == "pristine" or not labelled:
        listing = replace(listing, classes=model.classes, reference="pristine")
    if model.resize_crop and (not model.is_backbone or listing.classes == model.classes):
        return replace(listing, resize_crop=model.resize_crop)
    return listing
