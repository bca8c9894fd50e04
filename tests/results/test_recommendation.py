import numpy as np
import pytest

from tests.results.simulation import CASES
from tests.support import jpegs, vcm
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.results.resampling import blocks_of, interval_around, resampling_weights

BASELINE = {-1: 0.99, 30: 0.99, 20: 0.96, 10: 0.90}


def recommend(records, *options):
    return vcm("recommend", records.folder, "--metric top1", *options)


def advice(records, *options):
    return recommend(records, *options).succeeded().out


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(c, marks=() if c.startswith(("360 test", "360, every")) else pytest.mark.slow)
        for c in CASES
    ],
)
def test_the_promise_is_kept_nine_times_in_ten(case):
    population, limit = CASES[case]
    figures = population.simulate(limit, 30)
    assert figures["broken"] <= 0.1
    if population.losses[0] < 1:  # It is not kept by never giving advice.
        assert figures["advised"] >= 0.4
    else:
        assert figures["broken by validation alone"] > 0.3


def test_it_quotes_the_test_images(invent):
    tuned = {30: 0.99, 20: (0.98, 0.989), 10: (0.97, 0.95)}
    said = advice(invent({("baseline", 0): BASELINE, ("t3", 0): tuned}))
    assert said.startswith("Use jpeg at Q 20 with your model as it is, for grey")
    assert "top-1 accuracy is 98.9% (95% interval 98." in said
    assert "200 bytes on average and 200 at the 95th percentile, 80.0% less" in said
    assert "rust: its recall falls from 98.0% to 97.8%" in said


@pytest.mark.parametrize(("drop", "quality"), [(0.3, 30), (3.9, 30), (4.2, 20), (11, 10)])
def test_a_larger_drop_buys_a_cheaper_setting(invent, drop, quality):
    """A loss of 3 points in 1,000 images has a standard error of 0.54, so a bound near 4."""
    assert f"at Q {quality} " in advice(invent({("baseline", 0): BASELINE}), f"--max_drop {drop}")


def test_luck_after_the_first_failure_does_not_count(invent):
    curve = {-1: 0.99, 30: 0.99, 20: (0.99, 0.95), 10: (0.98, 0.99)}
    assert "at Q 30 " in advice(invent({("baseline", 0): curve}))


def test_a_perfect_score_still_has_an_interval(invent):
    records = invent({("baseline", 0): {-1: 1.0, 10: 1.0}}, 100)
    assert "97.0% to 100.0%" in advice(records, "--max_drop 3")


def test_without_a_setting_it_names_a_limit_that_has_one(invent, tmp_path):
    records = invent({("baseline", 0): {-1: 0.99, 30: 0.9, 10: 0.8}})
    recommend(records).refused("No setting", "smallest --max_drop that one keeps is 10.6")
    vcm("export", records.folder, "--out", tmp_path / "bundle").refused("No setting")
    assert "at Q 30 " in advice(records, "--max_drop 10.6")


def test_few_images_vouch_only_for_a_wider_limit(invent):
    curves = {("baseline", 0): {-1: 1.0, 30: 1.0}}
    recommend(invent(curves, 40)).refused("too few")
    said = advice(invent(curves, 40, max_drop=None))
    assert "at Q 30 " in said and "the limit is 6.8: the least" in said


def test_a_model_no_better_than_chance_gets_no_setting(invent):
    random = np.random.default_rng(0)
    guessing = invent({("baseline", 0): {-1: 0.51, 5: 0.51}}, truths=random.integers(2, size=1000))
    recommend(guessing, "--max_drop 50").refused("of no use")


def test_a_model_that_always_gives_the_common_class_is_of_no_use(invent):
    truths = (np.arange(244) < 4).astype(int)
    records = invent({("baseline", 0): dict.fromkeys([-1, 5], 240 / 244)}, 244, truths=truths)
    recommend(records, "--max_drop 50").refused("of no use", "50.0%", "dent (4)")


def test_sources_that_are_smaller_already_are_sent_as_they_are(invent):
    records = invent({("baseline", 0): BASELINE}, file_bytes=np.full(1000, 250))
    assert advice(records).startswith("Send the source files as they are")
    assert "at Q 20 " in advice(records, "--max_drop 5")


def test_test_images_that_training_has_seen_certify_nothing(invent):
    assert "On 700 test" in advice(invent({("baseline", 0): BASELINE}, leaked=np.arange(300)))


def test_without_validation_data_it_quotes_the_other_half(invent):
    assert "On 500 test images" in advice(invent({("baseline", 0): BASELINE}, only_test=True))


def test_neighbouring_frames_are_resampled_together():
    frames = np.arange(1000)
    assert blocks_of(frames, frames, [frames.tolist()]).tolist() == (frames // 31 * 31).tolist()
    assert blocks_of(frames, frames, [[frame] for frame in frames]).tolist() == frames.tolist()


def test_one_image_to_a_class_still_gives_the_binomial_interval():
    images, ones = np.arange(100), np.ones(100, int)
    confusions = np.column_stack([images, images, np.where(images < 75, images, 100), ones])
    classes = tuple(map(str, range(101)))
    outcome = Outcome("classification", classes, *jpegs(5), images, ones, ones, ones, confusions)
    resampled = outcome.score("f1", resampling_weights(images))
    assert interval_around(0.75, resampled) == pytest.approx((0.665, 0.835), abs=0.025)
