"""A frozen detector's pyramids, computed once for all the epochs and runs that need them."""

import math

import numpy as np
import torch

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.imaging.images import Size
from vcm_lightning.models.batch import FRESH_VIEW, Batch
from vcm_lightning.models.detector import sizes_in
from vcm_lightning.models.split import SplitDetector, weights_digest
from vcm_lightning.networks.detection.faster_rcnn import Pyramid
from vcm_lightning.system.files import digest
from vcm_lightning.system.hardware import in_threads
from vcm_lightning.system.slots import SlotFile, open_cache


class Pyramids:
    """Each is as the deployed sender would extract it, whether it is fresh or stored.

    Args:
        view_count: How many views of each image repeat.
        augmentation: What the views' numbers mean.
    """

    def __init__(
        self, model: SplitDetector, data: Catalogue, view_count: int, augmentation: object
    ) -> None:
        self.model, self.view_count = model, max(view_count, 1)
        self.store: SlotFile | None = None
        on_cpu = model.scale.device.type == "cpu"
        self.threads = torch.get_num_threads() if on_cpu else 1
        # A GPU computes a pyramid sooner than a disk reads it.
        if on_cpu and len(data.splits["train"]):
            spec, network = model.spec, model.network
            inputs = (
                data.fingerprint,
                augmentation,
                spec.input_size,
                spec.mean,
                spec.std,
                spec.white,
                spec.black,
                torch.__version__,  # Another may round otherwise, and so would its sender.
            )
            weights = weights_digest(network.backbone, network.fpn)
            sizes = [spec.input_size or data.resize_crop.size(size) for size in data.sizes]
            lengths = {size: 4 * sum(map(math.prod, self._shapes(size))) for size in set(sizes)}
            records = np.repeat([lengths[size] for size in sizes], self.view_count)
            self.store = open_cache("pyramids", digest(weights, network.design, *inputs), records)

    def of(self, batch: Batch) -> list[Pyramid]:
        """One for each image of the batch's first version."""
        views = zip(batch.indices.tolist(), batch.views.tolist(), strict=True)
        slots = [None if view == FRESH_VIEW else i * self.view_count + view for i, view in views]
        jobs = list(zip(batch.images[0], sizes_in(batch), slots, strict=True))
        return in_threads(lambda part: [self._pyramid(*job) for job in part], jobs, self.threads)

    def _pyramid(self, image: torch.Tensor, size: Size, slot: int | None) -> Pyramid:
        if self.store and slot is not None and (record := self.store.read(slot)):
            shapes = self._shapes(size)
            levels = torch.frombuffer(record, dtype=torch.float32).split([*map(math.prod, shapes)])
            return [v.view(1, *s).permute(0, 3, 1, 2) for v, s in zip(levels, shapes, strict=True)]
        pyramid = self.model.extract(image, size)
        if self.store and slot is not None:
            content = b"".join(level.permute(0, 2, 3, 1).numpy().tobytes() for level in pyramid)
            self.store.write(slot, content)
        return pyramid

    def _shapes(self, size: Size) -> list[tuple[int, int, int]]:
        return [
            (*level, self.model.network.design.width) for level in self.model.level_sizes([size])
        ]
