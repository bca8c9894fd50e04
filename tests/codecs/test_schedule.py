import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcm_lightning.codecs.schedule import Schedule
from vcm_lightning.errors import VcmError

PAPER_QUALITIES = [30, 20, 15, 10, 7, 5]


@pytest.mark.parametrize(("speed", "epochs"), [(0.03, 107), (0.05, 65)])
def test_the_papers_training_times(speed, epochs):
    serving = Schedule(100, 1, 1, speed).serving_epochs(PAPER_QUALITIES)
    assert max(serving.values()) + 1 == epochs


@given(st.floats(0.01, 1), st.integers(1, 5), st.integers(0, 200))
def test_qualities_take_the_floor_and_qps_the_ceiling(speed, step, epoch):
    decay = math.exp(-speed * epoch)
    assert Schedule(100, 1, step, speed).quality(epoch) == 1 + step * math.floor(99 * decay / step)
    assert Schedule(0, 51, step, speed).quality(epoch) == 51 + step * math.ceil(-51 * decay / step)


@given(st.floats(0.01, 2), st.sets(st.integers(2, 100), min_size=1, max_size=6))
def test_a_quality_is_served_by_the_last_epoch_at_the_nearest_one(speed, tested):
    schedule = Schedule(100, 1, 1, speed)
    visited = {schedule.quality(epoch) for epoch in range(600)}
    for quality, epoch in schedule.serving_epochs(sorted(tested)).items():
        served = schedule.quality(epoch)
        assert abs(served - quality) == min(abs(other - quality) for other in visited)
        assert served == 1 or schedule.quality(epoch + 1) != served


def test_the_end_of_the_scale_gets_one_epoch():
    assert Schedule(4, 1, 1, 1.0).serving_epochs([1]) == {1: 2}  # 4, 2, 1


@pytest.mark.parametrize("speed", [0, -1, math.nan, 1e-9])
def test_a_speed_that_never_arrives_is_refused(speed):
    with pytest.raises(VcmError, match="speed"):
        Schedule(100, 1, 1, speed).serving_epochs([5])
