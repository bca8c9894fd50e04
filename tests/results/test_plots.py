from itertools import pairwise

import pytest

from vcm_lightning.reports.plots import logarithmic_rate, plot


@pytest.mark.parametrize(
    "ends", [(500, 50_000), (0.02, 2), (11_000, 39_000), (0.25, 0.7), (30, 900_000)]
)
def test_the_labels_of_a_rate_never_touch(ends):
    with plot([], "caption", "Bytes an image", "mIoU (%)") as axes:
        axes.plot(ends, [35, 55])
        logarithmic_rate(axes)
    low, high = axes.get_xlim()
    shown = [label for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) >= 3 and all(left.x1 + 2 < right.x0 for left, right in pairwise(boxes))
