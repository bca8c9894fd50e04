"""Samplers that send the operating point along with each index, so that it reaches running workers.

Both are generators: they ask for the points when iteration really begins. Both are
`DistributedSampler`s, so that Lightning leaves them in place.
"""

from collections.abc import Callable, Iterator

import numpy as np
from torch.utils.data import DistributedSampler

from vcm_lightning.datasets.lookalikes import Indices
from vcm_lightning.models.batch import Request
from vcm_lightning.pipelines import PRISTINE, OperatingPoint

Points = tuple[OperatingPoint, ...]


class TrainingSampler(DistributedSampler[Request]):
    """An epoch's order, points and augmentation follow from the seed and the epoch alone.

    Args:
        now: Gives the epoch that is starting, the points to draw from in it, and how many of
            this rank's images it had shown before it was interrupted.
        repeats: 1 draws a point for each image. More shows each image at each point.
        run: How many images in a row, over all ranks, share a draw.
    """

    def __init__(
        self,
        images: Indices,
        now: Callable[[], tuple[int, Points, int]],
        repeats: int,
        with_pristine: bool,
        seed: int,
        ranks: int,
        rank: int,
        run: int = 1,
    ) -> None:
        super().__init__(range(len(images) * repeats), ranks, rank, seed=seed)  # type: ignore[arg-type]
        self.images = images
        self.now = now
        self.repeats, self.run = repeats, run if repeats == 1 else 1
        self.extra = (PRISTINE,) if with_pristine else ()

    def __iter__(self) -> Iterator[Request]:
        epoch, points, shown = self.now()
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(len(self.images) * self.repeats)
        seeds = random.integers(2**62, size=len(order))
        turns = order // len(self.images)
        if self.repeats == 1:
            turns = random.integers(len(points), size=len(order))
        for place in range(self.rank, self.total_size, self.num_replicas)[shown:]:
            entry = place % len(order)
            image = int(self.images[order[entry] % len(self.images)])
            point = points[turns[(place - place % self.run) % len(order)] % len(points)]
            yield Request(image, (point, *self.extra), int(seeds[entry]), place < len(order))


class EvaluationSampler(DistributedSampler[Request]):
    """Every image once, in order. Repeats that even out the ranks are marked as such."""

    def __init__(
        self, images: Indices, points: Callable[[], Points], ranks: int, rank: int
    ) -> None:
        super().__init__(range(len(images)), ranks, rank, shuffle=False)  # type: ignore[arg-type]
        self.images = images
        self.points = points

    def __iter__(self) -> Iterator[Request]:
        points, count = self.points(), len(self.images)
        for place in range(self.rank, self.total_size, self.num_replicas):
            yield Request(int(self.images[place % count]), points, counted=place < count)
