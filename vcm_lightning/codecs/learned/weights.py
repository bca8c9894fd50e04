"""A trained codec as a file, and its layers in fixed point."""

import json
import zlib
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from vcm_lightning.codecs.learned.entropy import TABLES_SHAPE, EntropyModel, logistic_tables
from vcm_lightning.codecs.learned.transforms import Transforms
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.system.files import check_version

FORMAT_VERSION = 1
# Weights and activations are multiples of these, within these bounds. Every sum then fits the 53
# bits of a float64, so it is exact in whatever order a machine adds.
_WEIGHT_STEP, _MOST_WEIGHT = 2.0**-14, 2**5
_ACTIVATION_STEP, _MOST_ACTIVATION = 2.0**-8, 2**12
_BAND_VALUES = 2**16  # Windows are copied in bands that stay in the cache.
_Count = Annotated[int, msgspec.Meta(gt=0, lt=2**14)]


class Facts(msgspec.Struct):
    """`budget` is the bytes an image that it was trained for, and `size` the only one it codes."""

    planes: Literal[1, 3]
    width: _Count
    budget: int
    size: tuple[_Count, _Count] | None


def codec_file(facts: Facts, parameters: Mapping[str, NDArray]) -> bytes:
    """Each layer has a `.weight` of kernel × kernel × inputs × outputs, and a `.bias`."""
    arrays = {
        name: np.rint(values.clip(-_MOST_WEIGHT, _MOST_WEIGHT) / _WEIGHT_STEP).astype(
            "i4", order="C"
        )
        for name, values in parameters.items()
    }
    header = json.dumps({"format_version": FORMAT_VERSION} | msgspec.to_builtins(facts)).encode()
    return save(arrays | {"tables": logistic_tables(), "facts": np.frombuffer(header, np.uint8)})


class CodecWeights:
    """`identity` tells one trained codec from another."""

    def __init__(self, content: bytes, source: object) -> None:
        self.identity = zlib.crc32(content)
        try:
            arrays = load(content)
            header = json.loads(arrays.pop("facts").tobytes())
            check_version(header, FORMAT_VERSION, source)
            self.facts = msgspec.convert(header, Facts)
        except (SafetensorError, KeyError, ValueError) as error:
            raise VcmError(f"{source}: not a learned codec ({first_line(error)})") from error
        self.transforms = Transforms(self.facts.planes, self.facts.width)
        shapes: dict[str, tuple[int, ...]] = {"tables": TABLES_SHAPE}
        for name, layer in self.transforms.layers.items():
            shapes[f"{name}.weight"] = layer.kernel, layer.kernel, layer.inputs, layer.outputs
            shapes[f"{name}.bias"] = (layer.outputs,)
        if shapes != {k: v.shape for k, v in arrays.items()} or arrays["tables"].min() < 1:
            raise VcmError(f"{source}: not a learned codec (its layers do not fit)")
        self.entropy = EntropyModel(arrays.pop("tables"))
        self.parameters = {name: values * _WEIGHT_STEP for name, values in arrays.items()}

    def convolve(self, name: str, values: NDArray) -> NDArray:
        layer, weight = self.transforms.layers[name], self.parameters[f"{name}.weight"]
        windows = _windows(values, layer.kernel)[:: layer.stride, :: layer.stride]
        weight = weight.reshape(-1, layer.outputs)
        total = np.empty((*windows.shape[:2], layer.outputs))
        rows = max(1, _BAND_VALUES // windows[0].size)
        for top in range(0, len(total), rows):
            band = np.ascontiguousarray(windows[top : top + rows]).reshape(-1, len(weight))
            np.matmul(band, weight, out=total[top : top + rows].reshape(-1, layer.outputs))
        total += self.parameters[f"{name}.bias"]
        total *= 1 / _ACTIVATION_STEP
        np.rint(total, out=total)
        total *= _ACTIVATION_STEP
        return total.clip(-_MOST_ACTIVATION, _MOST_ACTIVATION, out=total)


def _windows(values: NDArray, kernel: int) -> NDArray:
    """A view of height × width × kernel × kernel × channels, with zeros beyond the edges."""
    if kernel == 1:
        return values
    (height, width, channels), edge = values.shape, kernel // 2
    padded = np.zeros((height + 2 * edge, width + 2 * edge, channels))
    padded[edge:-edge, edge:-edge] = values
    return sliding_window_view(padded, (kernel, kernel, channels))[:, :, 0]
