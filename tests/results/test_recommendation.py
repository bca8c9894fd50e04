import numpy as np
import pytest

from tests.support import vcm
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.results.resampling import interval_around, resampling_weights

BASELINE = {-1: 0.99, 30: 0.99, 20: 0.96, 10: 0.90}


def advice(records, *options):
    return vcm("recommend", records.folder, "--metric top1", *options).succeeded().out


def test_it_chooses_on_validation_and_quotes_the_test(invent):
    tuned = {30: 0.99, 20: (0.98, 0.984), 10: (0.97, 0.999)}
    said = advice(invent({("baseline", 0): BASELINE, ("t3", 0): tuned}))
    assert said.startswith("Use jpeg at Q 20 with the t3 model, for grey images of 200×100 pixels.")
    assert "top-1 accuracy is 98.4% (95% interval 97." in said
    assert "200 bytes on average and 200 at the 95th percentile, 80.0% less" in said
    assert "rust: its recall falls from 98.0% to 96.8%" in said


@pytest.mark.parametrize(("drop", "quality"), [(0, 30), (2.9, 30), (3, 20), (9, 10)])
def test_a_larger_drop_buys_a_cheaper_setting(invent, drop, quality):
    assert f"at Q {quality} " in advice(invent({("baseline", 0): BASELINE}), f"--max_drop {drop}")


def test_it_says_when_the_test_breaks_the_promise(invent):
    said = advice(invent({("baseline", 0): {-1: 0.99, 10: (0.99, 0.95)}}))
    assert "it loses 4.0 points, more than the 1 allowed" in said


def test_a_perfect_score_still_has_an_interval(invent):
    assert "97.0% to 100.0%" in advice(invent({("baseline", 0): {-1: 1.0, 10: 1.0}}, 100))


def test_it_says_when_nothing_is_good_enough_and_export_refuses(invent, tmp_path):
    records = invent({("baseline", 0): {-1: 0.99, 30: 0.9, 10: 0.8}})
    assert "No tested setting is good enough" in advice(records)
    assert "Q 30 with the baseline model, loses 9.0" in advice(records)
    vcm("export", records.folder, "--out", tmp_path / "bundle").refused("good enough")


def test_it_says_when_there_are_too_few_images(invent):
    assert advice(invent({("baseline", 0): BASELINE}, 40)).startswith("There are too few images")


def test_without_validation_data_it_quotes_the_other_half(invent):
    assert "On 500 test images" in advice(invent({("baseline", 0): BASELINE}, only_test=True))


def test_one_image_to_a_class_still_gives_the_binomial_interval():
    images, ones = np.arange(100), np.ones(100, int)
    confusions = np.column_stack([images, images, np.where(images < 75, images, 100), ones])
    classes = tuple(map(str, range(101)))
    outcome = Outcome("classification", classes, 5, images, ones, ones, ones, confusions)
    resampled = outcome.score("f1", resampling_weights(images))
    assert interval_around(0.75, resampled) == pytest.approx((0.665, 0.835), abs=0.025)
