"""Generated images of surface defects, faint enough that compression wipes them out.

python -m vcm_lightning.datasets.synthetic FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from vcm_lightning.imaging.images import Pixels, image_file
from vcm_lightning.system.files import write_bytes

DEFECTS = ("crazing", "pitting", "scratch", "stain")


def defect_image(defect: str, side: int, strength: float, random: np.random.Generator) -> Pixels:
    def noise(blur: float) -> np.ndarray:
        field = gaussian_filter(random.normal(size=(side, side)), blur)
        return field / field.std()

    y, x = np.mgrid[:side, :side] - random.uniform(0.3, 0.7, (2, 1, 1)) * side
    if defect == "crazing":
        mark = -np.exp(-((noise(5) / 0.18) ** 2))
    elif defect == "pitting":
        mark = -np.clip(2 * noise(1.5) - 3.4, 0, 1.3)
    elif defect == "scratch":
        angle = random.uniform(0, np.pi)
        across = x * np.cos(angle) + y * np.sin(angle)
        mark = sum(np.exp(-(((across + shift) / 1.4) ** 2)) for shift in random.uniform(-20, 20, 3))
    else:
        mark = -np.clip(3 * noise(5) - 2.5, 0, 0.8)
    surface = random.uniform(90, 170) + 6 * noise(14) + 4 * noise(0.7)
    return np.clip(surface + strength * random.uniform(10, 42) * mark, 0, 255).astype(np.uint8)


def write_defects(folder: Path, per_class: int = 300, side: int = 96, strength: float = 1) -> None:
    random = np.random.default_rng(0)
    for defect in DEFECTS:
        for number in range(per_class):
            image = defect_image(defect, side, strength, random)
            write_bytes(
                folder / defect / f"{defect}_{number}.png", image_file(image), durable=False
            )


if __name__ == "__main__":
    write_defects(Path(sys.argv[1]))
