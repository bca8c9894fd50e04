"""A bundle's model, from the bundle's own files alone, whatever its manifest names."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vcm_lightning.deploy.bundle import ONNX, RECEIVER, SAFETENSORS, TRANSFORMERS
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.predictors.base import Predictor
from vcm_lightning.predictors.exported import ExportedModel
from vcm_lightning.predictors.spec import (
    ONNX_NETWORK,
    PREDICTOR_NETWORK,
    ModelSpec,
    is_transformers,
)
from vcm_lightning.system.files import is_file


def load_receiver(folder: Path, spec: ModelSpec, predictor: Any, device: str) -> Predictor:
    """Without torch where it can be."""
    if predictor is not None and spec.network != PREDICTOR_NETWORK:
        raise VcmError(f"predictor: {folder} holds its own model")
    original = partial(load_model, folder, spec, predictor, device=device)
    if device == "cpu" and is_file(folder / RECEIVER) and find_spec("onnxruntime"):
        return ExportedModel(folder / RECEIVER, spec, original)
    return original()


def load_model(
    folder: Path,
    spec: ModelSpec,
    predictor: Any = None,
    file: str | None = None,
    device: str = "cpu",
) -> Predictor:
    """In torch. `file` has other weights."""
    if not find_spec("torch"):
        raise VcmError(f"{folder}: this needs torch; install vcm-lightning with its dependencies")
    from vcm_lightning.compat.torch import make_float32_exact
    from vcm_lightning.models.adapters.predictor import load
    from vcm_lightning.models.initial import InitialModel
    from vcm_lightning.networks.weights.reader import read_weights

    if is_transformers(spec.network):
        if not is_file(folder / TRANSFORMERS / "config.json"):
            raise VcmError(f"{folder / TRANSFORMERS}: lacks config.json")
        spec = replace(spec, network=(folder / TRANSFORMERS).absolute().as_posix())
    elif spec.rebuildable:
        file = file or SAFETENSORS
    elif spec.network != PREDICTOR_NETWORK:
        spec, file = replace(spec, network=ONNX_NETWORK), ONNX
    weights = read_weights(folder / file, convert=False) if file else None
    predictor = load(predictor) if isinstance(predictor, str) else predictor
    model = InitialModel(spec, trained=True, weights=weights, predictor=predictor).build()
    try:
        model.to(device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise VcmError(f"device: {device} cannot be used ({first_line(error)})") from error
    if device != "cpu":
        make_float32_exact()
    return model.eval().requires_grad_(False).fix_weights()
