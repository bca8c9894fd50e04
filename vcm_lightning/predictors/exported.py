"""A model as one ONNX graph from pixels to labels, which runs without torch."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.images import Pixels, size_of
from vcm_lightning.predictors.answers import located
from vcm_lightning.predictors.base import Predictor
from vcm_lightning.predictors.runtime import open_session
from vcm_lightning.predictors.spec import ModelSpec


class ExportedModel(Predictor):
    """The graph takes uint8 N × height × width × planes. It is safe to share between threads.

    Args:
        original: Loads the model that it was made from, for sizes that the graph does not take.
    """

    def __init__(self, path: Path, spec: ModelSpec, original: Callable[[], Predictor]) -> None:
        self.path, self.spec, self.original = path, spec, cache(original)
        self.session = open_session(path)
        shape = self.session.get_inputs()[0].shape
        self.batch, *self.sides = (side if isinstance(side, int) else None for side in shape[:3])

    def predict(self, inputs: Sequence[Pixels]) -> list[NDArray]:
        if not all(map(self._takes, inputs)):
            return self.original().predict(inputs)
        found: list[NDArray] = []
        for _, alike in groupby(map(self.spec.receive, inputs), key=np.shape):
            images = np.stack(list(alike))
            images = images.repeat(self.spec.planes // images.shape[3], axis=3)
            for batch in np.split(images, len(images) if self.batch else 1):
                found.extend(self._run(batch))
        return [
            located(self.spec, labels, size_of(image))
            for labels, image in zip(found, inputs, strict=True)
        ]

    def _takes(self, image: Pixels) -> bool:
        return bool(self.spec.input_size) or self.sides in ([None, None], [*image.shape[:2]])

    def _run(self, images: NDArray) -> NDArray:
        try:
            return self.session.run(["labels"], {"images": images})[0]
        except Exception as error:  # onnxruntime's errors share no base class.
            raise VcmError(f"{self.path}: does not run ({first_line(error)})") from error
