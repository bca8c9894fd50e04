"""Where a model comes from: a name, a file or the user's own module, and the data it meets."""

import copy
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.splits import SplitRule
from vcm_lightning.errors import VcmError
from vcm_lightning.models.base import Classifier, Model, Segmenter
from vcm_lightning.models.detector import Detector
from vcm_lightning.models.split import BRIDGE_PREFIX, SplitDetector, add_bridge
from vcm_lightning.networks import zoo
from vcm_lightning.networks.onnx import OnnxNetwork
from vcm_lightning.networks.weights.reader import Weights, read_weights
from vcm_lightning.predictors.spec import CUSTOM_NETWORK, SPLIT_FIELDS, ModelSpec, TaskName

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

    def build(self) -> Model:
        if self.module is not None:
            network = copy.deepcopy(self.module)
        elif self.weights is not None and not self.spec.rebuildable:
            network = OnnxNetwork(self.weights.path, self.spec)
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


@dataclass(frozen=True)
class ModelOptions:
    """What the user said about the model. None leaves a choice to the weights or the data."""

    task: TaskName
    network: str | nn.Module | None = None
    weights: Path | None = None
    pretrained: bool = True
    classes: list[str | int] | None = None
    input_size: int | tuple[int, int] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    split: bool = False
    bridge: str | None = None
    channels: int | None = None

    @property
    def module(self) -> nn.Module | None:
        return self.network if isinstance(self.network, nn.Module) else None

    @cached_property
    def _weights(self) -> Weights | None:
        return None if self.weights is None else read_weights(self.weights)

    @property
    def split_rule(self) -> SplitRule | None:
        return self._weights.split_rule if self._weights else None

    def resolve(self, data: Catalogue) -> InitialModel:
        module = self.module
        if weights := self._weights:
            initial = InitialModel(
                self._spec_of(weights, data), True, weights=weights, module=module
            )
        else:
            initial = self._untuned(data, module)
        if self.task == Detector.task and not initial.spec.rebuildable:
            raise VcmError("network: detection takes only the built-in Faster R-CNNs")
        if None in (outputs := initial.spec.outputs_for(data.listing.classes)):
            unknown = data.listing.classes[outputs.index(None)]
            raise VcmError(
                f"{self.weights or 'classes'}: does not have the data's class {unknown!r} "
                f"(it has {', '.join(initial.spec.classes[:8])})"
            )
        return replace(initial, spec=self._with_bridge(initial.spec))

    def _with_bridge(self, spec: ModelSpec) -> ModelSpec:
        if spec.bridge is None and self.split:
            if self.bridge is None:
                raise VcmError("bridge: name one, or a checkpoint that has one")
            return with_bridge(spec, self.bridge, self.channels)
        if spec.bridge is not None and not self.split:
            raise VcmError(f"{self.weights}: is a split detector; use --model FeatureCoding")
        for name in SPLIT_FIELDS:
            given, stated = getattr(self, name), getattr(spec, name)
            if given not in (None, stated):
                raise VcmError(f"{self.weights}: was made with {name} {stated}, not {given}")
        return spec

    def _given(self) -> dict[str, Any]:
        side = self.input_size
        given = {
            "task": self.task,
            "network": self.network if self.module is None else CUSTOM_NETWORK,
            "classes": self.classes and tuple(map(str, self.classes)),
            "input_size": (side, side) if isinstance(side, int) else side and tuple(side),
            "mean": self.mean and tuple(self.mean),
            "std": self.std and tuple(self.std),
        }
        return {name: value for name, value in given.items() if value is not None}

    def _spec_of(self, weights: Weights, data: Catalogue) -> ModelSpec:
        given = self._given()
        for name in given.keys() & weights.stated.keys():
            if given[name] != weights.stated[name]:
                stated = weights.stated[name]
                raise VcmError(f"{weights.path}: was made with {name} {stated}, not {given[name]}")
        known: dict[str, Any] = dict.fromkeys(SPLIT_FIELDS) | weights.stated | given
        if known.get("white") is None:
            known |= {"white": data.rule.white, "black": data.rule.black}
        if not MODELS[self.task].resizes:
            known.setdefault("input_size", None)
        if missing := [field.name for field in fields(ModelSpec) if field.name not in known]:
            raise VcmError(
                f"{weights.path}: does not state its {', '.join(missing)}; a guess could give "
                "wrong figures, so set each as an option"
            )
        if known["network"] == CUSTOM_NETWORK and "network" not in given:
            raise VcmError(f"{weights.path}: is for a network of your own; name it as `network`")
        return ModelSpec(**known)

    def _untuned(self, data: Catalogue, module: nn.Module | None) -> InitialModel:
        given = self._given()
        name = given.setdefault("network", MODELS[self.task].default_network)
        typical = data.resize_crop.size(sorted(data.sizes, key=math.prod)[len(data.sizes) // 2])
        if module is not None:
            usual = self._preprocessing_of(module, typical)
        else:
            zoo.check_name(self.task, name)
            usual = zoo.usual_preprocessing(name, typical, data.rule.grey)
        wanted = given.get("classes", data.listing.classes)
        published = zoo.published_classes(name, wanted) if self.pretrained else ()
        classes = published or data.listing.classes
        levels = {"white": data.rule.white, "black": data.rule.black}
        spec = ModelSpec(**{**vars(usual), "classes": classes, **levels, **given})
        # A module of the user's own is taken to be trained if they say what its outputs mean.
        trained = (bool(published) and spec.classes == published) or (
            module is not None and self.classes is not None
        )
        return InitialModel(spec, trained, self.pretrained, module=module)

    def _preprocessing_of(self, module: nn.Module, typical: tuple[int, int]) -> zoo.Preprocessing:
        """What a module from timm states, or any for a module that is still to be trained."""
        resizes = MODELS[self.task].resizes
        if stated := zoo.stated_preprocessing(module):
            return stated if resizes else replace(stated, input_size=None)
        needed = ["input_size"] * resizes + ["mean", "std"]
        if self.classes is not None and (missing := [n for n in needed if not getattr(self, n)]):
            raise VcmError(
                f"network: is trained, but does not state its {', '.join(missing)}; a guess could "
                "give wrong figures, so set each as an option"
            )
        return zoo.Preprocessing(typical if resizes else None)
