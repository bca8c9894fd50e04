"""The datamodule of each task: the common one, with that task's defaults."""

from vcm_lightning.datamodules.augmentation import Augmentation
from vcm_lightning.datamodules.coded import CodedDataModule
from vcm_lightning.datasets.classification import ClassificationFolders
from vcm_lightning.datasets.detection import DetectionFolders
from vcm_lightning.datasets.segmentation import SegmentationFolders


class ClassificationData(CodedDataModule):
    """Class folders, class names in file names, or ImageNet. No augmentation, as in the paper."""

    task = "classification"
    default_reader = ClassificationFolders
    default_augmentation = Augmentation()
    default_batch_size = 32


class SegmentationData(CodedDataModule):
    """Cityscapes, CamVid, or folders of images and masks. Trains on scaled, flipped crops."""

    task = "segmentation"
    default_reader = SegmentationFolders
    default_augmentation = Augmentation(flip=True, zoom=(0.75, 1.5), crop=(256, 256))
    default_batch_size = 8


class DetectionData(CodedDataModule):
    """COCO JSON, VOC XML or Open Images CSV. Trains on whole images, half of them mirrored."""

    task = "detection"
    default_reader = DetectionFolders
    default_augmentation = Augmentation(flip=True)
    default_batch_size = 8
