"""The predictor: all that testing and deploying need of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs import Codec
from vcm_lightning.features import FeatureCoder, Features
from vcm_lightning.imaging.images import Pixels, Size, size_of
from vcm_lightning.predictors.spec import ModelSpec


class Predictor(ABC):
    """It does its own preprocessing, such as resizing and normalising."""

    spec: ModelSpec

    @abstractmethod
    def predict(self, inputs: Sequence[Any]) -> list[NDArray]:
        """The labels of each decoded image, or of each image's `Features` if it is split.

        They are a class index, a mask of them, or rows of (left, top, right, bottom, score, class
        index) in that image's pixels.
        """


class SplitPredictor(Predictor):
    """Its first layers run at the sender."""

    @abstractmethod
    def features(self, image: Pixels) -> Features: ...

    @abstractmethod
    def coder(self, codec: Codec) -> FeatureCoder:
        """Its streams are refused by any model but one with the present weights."""


def in_batches(
    spec: ModelSpec,
    inputs: Sequence[Pixels],
    labels: Callable[[NDArray], Iterable[NDArray]],
    located: Callable[[NDArray, Size], NDArray],
) -> list[NDArray]:
    """Neighbours that the model receives at one size share a call of `labels`."""
    batches = (np.stack([*alike]) for _, alike in groupby(map(spec.receive, inputs), np.shape))
    found = chain.from_iterable(map(labels, batches))
    return list(map(located, found, map(size_of, inputs), strict=True))
