"""Loaders of coded and pristine pairs from stock parts, with no part of this project.

plain_feed.py pillow|torchvision|albumentations|crops FOLDER EPOCHS
"""

import os
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset
from torchvision import datasets, io
from torchvision.transforms import v2

from tests.benchmarks.epochs import drain, loader

QUALITY = 30
frame = v2.Compose([v2.Resize(256), v2.CenterCrop(224)])
normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), inplace=True)


def as_input(image):
    pixels = v2.functional.pil_to_tensor(image) if isinstance(image, Image.Image) else image
    return normalise(pixels.float().div_(255))


def through_jpeg(picture, quality):
    picture.save(file := BytesIO(), "JPEG", quality=quality)
    bits = 8 * file.tell()
    return as_input(Image.open(file)), bits


class JpegPairs(datasets.ImageFolder):
    def __init__(self, folder, quality=QUALITY, with_pristine=True):
        super().__init__(folder, frame)
        self.quality, self.with_pristine = quality, with_pristine

    def __getitem__(self, index):
        picture, label = super().__getitem__(index)
        coded, bits = through_jpeg(picture, self.quality)
        return coded, as_input(picture) if self.with_pristine else 0, label, bits


class TorchvisionPairs(datasets.ImageFolder):
    """It cannot tell the bits, and nor can Albumentations."""

    jpeg = v2.JPEG((QUALITY, QUALITY))

    def __getitem__(self, index):
        path, label = self.samples[index]
        image = frame(io.decode_image(path, "RGB"))
        return as_input(self.jpeg(image)), as_input(image), label, 0


class AlbumentationsPairs(datasets.ImageFolder):
    def __init__(self, folder):
        super().__init__(folder)
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Its import would ask PyPI for news.
        import albumentations as a
        import cv2

        cv2.setNumThreads(0)
        self.read = lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        self.frame = a.Compose([a.SmallestMaxSize(256), a.CenterCrop(224, 224)])
        self.jpeg = a.ImageCompression(quality_range=(QUALITY, QUALITY), p=1)
        self.finish = a.Compose([a.Normalize(), a.ToTensorV2()])

    def __getitem__(self, index):
        path, label = self.samples[index]
        image = self.frame(image=self.read(path))
        coded, pristine = (self.finish(**view)["image"] for view in (self.jpeg(**image), image))
        return coded, pristine, label, 0


class CropPairs(Dataset):
    """Random crops of 512×1024, half of them mirrored. Only the crop is coded."""

    def __init__(self, folder):
        self.files = sorted(Path(folder, "images", "train").iterdir())
        self.masks = Path(folder, "masks", "train")

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        pair = Image.open(self.files[index]), Image.open(self.masks / self.files[index].name)
        left, top = (int(torch.randint(room + 1, ())) for room in (1024, 512))
        pair = [part.crop((left, top, left + 1024, top + 512)) for part in pair]
        if torch.rand(()) < 0.5:
            pair = [part.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for part in pair]
        coded, bits = through_jpeg(pair[0], QUALITY)
        return coded, as_input(pair[0]), torch.from_numpy(np.array(pair[1])).long(), bits


if __name__ == "__main__":
    kind, folder, epochs = sys.argv[1:]
    if kind == "crops":
        pairs, size = CropPairs(folder), 4
    else:
        kinds = {"pillow": JpegPairs, "torchvision": TorchvisionPairs}
        pairs, size = kinds.get(kind, AlbumentationsPairs)(f"{folder}/train"), 32
    batches = loader(pairs, size, shuffle=True, persistent_workers=True)
    drain(batches, int(epochs), lambda batch: batch[3])
