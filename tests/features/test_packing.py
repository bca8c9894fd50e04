import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcm_lightning.features.packing import Packing


@pytest.mark.parametrize(
    ("channels", "grid"),
    [(256, (16, 16)), (192, (12, 16)), (144, (12, 12)), (64, (8, 8)), (1, (1, 1)), (61, (8, 8))],
)
def test_channels_lie_in_raster_order_in_the_most_square_grid(channels, grid):
    tile = np.arange(6).reshape(2, 3)
    frame = Packing([(channels, 2, 3)]).pack([10 * np.arange(channels)[:, None, None] + tile])
    assert frame.shape == (2 * grid[0], 3 * grid[1])
    assert frame[::2, ::3].ravel()[:channels].tolist() == list(range(0, 10 * channels, 10))
    assert np.array_equal(frame[:2, :3], tile)


def test_a_pyramid_is_stacked_at_the_width_of_its_largest_map():
    assert Packing([(256, side, side) for side in (64, 32, 16, 8)]).shape == (1360, 1024)
    assert Packing([(256, side, side) for side in (50, 25, 13, 7)]).shape == (1086, 800)


@given(st.lists(st.tuples(st.integers(1, 70), *2 * [st.integers(1, 9)]), min_size=1, max_size=4))
def test_any_maps_come_back(shapes):
    maps = [np.random.default_rng(n).integers(1024, size=shape) for n, shape in enumerate(shapes)]
    packing = Packing(shapes)
    for before, after in zip(maps, packing.unpack(packing.pack(maps)), strict=True):
        assert np.array_equal(before, after)
