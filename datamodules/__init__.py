"""LightningDataModules that send every image through a real codec."""

from vcm_lightning.datamodules.augmentation import Augmentation
from vcm_lightning.datamodules.coded import CodedDataModule, data_of
from vcm_lightning.datamodules.tasks import ClassificationData, DetectionData, SegmentationData
from vcm_lightning.datamodules.video import VideoData

__all__ = [
    "Augmentation",
    "ClassificationData",
    "CodedDataModule",
    "DetectionData",
    "SegmentationData",
    "VideoData",
    "data_of",
]
