"""Finds near-duplicates, such as the frames of one scene, from thumbnails of 16×16.

Two images are linked if their details correlate, once the details that all share are taken away.
Sums are over whole numbers, so every machine finds the same links.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Indices = NDArray[np.intp]
Thumbnails = NDArray[np.uint8]

SIDE = 16
# The correlation that links two images, and the most of its class that a group may hold. A larger
# group is how the class looks, or a whole video, so the next step searches within it.
_STEPS = (0.7, 1 / 3), (0.85, 1 / 10), (0.97, 1 / 20)
_MOST_WITH_MIXED_LABELS = 1 / 20  # Of all images. More are one camera's view, of many things.
_UNIT = 1024  # The length of each image's vector.
_WINDOW, _ROUNDS, _HASH_BITS = 512, 6, 24


def thumbnail(image: NDArray) -> bytes:
    """Of the green or only plane, stretched to 8 bits."""
    plane = image if image.ndim == 2 else image[..., int(image.shape[2] > 2)]
    step = max(1, min(plane.shape) // (16 * SIDE))
    picture = Image.fromarray(plane[::step, ::step].astype(np.float32))
    small = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    spread = max(np.ptp(small), 1e-4 * small.max(), 1e-30)  # Rounding errors are no pattern.
    return np.rint((small - small.min()) * (255 / spread)).astype(np.uint8).tobytes()


def find_lookalikes(thumbnails: Sequence[bytes], strata: Sequence[int]) -> Indices:
    """For each image, the first of its group. `strata` are the images' classes."""
    pictures = np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, SIDE, SIDE)
    _, classes, class_sizes = np.unique(strata, return_inverse=True, return_counts=True)
    firsts = np.arange(len(pictures))
    pending = [firsts.copy()]
    for correlation, most in _STEPS:
        groups = [some[g] for some in pending for g in _linked(pictures[some], correlation)]
        pending = []
        for group in groups:
            held, counts = np.unique(classes[group], return_counts=True)
            if counts.max() > most * class_sizes[held[counts.argmax()]] or (
                len(held) > 1 and len(group) > _MOST_WITH_MIXED_LABELS * len(pictures)
            ):
                pending.append(group)
            else:
                firsts[group] = group[0]
    return firsts


def components(count: int, starts: Indices, ends: Indices) -> Indices:
    """A number for each of `count` things, shared by those that are linked, even through others."""
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def _linked(pictures: Thumbnails, correlation: float) -> list[Indices]:
    """Sorting by a locality-sensitive hash brings look-alikes near, so only neighbours meet."""
    count = len(pictures)
    windows = np.array_split(np.arange(count), -(-count // _WINDOW))
    shared = np.rint(sum(_corners(pictures[w]).sum(0, np.float64) for w in windows) / count)
    vectors = np.concatenate([_unit(_corners(pictures[w]) - shared).astype("i2") for w in windows])
    random, numbers = np.random.RandomState(0), np.arange(count)  # Its stream never changes.
    for _ in range(_ROUNDS if len(windows) > 1 else 1):
        planes = random.choice([-1, 1], (vectors.shape[1], _HASH_BITS)).astype(np.float32)
        signs = np.concatenate([vectors[w] @ planes > 0 for w in windows])
        order, starts, ends = np.lexsort(signs.T), [], []
        for near in (order[w] for w in windows):
            ours = vectors[near].astype(np.float32)
            links = np.nonzero(ours @ ours.T >= correlation * _UNIT**2)
            local = components(len(near), *links)
            starts.append(numbers[near])
            ends.append(numbers[near[np.unique(local, return_index=True)[1][local]]])
        numbers = components(count, np.concatenate(starts), np.concatenate(ends))[numbers]
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return [group for group in groups if len(group) > 1]


def _corners(pictures: Thumbnails) -> NDArray[np.float64]:
    """Differences along both axes. Shading and straight lines, which many images share, vanish."""
    steps = np.diff(np.diff(pictures.astype(np.float64), axis=1), axis=2)
    return _unit(steps.reshape(len(pictures), -1))


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    lengths = np.sqrt(np.square(vectors).sum(1, keepdims=True))
    return np.rint(vectors * (_UNIT / np.maximum(lengths, 1)))
