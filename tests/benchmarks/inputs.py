"""Generated images and random weights, which cost what real ones do."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tests.detection_support import write_shapes
from vcm_lightning.datasets.classification.imagenet import wordnet_ids
from vcm_lightning.imaging.images import Size
from vcm_lightning.models.base import Model
from vcm_lightning.models.initial import InitialModel
from vcm_lightning.networks.weights.reader import NETWORK_PREFIX, stamp
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.system.hardware import on_every_core

CLASSES = wordnet_ids()[:10]
SMALL_CLASSES, SMALL_SIZE = tuple("abcdefghij"), (64, 64)
FRAME_SIZE, CROP_SIZE = (2048, 1024), (1024, 512)


def photographs(folder: Path, split: str, count: int) -> Path:
    """JPEG files of 500×375 and about 100 kB, like ImageNet's."""

    def write(part: str, number: int, seed: int) -> None:
        picture = noise((500, 375), {60: 0.6, 8: 0.25, 1.5: 0.15}, seed)
        _save(picture, folder / part / CLASSES[number % 10] / f"{number}.jpg", quality=96)

    return _fill(folder, split, count, write)


def small_images(folder: Path, split: str, count: int, size: Size = SMALL_SIZE) -> Path:
    def write(part: str, number: int, seed: int) -> None:
        path = folder / part / SMALL_CLASSES[number % 10] / f"{number}.jpg"
        _save(noise(size, {8: 1.0}, seed), path, quality=90)

    return _fill(folder, split, count, write)


def streets(folder: Path, count: int) -> Path:
    """PNG files of about 2 MB with masks of 19 classes, like Cityscapes'."""

    def write(part: str, number: int, seed: int) -> None:
        picture = noise(FRAME_SIZE, {200: 0.8, 24: 0.17, 3: 0.03}, seed)
        _save(picture, folder / "images" / part / f"{number}.png", compress_level=4)
        cells = np.random.default_rng(seed).integers(19, size=(32, 64), dtype=np.uint8)
        mask = Image.fromarray(cells).resize(FRAME_SIZE, Image.Resampling.NEAREST)
        _save(mask, folder / "masks" / part / f"{number}.png")

    return _fill(folder, "train", count, write, held_out=1)


def shapes(folder: Path, count: int) -> Path:
    """Images of 200×200 with boxes, all for testing."""
    write_shapes(folder, count, (200, 200))
    (lists := folder / "ImageSets" / "Main").mkdir(parents=True)
    (lists / "test.txt").write_text("".join(f"{number:04}\n" for number in range(count)))
    return folder


def weights(spec: ModelSpec, path: Path) -> Model:
    """Writes a checkpoint of ours, and its plain state dict beside it as `.pt`."""
    torch.manual_seed(0)
    model = InitialModel(spec, trained=False).build().eval()
    state = {key: value.contiguous() for key, value in model.network.state_dict().items()}
    torch.save(state, path.with_suffix(".pt"))
    ours = {NETWORK_PREFIX + key: value for key, value in state.items()}
    torch.save({"state_dict": ours, "vcm": stamp(spec)}, path)
    return model


def _fill(
    folder: Path, split: str, count: int, write: Callable[[str, int, int], None], held_out: int = 10
) -> Path:
    """Training data gets a few images to validate and test on, so that it keeps all its own."""
    counts = {split: count} | ({"val": held_out, "test": held_out} if split == "train" else {})
    places = [(part, number) for part, total in counts.items() for number in range(total)]
    list(on_every_core(lambda seed: write(*places[seed], seed), range(len(places))))
    return folder


def noise(size: tuple[int, int], shares: dict[float, float], seed: int) -> Image.Image:
    """A sum of noise with grains of several sizes."""
    random, total = np.random.default_rng(seed), np.float32(0)
    for grain, share in shares.items():
        shape = round(size[1] / grain), round(size[0] / grain), 3
        grains = Image.fromarray(random.integers(256, size=shape, dtype=np.uint8))
        total = total + np.float32(share) * np.asarray(
            grains.resize(size, Image.Resampling.BILINEAR)
        )
    return Image.fromarray(total.astype(np.uint8))


def _save(picture: Image.Image, path: Path, **options: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, **options)
