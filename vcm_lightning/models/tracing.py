"""Exports a whole model, with its preprocessing and its postprocessing, as one ONNX graph."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vcm_lightning.compat.torch import onnx_tracing
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.images import Size, resize
from vcm_lightning.models.base import Labeller, Model
from vcm_lightning.networks.onnx import OUR_DOMAIN, OnnxNetwork
from vcm_lightning.predictors.runtime import open_session, require

_TOLERANCE = 1e-3  # Of the largest output.
_COMPARED_BOXES = 5


class _ToLabels(nn.Module):
    """It also gives any logits, which show a fault of the export that labels would hide."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        outputs = self.model(images)
        if not isinstance(self.model, Labeller):
            return (outputs,)
        return self.model.labels_of(outputs, images), outputs


def export_receiver(model: Model, size: Size) -> bytes:
    """For `ExportedModel`. A detector's graph takes one image, and only of this (width, height).

    Raises `VcmError` unless the graph gives the model's own outputs on other images.
    """
    require("onnx")
    spec, network, is_labeller = model.spec, model.network, isinstance(model, Labeller)
    is_file = isinstance(network, OnnxNetwork)
    size, batches = spec.input_size or size, is_labeller and not (is_file and network.batch)
    resizes = is_labeller and not spec.input_size
    free = ({0: "batch"} if batches else {}) | ({1: "height", 2: "width"} if resizes else {})
    whole, file = _ToLabels(model).eval(), BytesIO()
    try:
        # The newer exporter takes ten times as long, and refuses torchvision's suppression.
        with onnx_tracing():
            torch.onnx.export(
                whole,
                (_probe(size, spec.planes, 1),),
                file,
                input_names=["images"],
                output_names=["labels", "logits"][: 1 + is_labeller],
                dynamic_axes={"images": free},
                opset_version=18,
                dynamo=False,
            )
        content = file.getvalue()
        content = (
            _with_file_inlined(content, network.path)
            if isinstance(network, OnnxNetwork)
            else content
        )
        other = (size[0] + 9, size[1] + 5) if resizes else size
        _compare(open_session(content), whole, _probe(other, spec.planes, 2 + batches)[1:])
    except Exception as error:  # Tracing runs the network's own code, which may raise anything.
        raise VcmError(f"the model cannot be exported ({first_line(error)})") from error
    return content


def _probe(size: Size, planes: int, count: int) -> Tensor:
    blots = np.random.default_rng(0).integers(256, size=(count, 12, 12, 3), dtype=np.uint8)
    return torch.tensor(np.stack([resize(one, size)[..., :planes] for one in blots]))


@torch.no_grad()
def _compare(session: Any, whole: _ToLabels, images: Tensor) -> None:
    ours, theirs = whole(images)[-1].numpy(), session.run(None, {"images": images.numpy()})[-1]
    most = _TOLERANCE * np.abs(ours).max(initial=0)
    if ours.shape != theirs.shape:
        apart = np.inf
    elif isinstance(whole.model, Labeller):
        apart = np.abs(ours - theirs).max()
    else:  # Boxes of nearly one score may swap places.
        distances = np.abs(ours[0, :_COMPARED_BOXES, None] - theirs[0]).max(2)
        apart, most = distances.min(1, initial=np.inf).max(initial=0), _TOLERANCE
    if not apart <= most:
        raise VcmError("the graph gives other answers")


def _with_file_inlined(exported: bytes, path: Path) -> bytes:
    """Both get the later of their two sets of operators."""
    onnx, convert = require("onnx"), require("onnx.version_converter").convert_version
    ours, theirs = onnx.load_from_string(exported), onnx.load(path)
    versions = [
        next(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))
        for model in (ours, theirs)
    ]
    ours, theirs = (convert(model, max(versions)) for model in (ours, theirs))
    inner = require("onnx.compose").add_prefix(theirs, "file/").graph
    nodes = list(ours.graph.node)
    [place] = (place for place, node in enumerate(nodes) if node.domain == OUR_DOMAIN)
    weights = {tensor.name for tensor in inner.initializer}
    [entrance] = (value.name for value in inner.input if value.name not in weights)
    nodes[place : place + 1] = [
        onnx.helper.make_node("Identity", nodes[place].input, [entrance]),
        *inner.node,
        onnx.helper.make_node("Identity", [inner.output[0].name], nodes[place].output),
    ]
    ends = ours.graph.input, ours.graph.output
    graph = onnx.helper.make_graph(
        nodes, "receiver", *ends, [*ours.graph.initializer, *inner.initializer]
    )
    return onnx.helper.make_model(
        graph,
        opset_imports=theirs.opset_import,
        functions=theirs.functions,
        ir_version=max(ours.ir_version, theirs.ir_version),
    ).SerializeToString()
