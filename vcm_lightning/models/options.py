"""Where a model comes from: a name, a file or the user's own code, and the data it meets."""

import math
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from torch import nn

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.classification.imagenet import are_wordnet_ids, wordnet_ids
from vcm_lightning.datasets.detection.box_classes import COCO_CLASSES
from vcm_lightning.datasets.unlabelled import ModelFacts
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.resize_crop import IMAGENET_CROP
from vcm_lightning.models.adapters import onnx, predictor, torchvision, transformers
from vcm_lightning.models.detector import Detector
from vcm_lightning.models.initial import MODELS, InitialModel, with_bridge
from vcm_lightning.networks import zoo
from vcm_lightning.networks.weights.reader import Weights, read_weights
from vcm_lightning.predictors.spec import (
    CUSTOM_NETWORK,
    ONNX_NETWORK,
    SPLIT_FIELDS,
    TORCHVISION,
    ModelSpec,
    TaskName,
    is_imagenet,
    is_transformers,
)
from vcm_lightning.system.files import is_file

Classes = list[str | int] | Literal["imagenet", "coco"]


def full_name(network: str) -> str:
    """A folder's name stays right from any other folder. timm's models are loaded by timm."""
    if is_file(Path(network, "config.json")):
        return Path(network).absolute().as_posix()
    return network.removeprefix("timm/")


@dataclass(frozen=True)
class ModelOptions:
    """What the user said about the model. None leaves a choice to the weights or the data."""

    task: TaskName
    network: str | nn.Module | None = None
    weights: Path | None = None
    pretrained: bool = True
    classes: Classes | None = None
    input_size: int | tuple[int, int] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    predictor: str | None = None
    split: bool = False
    bridge: str | None = None
    channels: int | None = None

    @property
    def module(self) -> nn.Module | None:
        return self.network if isinstance(self.network, nn.Module) else None

    @cached_property
    def _name(self) -> str | None:
        return full_name(self.network) if isinstance(self.network, str) else None

    @cached_property
    def _weights(self) -> Weights | None:
        if self.weights is None:
            return None
        name = self._name or ""
        weights = read_weights(
            self.weights, not (name.startswith(TORCHVISION) or is_transformers(name))
        )
        is_onnx = weights.stated.get("network") == ONNX_NETWORK
        return replace(weights, stated=onnx.describe(self.weights)) if is_onnx else weights

    @property
    def learned_codec(self) -> bytes | None:
        return self._weights.learned_codec if self._weights else None

    @cached_property
    def stated(self) -> dict[str, Any]:
        """The fields of its spec that the model brings along."""
        name, weights = self._name or "", self._weights
        if self.predictor:
            if self.network or weights:
                raise VcmError("predictor: it is the whole model, so give no network or weights")
            return predictor.describe(predictor.load(self.predictor))
        if weights and weights.stated:
            return weights.stated
        if name.startswith(TORCHVISION):
            return torchvision.describe(name)
        return transformers.describe(name) if is_transformers(name) else {}

    @cached_property
    def facts(self) -> ModelFacts:
        """What the data has to know of the model."""
        given, weights = self._given(), self._weights
        is_backbone = self.pretrained and not (self.stated or weights or self.module is not None)
        name = self._name or MODELS[self.task].default_network
        known = zoo.published_model(name) if is_backbone else self.stated
        classes, crop = given.get("classes", known.get("classes", ())), known.get("resize_crop")
        if is_backbone and classes != known["classes"]:  # They only order a new head's outputs.
            return ModelFacts()
        side = crop and crop.centre_crop
        if side and given.get("input_size") not in (None, (side, side)):
            crop = None
        if crop is None and are_wordnet_ids(classes):
            crop = IMAGENET_CROP
        rule = weights.split_rule if weights else None
        return ModelFacts(classes, crop, is_backbone and not self.classes, rule)

    def resolve(self, data: Catalogue) -> InitialModel:
        module = self.module
        if self._weights or self.stated:
            own = predictor.load(self.predictor) if self.predictor else None
            initial = InitialModel(self._stated_spec(data), True, False, self._weights, module, own)
        else:
            initial = self._untuned(data, module)
        if self.task == Detector.task and initial.spec.network == CUSTOM_NETWORK:
            raise VcmError("network: a detector of your own has to be a --predictor")
        if None in (outputs := initial.spec.outputs_for(data.listing.classes)):
            unknown = data.listing.classes[outputs.index(None)]
            hint = "; --reader.classes selects the data's" if self.task == Detector.task else ""
            raise VcmError(
                f"{self._source}: does not have the data's class {unknown!r} "
                f"(it has {', '.join(initial.spec.classes[:8])}){hint}"
            )
        crop = replace(data.resize_crop, send_size=None) if data.resize_crop.short_side else None
        return replace(initial, spec=replace(self._with_bridge(initial.spec), resize_crop=crop))

    @property
    def _source(self) -> object:
        return self.weights or self.predictor or (self.network if self.stated else "classes")

    def _with_bridge(self, spec: ModelSpec) -> ModelSpec:
        if spec.bridge is None and self.split:
            if spec.is_outside:
                raise VcmError(f"{self._source}: only our own Faster R-CNNs can be split")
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
            "network": self._name if self.module is None else CUSTOM_NETWORK,
            "classes": self._classes(),
            "input_size": (side, side) if isinstance(side, int) else side and tuple(side),
            "mean": self.mean and tuple(self.mean),
            "std": self.std and tuple(self.std),
        }
        return {name: value for name, value in given.items() if value is not None}

    def _classes(self) -> tuple[str, ...] | None:
        if not isinstance(self.classes, str):
            return tuple(map(str, self.classes)) if self.classes else None
        named = wordnet_ids() if self.classes == "imagenet" else COCO_CLASSES
        own = self.stated.get("classes") or zoo.published_classes(self._name or "", named)
        # The model may have them in other words, or with COCO's unused ids between them.
        return own if set(named) <= set(own) or (is_imagenet(own) and is_imagenet(named)) else named

    def _stated_spec(self, data: Catalogue) -> ModelSpec:
        given, source, stated = self._given(), self._source, self.stated
        # Fine-tuning can change what a library states. A file's own statements stand.
        is_firm = self.predictor or (self._weights and self._weights.stated)
        for name in given.keys() & stated.keys() & (given.keys() if is_firm else {"task"}):
            if given[name] != stated[name]:
                raise VcmError(f"{source}: was made with {name} {stated[name]}, not {given[name]}")
        is_plain_onnx = stated.get("network") == ONNX_NETWORK and "task" not in stated
        if is_plain_onnx and self.task == Detector.task:
            raise VcmError(f"{source}: lacks Ultralytics' metadata; wrap it as a --predictor")
        known: dict[str, Any] = stated | given
        if known.get("white") is None:
            known |= {"white": data.rule.white, "black": data.rule.black}
        if not MODELS[self.task].resizes:
            known.setdefault("input_size", None)
        needed = (field.name for field in fields(ModelSpec) if field.default is MISSING)
        if missing := [name for name in needed if name not in known]:
            raise VcmError(
                f"{source}: does not state its {', '.join(missing)}; a guess could give "
                "wrong figures, so set each as an option"
            )
        if known["network"] == CUSTOM_NETWORK and "network" not in given:
            raise VcmError(f"{source}: is for a network of your own; name it as `network`")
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
