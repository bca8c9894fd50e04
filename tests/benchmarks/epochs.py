"""What every loader's script does with its loader."""

import json
import os
import time

from torch.utils.data import DataLoader


def loader(dataset, batch_size, **options):
    """One worker for each core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return DataLoader(dataset, batch_size, num_workers=cores, **options)


def drain(batches, epochs, bits_of):
    """Prints the images, their bits, and the seconds of an epoch after the first."""
    images, bits, ends = 0, 0, [time.perf_counter()]
    for _ in range(epochs):
        for batch in batches:
            images += len(sizes := bits_of(batch))
            bits += int(sizes.sum())
        ends.append(time.perf_counter())
    later = (ends[-1] - ends[1]) / max(epochs - 1, 1)
    print(json.dumps({"images": images, "bits": bits, "later_epoch": later}))
