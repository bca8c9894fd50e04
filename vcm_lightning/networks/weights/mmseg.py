"""MMSegmentation's DeepLabV3+ checkpoints, in the names of `deeplabv3plus_resnet50`."""

import re
from typing import Any

from torch import Tensor

from vcm_lightning.errors import VcmError
from vcm_lightning.networks.weights.checkpoint_file import renamed

# Theirs, then ours. The backbone's names are the same.
_RENAMES = (
    ("decode_head.image_pool.1.", "pyramid.pool."),
    ("decode_head.aspp_modules.", "pyramid.branches."),
    ("decode_head.bottleneck.", "pyramid.merge."),
    ("decode_head.c1_bottleneck.", "skip."),
    ("decode_head.sep_bottleneck.", "decoder."),
    ("decode_head.conv_seg.", "classifier."),
    ("auxiliary_head.convs.0.", "auxiliary.0."),
    ("auxiliary_head.conv_seg.", "auxiliary.1."),
    (".depthwise_conv.", ".depthwise."),
    (".pointwise_conv.", ".pointwise."),
)


def is_mmseg(checkpoint: dict[str, Any]) -> bool:
    """Whether MMSegmentation saved this, as a whole checkpoint or as a bare state dict."""
    return any(key.startswith("decode_head.") for key in _weights(checkpoint))


def from_mmseg(checkpoint: dict[str, Any]) -> tuple[dict[str, Tensor], tuple[str, ...] | None]:
    """Our state dict, and the class names if the checkpoint has them.

    Weights that we have no place for keep their names, for a strict load to report.
    """
    weights = _weights(checkpoint)
    if any(key.startswith("backbone.stem.") for key in weights):
        raise VcmError(
            "this MMSegmentation checkpoint has a ResNetV1c backbone; "
            "deeplabv3plus_resnet50 takes the R-50b-D8 one, with r50b-d8 in its name"
        )
    renames = [(re.escape(theirs), ours) for theirs, ours in _RENAMES]
    state = {renamed(key, renames): value for key, value in weights.items()}
    return state, _class_names(checkpoint)


def _weights(checkpoint: dict[str, Any]) -> dict[str, Tensor]:
    state = _section(checkpoint, "state_dict") or checkpoint
    return {
        str(key).removeprefix("module."): value
        for key, value in state.items()
        if isinstance(value, Tensor)
    }


def _class_names(checkpoint: dict[str, Any]) -> tuple[str, ...] | None:
    meta = _section(checkpoint, "meta")
    names = _section(meta, "dataset_meta").get("classes") or meta.get("CLASSES")  # 1.x, then 0.x
    if names and isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(names)
    return None


def _section(content: dict[str, Any], key: str) -> dict[str, Any]:
    section = content.get(key)
    return section if isinstance(section, dict) else {}
