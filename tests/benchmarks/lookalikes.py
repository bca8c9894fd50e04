"""Searches COUNT random thumbnails, of which every tenth is a copy, for look-alikes."""

import sys

import numpy as np

from vcm_lightning.datasets.lookalikes import SIDE, find_lookalikes

if __name__ == "__main__":
    count = int(sys.argv[1]) // 10 * 10
    pictures = np.random.default_rng(0).integers(256, size=(count, SIDE**2), dtype=np.uint8)
    pictures[1::10] = pictures[::10]
    groups = find_lookalikes([picture.tobytes() for picture in pictures], [0] * count)
    sys.exit(int((groups[1::10] != groups[::10]).any()))
