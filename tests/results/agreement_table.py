"""Agreement beside the true loss, from the stored answers of a sweep with labels.

python -m tests.results.agreement_table STUDY
"""

import sys
from pathlib import Path

import numpy as np

from vcm_lightning.metrics.agreement import USUAL_THRESHOLD, compare_boxes
from vcm_lightning.results.folder import StudyFolder


def agreement(pristine, coded):
    if pristine.task == "classification":
        return np.mean(pristine.confusions[:, 2] == coded.confusions[:, 2])
    found = [
        [o.detections[o.detections[:, 0] == n, 1:] for o in (pristine, coded)]
        for n in pristine.images
    ]
    first, second, count = np.concatenate(
        [compare_boxes(*both, USUAL_THRESHOLD) for both in found]
    ).T
    matched = 2 * count[first == second].sum()
    return matched / (matched + count[first != second].sum())


def main(folder):
    pristine, *coded = (
        result.outcome("test") for result in StudyFolder(Path(folder)).results("test")
    )
    for outcome in (pristine, *coded):
        scores = {
            name: round(100 * value, 2)
            for name, value in outcome.scores().items()
            if "/" not in name
        }
        print(
            outcome.point.setting,
            outcome.bits.sum(),
            f"{100 * agreement(pristine, outcome):.1f}",
            scores,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
