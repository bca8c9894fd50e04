"""The baseline: each job in stock PyTorch, with no part of this project.

plain.py sweep|fit|feed FOLDER WEIGHTS NETWORK EPOCHS
"""

import os
import sys
from io import BytesIO

import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision.transforms import v2

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
frame = v2.Compose([v2.Resize(256), v2.CenterCrop(224)])
normalise = v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)


def tensor(picture):
    return normalise(v2.functional.pil_to_tensor(picture).div(255))


class JpegPairs(datasets.ImageFolder):
    def __init__(self, folder, quality, training):
        super().__init__(folder, frame)
        self.quality, self.training = quality, training

    def __getitem__(self, index):
        picture, label = super().__getitem__(index)
        file = BytesIO()
        picture.save(file, "JPEG", quality=self.quality)
        size = file.tell()
        return tensor(Image.open(file)), tensor(picture) if self.training else 0, label, size

    def batches(self):
        options = {"num_workers": len(os.sched_getaffinity(0)), "pin_memory": GPU}
        return DataLoader(self, 32, self.training, persistent_workers=self.training, **options)


def load(network, weights):
    model = timm.create_model(network)
    model.load_state_dict(torch.load(weights))
    return model.to(DEVICE)


def sweep(folder, weights, network, epochs):
    model = load(network, weights).eval()
    for quality in (30, 20, 15, 10, 7, 5):
        right = size = 0
        for coded, _, labels, sizes in JpegPairs(f"{folder}/test", quality, False).batches():
            with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16, GPU):
                right += model(coded.to(DEVICE)).argmax(1).cpu().eq(labels).sum().item()
            size += sizes.sum().item()
        print(quality, 8 * size, right)


def fit(folder, weights, network, epochs):
    student, teacher = load(network, weights), load(network, weights).eval()
    adam = torch.optim.Adam(student.parameters(), 1e-5)
    batches = JpegPairs(f"{folder}/train", 30, True).batches()
    for _ in range(int(epochs)):
        for coded, pristine, labels, _ in batches:
            with torch.autocast(DEVICE, torch.bfloat16, GPU):
                with torch.no_grad():
                    taught = teacher(pristine.to(DEVICE)).softmax(1)
                scores = student(coded.to(DEVICE)).log_softmax(1)
                loss = functional.nll_loss(scores, labels.to(DEVICE))
                loss = loss + functional.kl_div(scores, taught, reduction="batchmean")
            adam.zero_grad()
            loss.backward()
            adam.step()
    print(loss.item())


def feed(folder, weights, network, epochs):
    batches = JpegPairs(f"{folder}/train", 30, True).batches()
    print(sum(len(batch[2]) for _ in range(int(epochs)) for batch in batches))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
