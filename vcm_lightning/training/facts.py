"""What was found in the data: what a study records, and what `data_notes` puts in words."""

from dataclasses import asdict
from typing import Any

import numpy as np

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.sizes import representative

CLASSES_NAMED = 12


def data_facts(data: Catalogue) -> dict[str, Any]:
    sizes, leaks, skipped = data.sent_sizes(), data.leaks(), data.listing.skipped
    return {
        "name": data.root.name,
        "classes": len(data.listing.classes),
        "class_examples": data.listing.classes[:CLASSES_NAMED],
        "split_rule": data.split_rule,
        "divided": data.divided,
        "groups": len(np.unique(data.groups)),
        "splits": {split: len(images) for split, images in data.splits.items()},
        "sent_sizes": [sizes[0], sizes[-1]],
        "sizes": representative(sizes),
        "framing": asdict(data.framing),
        **asdict(data.rule),
        "skipped": len(skipped),
        "skipped_example": skipped[0].name if skipped else None,
        "verified": any(getattr(s.label, "verified", None) for s in data.listing.samples),
        "leaks": len(leaks),
        "leak_example": data.names[leaks[0]] if len(leaks) else None,
    }
