"""Images with boxes."""

from vcm_lightning.datasets.detection.reader import DetectionFolders

__all__ = ["DetectionFolders"]
