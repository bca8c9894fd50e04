import numpy as np
import pytest

from vcm_lightning.imaging.drawing import captioned, overlay

BLANK = np.zeros((8, 120), np.uint8)


@pytest.mark.parametrize("names", [("Riß", "Rié"), ("Сколы", "Пятна"), ("划痕", "斑块")])
def test_names_in_any_script_can_be_told_apart(names):
    assert not np.array_equal(*(captioned(BLANK, name) for name in names))


@pytest.mark.parametrize("name", ["caf\udce9", "two\nlines", "\U0010ffff"])
def test_any_name_can_be_drawn(name):
    assert captioned(BLANK, name)[:20].min() == 0
    assert overlay(np.full((40, 120), 128, np.uint8), np.zeros((40, 120), int), [name]).min() == 0


def test_a_mask_shows_borders_and_names_and_leaves_unlabelled_pixels_alone():
    image = np.full((40, 180), 128, np.uint8)
    labels = np.array([[0, 1, -1]]).repeat(40, 0).repeat(60, 1)
    shown = overlay(image, labels, ["road", "sky"])
    assert (shown[:, [60, 120]] == 255).all() and (shown[:, 121:] == 128).all()
    changed = np.nonzero(shown != overlay(image, labels, ["road", "car"]))[1]
    assert 60 < changed.min() < changed.max() < 120
