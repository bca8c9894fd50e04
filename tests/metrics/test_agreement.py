import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcm_lightning.metrics.agreement import (
    box_drift,
    boxes_near_threshold,
    compare_boxes,
    compare_labels,
)

BOXES = st.lists(
    st.tuples(st.integers(0, 6), st.sampled_from([0.4, 0.5, 0.9]), st.integers(0, 1))
).map(
    lambda rows: np.array([[x, 0, x + 6, 6, score, label] for x, score, label in rows]).reshape(
        -1, 6
    )
)


@given(BOXES, BOXES)
def test_each_box_counts_once_whichever_side_is_first(first, second):
    rows, back = compare_boxes(first, second, 0.5), compare_boxes(second, first, 0.5)
    assert rows[rows[:, 0] >= 0, 2].sum() == (first[:, 4] >= 0.5).sum()
    assert sorted(rows.tolist()) == sorted(back[:, [1, 0, 2]].tolist())
    same = compare_boxes(first, first[::-1], 0.5)
    assert (same[:, 0] == same[:, 1]).all()


def test_boxes_match_within_a_class_from_half_an_overlap():
    first = np.array([[0, 0, 6, 6, 1, 0], [20, 0, 26, 6, 1, 0], [40, 0, 46, 6, 1, 0]])
    second = np.array([[2, 0, 8, 6, 1, 0], [23, 0, 29, 6, 1, 0], [40, 0, 46, 6, 1, 1]])
    assert compare_boxes(first, second, 0.5).tolist() == [
        [-1, 0, 1],
        [-1, 1, 1],
        [0, -1, 2],
        [0, 0, 1],
    ]


def test_unlabelled_pixels_are_left_out():
    assert compare_labels([0, 0, 1, -1], [0, 2, 1, 1]).tolist() == [[0, 0, 1], [0, 2, 1], [1, 1, 1]]


@given(BOXES, BOXES)
def test_drift_is_a_distance(first, second):
    assert box_drift(first, first[::-1], 0.5) == pytest.approx(0, abs=1e-9)
    assert box_drift(first, second, 0.5) == pytest.approx(box_drift(second, first, 0.5))
    assert box_drift(first, second[:0], 0.5) == pytest.approx(
        sum({0.4: 0.3, 0.5: 0.5, 0.9: 1}[score] for score in first[:, 4])
    )


def test_a_box_that_slips_below_the_threshold_counts_only_in_part():
    first, second = (np.array([[0, 0, 9, 9, score, 0]]) for score in (0.51, 0.49))
    assert boxes_near_threshold(first, second, 0.5).tolist() == [4, 5]
