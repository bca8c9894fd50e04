"""The predictor: all that testing and deploying need of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from vcm_lightning.codecs import Codec
from vcm_lightning.features import FeatureCoder, Features
from vcm_lightning.imaging.images import Pixels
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
