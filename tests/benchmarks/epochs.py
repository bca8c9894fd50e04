"""What every loader's script does with its loader."""

import json
import os
import time

from torch.utils.data import DataLoader


def loader(dataset, batch_size, **options):
    """One worker for each core, started in the quickest way for both sides."""
    workers = {"num_workers": os.process_cpu_count(), "multiprocessing_context": "fork"}
    return DataLoader(dataset, batch_size, **workers, **options)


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
