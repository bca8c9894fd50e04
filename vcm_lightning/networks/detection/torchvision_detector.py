"""The weights of torchvision's fasterrcnn_resnet50_fpn, in the names of `faster_rcnn_resnet50`."""

from pathlib import Path

from torch import Tensor
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from vcm_lightning.networks.detection.faster_rcnn import FasterRcnn, faster_rcnn_resnet50
from vcm_lightning.networks.hub import download_checkpoint
from vcm_lightning.networks.weights.checkpoint_file import renamed
from vcm_lightning.system.files import file_digest

PUBLISHED = FasterRCNN_ResNet50_FPN_Weights.COCO_V1
PUBLISHED_HASH = Path(PUBLISHED.url).stem.rpartition("-")[2]
"""How the file's SHA-256 starts."""
_LISTED = PUBLISHED.meta["categories"][1:]  # 0 is the background.
_GAP = "N/A"

COCO_CLASSES_BY_ID: tuple[str, ...] = tuple(
    f"unused {number}" if name == _GAP else name for number, name in enumerate(_LISTED, 1)
)
"""COCO's names, one for each id from 1 to 90, ten of which COCO never used."""


NORM_EPS = 1e-5

# The last two are names from before torchvision 0.13, as in the published file.
_RENAMES = (
    (r"^backbone\.body\.", "backbone."),
    (r"^backbone\.fpn\.", "fpn."),
    (r"^(fpn\.\w+\.\d)\.(weight|bias)$", r"\1.0.\2"),
    (r"^(rpn\.head\.conv)\.(weight|bias)$", r"\1.0.0.\2"),
)


def is_torchvision_detector(state: dict[str, Tensor]) -> bool:
    return any(key.startswith("backbone.body.") for key in state) and any(
        key.startswith("roi_heads.") for key in state
    )


def is_published(path: Path) -> bool:
    return file_digest(path).startswith(PUBLISHED_HASH)


def from_torchvision(theirs: dict[str, Tensor], published: bool) -> dict[str, Tensor]:
    """Our state dict. torchvision runs the `published` weights, and no others, with an eps of 0."""
    state = {
        renamed(key, _RENAMES): tensor
        for key, tensor in theirs.items()
        if not key.endswith("num_batches_tracked")
    }
    for key, variance in state.items():
        if published and key.endswith(".running_var"):
            # Taking eps from the variance instead would round the smallest variances away.
            scale = key.replace("running_var", "weight")
            state[scale] = state[scale] * ((variance + NORM_EPS) / variance).sqrt()
    return state


def coco_detector(classes: int, keep_head: bool) -> FasterRcnn:
    """Downloads the published weights. Without `keep_head`, the box predictor is new."""
    theirs = download_checkpoint(PUBLISHED.url)
    network = faster_rcnn_resnet50(classes, pretrained=False)
    state = from_torchvision(theirs, published=True)
    if not keep_head:
        state |= network.roi_heads.box_predictor.state_dict(prefix="roi_heads.box_predictor.")
    network.load_state_dict(state)
    return network
