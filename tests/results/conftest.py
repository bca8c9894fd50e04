import numpy as np
import pytest

from tests.support import jpegs
from vcm_lightning.datasets.facts import DataFacts
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.metrics.outcome_file import save_outcomes
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.manifest import MANIFEST_VERSION, Coding, Manifest, Settings
from vcm_lightning.results.runs import Run
from vcm_lightning.system.files import write_record


def write_study(folder, runs, count, max_drop=1, **facts):
    """From {(procedure, seed): {split: outcomes}}. `facts` replace those about the images."""
    first = next(iter(runs.values()))["test"]
    qualities = [outcome.quality for outcome in first if outcome.quality > 0]
    manifest = Manifest(
        Settings("sweep", "classification", "cnn3", "32-true", "random", ""),
        {"jpeg": Coding({}, "none", qualities)},
        list(dict.fromkeys(name for name, _ in runs)),
        "t0",
        DataFacts("invented", 2, {}, [(200, 100)] * 2, ResizeCrop(), grey=True),
        ModelSpec("classification", "cnn3", first[0].classes, None, (0,), (1,)),
        max_drop,
    )
    write_record(folder / "study.json", manifest, MANIFEST_VERSION)
    images = np.arange(count)
    usual = {"groups": images, "file_bytes": np.full(count, 1000), "choosing": images[:0]}
    np.savez(folder / "images.npz", **usual | {"names": [f"{n}.png" for n in images]} | facts)
    for (name, seed), splits in runs.items():
        place, points = f"runs/{name}/{seed}", [o.point for o in splits["test"]]
        listed = {name: [point.id for point in points]}
        Run(place, name, "jpeg", seed, "", None, None, points, listed).write(folder)
        for split, outcomes in splits.items():
            save_outcomes(folder / place / f"{split}.npz", outcomes)
    return StudyFolder(folder)


@pytest.fixture
def invent(tmp_path):
    """Writes a study whose accuracies are given, as {(procedure, seed): {quality: accuracy}}.

    An accuracy may be a (val, test) pair. An image takes 10 bytes for each step of quality, and
    images fail in order, so the first class suffers first. Their names give no order.
    """

    def write(accuracies, count=1000, only_test=False, truths=None, max_drop=1, **facts):
        images, ones = np.arange(count), np.ones(count, int)
        truths = 2 * images // count if truths is None else truths

        def outcome(quality, accuracy):
            wrong = images < round(count * (1 - accuracy))
            confusions = np.column_stack([images, truths, truths ^ wrong, ones])
            rates = 20_000 * ones, 80 * max(quality, 0) * ones, -ones
            return Outcome(
                "classification", ("rust", "dent"), *jpegs(quality), images, *rates, confusions
            )

        runs = {
            run: {
                split: [outcome(q, np.broadcast_to(a, 2)[side]) for q, a in curve.items()]
                for side, split in list(enumerate(("val", "test")))[only_test:]
            }
            for run, curve in accuracies.items()
        }
        choosing = images[::2] if only_test else images[:0]
        return write_study(tmp_path, runs, count, max_drop, choosing=choosing, names=[], **facts)

    return write
