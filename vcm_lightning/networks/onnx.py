"""ONNX files in and out. They take normalised float N × planes × height × width."""

import logging
import warnings
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.predictors.spec import ModelSpec


class OnnxNetwork(nn.Module):
    """Runs a file on the CPU with onnxruntime. It can be tested, but not trained."""

    def __init__(self, path: Path, spec: ModelSpec) -> None:
        super().__init__()
        self.path = path
        runtime = _require("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        try:
            self.session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
            [source] = self.session.get_inputs()
            self.input_name = source.name
            self.fixed_batch = source.shape[0] if isinstance(source.shape[0], int) else None
            width, height = spec.input_size or (64, 64)
            outputs = self(torch.zeros(1, spec.planes, height, width))
        except Exception as error:  # onnxruntime's errors share no base class.
            raise VcmError(
                f"{path}: does not run on one float input of N×{spec.planes}×height×width at the "
                f"given input_size ({first_line(error)})"
            ) from error
        if outputs.ndim != (2 if spec.input_size else 4) or outputs.shape[1] != len(spec.classes):
            raise VcmError(
                f"{path}: gives outputs of shape {list(outputs.shape[1:])}, "
                f"not scores for the {len(spec.classes)} classes"
            )

    def forward(self, inputs: Tensor) -> Tensor:
        images = inputs.float().cpu().contiguous().numpy()
        size = self.fixed_batch or len(images)
        filled = np.resize(images, (-(-len(images) // size) * size, *images.shape[1:]))
        outputs = [
            self.session.run(None, {self.input_name: filled[start : start + size]})[0]
            for start in range(0, len(filled), size)
        ]
        return torch.from_numpy(np.concatenate(outputs)[: len(images)]).to(inputs.device)


def export_onnx(network: nn.Module, spec: ModelSpec) -> bytes:
    """One self-contained file, for any batch size, and any image size if the spec has none."""
    _require("onnxscript")
    width, height = spec.input_size or (128, 96)
    free = {0: "batch"} if spec.input_size else {0: "batch", 2: "height", 3: "width"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, spec.planes, height, width),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=(free,),
            verbose=False,
        )
    assert program is not None
    # The exporter notes each node's line of source code, with its path on this machine.
    _require("onnx_ir.passes.common").ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto.SerializeToString()


def self_contained(path: Path) -> bytes:
    """The file together with any weights that its exporter put in files beside it."""
    onnx = _require("onnx")
    try:
        return onnx.load(path).SerializeToString()
    except Exception as error:  # protobuf's and the checker's errors share no base class.
        raise VcmError(f"{path}: not a whole ONNX file under 2 GB ({first_line(error)})") from error


def _require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise VcmError(f"ONNX needs {module}: install vcm-lightning with its onnx extra") from error
