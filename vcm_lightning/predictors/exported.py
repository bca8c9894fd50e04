"""A model as one ONNX graph from pixels to labels, which runs without torch."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.images import Pixels
from vcm_lightning.predictors.answers import located
from vcm_lightning.predictors.base import Predictor, in_batches
from vcm_lightning.predictors.runtime import open_session
from vcm_lightning.predictors.spec import ModelSpec


class ExportedModel(Predictor):
    """The graph takes uint8 N × height × width × planes. It is safe to share between threads.

    Args:
        original: Loads the model that it was made from, for sizes that the graph does not take.
    """

    def __init__(self, path: Path, spec: ModelSpec, original: Callable[[], Predictor]) -> None:
        self.path, self.spec, self.original = path, spec, cache(original)
        self.session, self._one_at_a_time = open_session(path), Lock()
        shape = self.session.get_inputs()[0].shape
        self.batch, *self.sides = (side if isinstance(side, int) else None for side in shape[:3])

    def predict(self, inputs: Sequence[Pixels]) -> list[NDArray]:
        if not all(map(self._takes, inputs)):
            with self._one_at_a_time:
                return self.original().predict(inputs)
        return in_batches(self.spec, inputs, self._labels, partial(located, self.spec))

    def _takes(self, image: Pixels) -> bool:
        return bool(self.spec.input_size) or self.sides in ([None, None], [*image.shape[:2]])

    def _labels(self, images: NDArray) -> Iterator[NDArray]:
        images = images.repeat(self.spec.planes // images.shape[3], axis=3)
        for batch in np.split(images, len(images) if self.batch else 1):
            yield from self._run(batch)

    def _run(self, images: NDArray) -> NDArray:
        try:
            return self.session.run(["labels"], {"images": images})[0]
        except Exception as error:  # onnxruntime's errors share no base class.
            raise VcmError(f"{self.path}: does not run ({first_line(error)})") from error
