"""The baseline for advice: every image at four scales and eight qualities, and the cheapest pair.

plain_grid.py FOLDER NETWORK MAX_DROP
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms import Compose

SCALES, QUALITIES = (1, 0.75, 0.5, 0.35), (95, 90, 85, 75, 60, 45, 30, 15)


def round_trip(image, scale, quality):
    small = image.resize([round(side * scale) for side in image.size], Image.Resampling.LANCZOS)
    small.save(file := BytesIO(), "JPEG", quality=quality, optimize=True)
    return file.tell(), Image.open(file).resize(image.size, Image.Resampling.BICUBIC)


@torch.inference_mode()
def main(folder, name, max_drop):
    network = timm.create_model(name, pretrained=True).eval().to(memory_format=torch.channels_last)
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(network)).transforms
    crop, normalise, pool = Compose(steps[:2]), Compose(steps[2:]), ThreadPoolExecutor()

    def answers(images):
        parts = (images[start : start + 16] for start in range(0, len(images), 16))
        batches = (torch.stack(list(map(normalise, part))) for part in parts)
        return torch.cat(
            [network(x.to(memory_format=torch.channels_last)).argmax(1) for x in batches]
        )

    paths = sorted(Path(folder).iterdir())
    images = list(pool.map(lambda path: crop(Image.open(path).convert("RGB")), paths))
    pristine, kept = answers(images), []
    for setting in product(SCALES, QUALITIES):
        sizes, received = zip(
            *pool.map(round_trip, images, *([x] * len(images) for x in setting)), strict=True
        )
        agreement = (answers(received) == pristine).double().mean().item()
        if 100 * (1 - agreement) <= float(max_drop):
            kept.append({"bytes": np.mean(sizes), "agreement": agreement, "setting": setting})
    print(json.dumps(min(kept, key=lambda found: found["bytes"], default=None)))


if __name__ == "__main__":
    main(*sys.argv[1:])
