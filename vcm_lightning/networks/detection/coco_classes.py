"""COCO's class names, spelt as in its annotation files, in the places of their ids."""

from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

_LISTED = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"][1:]  # 0 is the background.
_GAP = "N/A"

COCO_CLASSES_BY_ID: tuple[str, ...] = tuple(
    f"unused {number}" if name == _GAP else name for number, name in enumerate(_LISTED, 1)
)
"""One for each id from 1 to 90, ten of which COCO never used."""
