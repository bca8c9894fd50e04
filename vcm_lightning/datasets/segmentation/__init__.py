"""Images with masks."""

from vcm_lightning.datasets.segmentation.reader import SegmentationFolders

__all__ = ["SegmentationFolders"]
