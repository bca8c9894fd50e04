import numpy as np
import pytest

from vcm_lightning.files import write_json
from vcm_lightning.metrics.outcome_file import save_outcomes
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.results.records import Records
from vcm_lightning.results.runs import Run


@pytest.fixture
def invent(tmp_path):
    """Writes a study whose accuracies are given, as {(procedure, seed): {quality: accuracy}}.

    An accuracy may be a (val, test) pair. An image takes 10 bytes for each step of quality, and
    images fail in order, so the first class suffers first.
    """

    def write(accuracies, count=1000, only_test=False):
        first = next(iter(accuracies.values()))
        manifest = {
            "format_version": 1,
            "settings": {"task": "classification", "precision": "32-true"},
            "procedures": list(dict.fromkeys(name for name, _ in accuracies)),
            "codecs": {
                "jpeg": {
                    "settings": {},
                    "encoder": "none",
                    "qualities": [quality for quality in first if quality > 0],
                }
            },
            "anchor": "t0",
            "max_drop": 1,
            "data": {"sent_sizes": [[200, 100]] * 2, "grey": True},
        }
        write_json(tmp_path / "study.json", manifest)
        images, ones = np.arange(count), np.ones(count, int)
        choosing = images[::2] if only_test else images[:0]
        np.savez(tmp_path / "images.npz", groups=images, file_bytes=1000 * ones, choosing=choosing)
        truths = 2 * images // count
        for (name, seed), curve in accuracies.items():
            folder, qualities = f"runs/{name}/{seed}", list(curve)
            Run(folder, name, "jpeg", seed, "", None, None, qualities, {name: qualities}).write(
                tmp_path
            )
            for side, split in list(enumerate(("val", "test")))[only_test:]:
                outcomes = []
                for quality, accuracy in curve.items():
                    wrong = images < round(count * (1 - np.broadcast_to(accuracy, 2)[side]))
                    confusions = np.column_stack([images, truths, truths ^ wrong, ones])
                    rates = 20_000 * ones, 80 * max(quality, 0) * ones, -ones
                    classes = ("rust", "dent")
                    outcomes.append(
                        Outcome("classification", classes, quality, images, *rates, confusions)
                    )
                save_outcomes(tmp_path / folder / f"{split}.npz", outcomes)
        return Records(tmp_path)

    return write
