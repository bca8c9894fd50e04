"""One image's labels as users get them: as JSON, and drawn."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.imaging.drawing import captioned, outlined, overlay, palette_png
from vcm_lightning.imaging.images import Pixels, Size, resize_labels, with_planes
from vcm_lightning.predictors.spec import ModelSpec

LEAST_DRAWN_SCORE = 0.5


def located(spec: ModelSpec, labels: NDArray, size: Size) -> NDArray:
    """What a network gave for one image, with any positions in pixels of that (width, height)."""
    if spec.task == "detection":  # Rows of padding have a negative class.
        return labels[labels[:, 5] >= 0] * np.array([*size, *size, 1, 1], np.float64)
    is_resized = spec.task == "segmentation" and spec.input_size
    return resize_labels(labels, size) if is_resized else labels


def as_json(spec: ModelSpec, labels: NDArray, save: Callable[[str, bytes], str]) -> Any:
    """A mask goes to `save`, which takes a suffix and a file's content and gives the path."""
    if spec.task == "classification":
        return spec.classes[int(labels)]
    if spec.task == "segmentation":
        return save(".png", palette_png(labels, len(spec.classes)))
    return [
        {
            "class": spec.classes[int(index)],
            "score": round(score, 6),
            "box": [round(edge, 3) for edge in box],
        }
        for *box, score, index in labels.tolist()
    ]


def illustrate(spec: ModelSpec, image: Pixels, labels: NDArray) -> Pixels:
    if spec.task == "classification":
        return captioned(image, spec.classes[int(labels)])
    if spec.task == "segmentation":
        return np.concatenate([with_planes(image, 3), overlay(image, labels, spec.classes)])
    return outlined(image, labels[labels[:, 4] >= LEAST_DRAWN_SCORE], spec.classes)
