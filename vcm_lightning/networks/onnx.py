"""ONNX files in and out."""

import logging
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.predictors.runtime import open_session, require
from vcm_lightning.predictors.spec import ModelSpec

OUR_DOMAIN = "vcm"
_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}


class OnnxNetwork(nn.Module):
    """Runs a file on the CPU with onnxruntime. It can be tested, but not trained.

    It takes float N × planes × height × width, whatever layout and type the file declares, and
    gives the file's first output.

    Attributes:
        size: The (width, height) that the file demands, if it does.
        metadata: What its exporter noted.
    """

    traced: Tensor

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.session = open_session(path, threads=0)
        inputs = self.session.get_inputs()
        self.declared = ", ".join(f"{one.type} of shape {one.shape}" for one in inputs)
        kinds = [_TYPES.get(one.type.removeprefix("tensor(")[:-1]) for one in inputs]
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or kinds[0] is None:
            raise VcmError(
                f"{path}: takes {self.declared}, not one batch of images; wrap it as a --predictor"
            )
        self.input_name, self.dtype = inputs[0].name, kinds[0]
        self.batch, *axes = (side if isinstance(side, int) else None for side in inputs[0].shape)
        self.planes_last = axes[0] not in (1, 3) and axes[2] in (1, 3)
        self.planes, height, width = [axes[2], *axes[:2]] if self.planes_last else axes
        self.size = (width, height) if width and height else None
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map

    @cached_property
    def single_threaded(self) -> Any:
        """A session for callers that bring a thread for each core, which wastes less."""
        return open_session(self.path, threads=1)

    def forward(self, inputs: Tensor, session: Any = None) -> Tensor:
        values = inputs.detach().float().cpu()
        values = values.round() if self.dtype == np.uint8 else values
        values = values.permute(0, 2, 3, 1) if self.planes_last else values
        if torch.jit.is_tracing():
            return _Opaque.apply(values.to(getattr(torch, self.dtype.__name__)), self)
        return self.run(values, session).to(inputs.device)

    def run(self, values: Tensor, session: Any = None) -> Tensor:
        """On values in the file's own layout."""
        images, size = np.ascontiguousarray(values.numpy(), self.dtype), self.batch or len(values)
        filled = np.resize(images, (-(-len(images) // size) * size, *images.shape[1:]))
        try:
            outputs = [
                (session or self.session).run(
                    None, {self.input_name: filled[start : start + size]}
                )[0]
                for start in range(0, len(filled), size)
            ]
        except Exception as error:
            raise VcmError(
                f"{self.path}: takes {self.declared}, and does not run on {list(images.shape)} "
                f"({first_line(error)})"
            ) from error
        return torch.from_numpy(np.concatenate(outputs)[: len(images)])


class _Opaque(torch.autograd.Function):
    """An exported graph has one node for the file, which `export_receiver` replaces."""

    @staticmethod
    def forward(context: Any, values: Tensor, network: OnnxNetwork) -> Tensor:
        network.traced = network.run(values)
        return network.traced

    @staticmethod
    def symbolic(graph: Any, values: Any, network: OnnxNetwork) -> Any:
        kind = values.type().with_dtype(network.traced.dtype)
        return graph.op(f"{OUR_DOMAIN}::File", values).setType(
            kind.with_sizes([None] * network.traced.ndim)
        )


def export_onnx(network: nn.Module, spec: ModelSpec) -> bytes:
    """One self-contained file, for any batch size, and any image size if the spec has none."""
    require("onnxscript")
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
    require("onnx_ir.passes.common").ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto.SerializeToString()


def self_contained(path: Path) -> bytes:
    """The file together with any weights that its exporter put in files beside it."""
    onnx = require("onnx")
    try:
        return onnx.load(path).SerializeToString()
    except Exception as error:  # protobuf's and the checker's errors share no base class.
        raise VcmError(f"{path}: not a whole ONNX file under 2 GB ({first_line(error)})") from error
