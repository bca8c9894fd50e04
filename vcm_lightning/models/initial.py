"""Builds a model as it is before any training of ours."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from vcm_lightning.models.adapters import onnx, predictor, torchvision, transformers
from vcm_lightning.models.base import Classifier, Model, Segmenter
from vcm_lightning.models.detector import Detector
from vcm_lightning.models.split import BRIDGE_PREFIX, SplitDetector, add_bridge
from vcm_lightning.networks import zoo
from vcm_lightning.networks.weights.reader import Weights
from vcm_lightning.predictors.spec import (
    CUSTOM_NETWORK,
    ONNX_NETWORK,
    PREDICTOR_NETWORK,
    TORCHVISION,
    ModelSpec,
)

USUAL_CHANNELS = 64
MODELS: dict[str, type[Model]] = {model.task: model for model in (Classifier, Segmenter, Detector)}


def with_bridge(spec: ModelSpec, bridge: str | None, channels: int | None) -> ModelSpec:
    if bridge is None:
        return spec
    return replace(spec, bridge=bridge, channels=USUAL_CHANNELS if channels is None else channels)


@dataclass(frozen=True)
class InitialModel:
    """Everything needed to build a model as it is before training.

    Attributes:
        trained: Whether it already knows the spec's classes.
    """

    spec: ModelSpec
    trained: bool
    pretrained: bool = False
    weights: Weights | None = None
    module: nn.Module | None = None
    predictor: Any = None

    def build(self) -> Model:
        if self.spec.is_outside:
            return self._adapted()
        if self.module is not None:
            network = copy.deepcopy(self.module)
        else:
            network = zoo.create_network(self.spec, self.pretrained, keep_head=self.trained)
        if self.has_bridge:
            add_bridge(network, self.spec)
        if self.weights is not None:
            self.weights.load_into(network, self.spec.network)
        if self.spec.bridge is None:
            return MODELS[self.spec.task](network, self.spec)
        if not self.has_bridge:
            add_bridge(network, self.spec)
        return SplitDetector(network, self.spec)

    def _adapted(self) -> Model:
        spec, weights = self.spec, self.weights
        if spec.network == PREDICTOR_NETWORK:
            return predictor.build(spec, self.predictor)
        if spec.network == ONNX_NETWORK and weights:
            return onnx.build(spec, weights.path)
        is_torchvision = spec.network.startswith(TORCHVISION)
        model = torchvision.build(spec, weights) if is_torchvision else transformers.build(spec)
        if weights:
            weights.load_into(model.network, spec.network)
        return model

    @property
    def from_scratch(self) -> bool:
        unpublished = self.spec.network in (zoo.CNN3, CUSTOM_NETWORK) or not self.pretrained
        return unpublished and not self.trained

    @property
    def has_bridge(self) -> bool:
        """Whether the weights hold a trained one."""
        state = self.weights.state if self.weights and self.spec.bridge else ()
        return any(key.startswith(BRIDGE_PREFIX) for key in state)

    def specialists(self) -> dict[int | str, InitialModel]:
        """By the quality, or the id of the operating point, that each was kept for."""
        own = self.weights.by_quality() if self.weights else {}
        return {quality: replace(self, weights=weights) for quality, weights in own.items()}
