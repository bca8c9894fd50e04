import math

import pytest

from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.system.files import write_json

T3 = Entry("t3", "jpeg")


def curve(factor=1.0):
    """A tenth of accuracy for each doubling of the rate, so the BD-rate is `factor` - 1."""
    return {q: 0.6 + 0.1 * math.log2(q / 5 / factor) for q in (40, 20, 10, 5)}


def test_the_interval_holds_the_true_figure_and_narrows_with_more_images(invent):
    widths = []
    for count in (500, 8000):
        saving = Comparison(invent({("t0", 0): curve(), ("t3", 0): curve(0.7)}, count)).bd_rates[T3]
        assert saving.percent == pytest.approx(-30, abs=1)
        assert saving.interval[0] < -30 < saving.interval[1]
        widths.append(saving.interval[1] - saving.interval[0])
    assert widths[0] / widths[1] == pytest.approx(4, rel=0.3)


def test_seeds_that_disagree_widen_the_interval_by_students_t(invent):
    factors = 0.7, 0.9, 1.1
    runs = {("t0", seed): curve() for seed in range(3)}
    runs |= {("t3", seed): curve(factor) for seed, factor in enumerate(factors)}
    comparison = Comparison(invent(runs, 8000))
    # The logarithms have a mean of -0.122 and a standard error of 0.131; t is 4.30.
    assert comparison.bd_rates[T3].interval == pytest.approx((-49.6, 55.4), abs=1)
    assert comparison.verdict().startswith("No winner")


@pytest.mark.parametrize(
    ("seeds", "factor", "winner"), [(1, 0.93, False), (3, 0.93, True), (1, 0.6, True)]
)
def test_close_procedures_get_a_winner_only_from_three_seeds(invent, seeds, factor, winner):
    runs = {(name, s): curve(f) for name, f in (("t0", 1), ("t3", factor)) for s in range(seeds)}
    assert ("(t3) needs the fewest bits" in Comparison(invent(runs, 8000)).verdict()) == winner


def test_a_curve_that_is_flat_within_noise_has_a_reason_instead(invent):
    flat = {40: 0.97, 20: 0.99, 10: 0.99, 5: 0.97}
    saving = Comparison(invent({("t0", 0): flat, ("t3", 0): flat}, 200)).bd_rates[T3]
    assert saving.percent is None and "about as accurate" in saving.reason


def test_a_seed_that_is_half_done_stays_out_of_the_cost(invent, tmp_path):
    invent({("t0", 0): curve(), ("t0", 1): {40: 0.9}})
    for seed, epochs in enumerate((10, 2)):
        fit = {"format_version": 1, "epochs": epochs, "steps": 0, "seconds": 0}
        write_json(tmp_path / "runs" / "t0" / str(seed) / "fit.json", fit)
    assert Comparison(StudyFolder(tmp_path)).cost(Entry("t0", "jpeg"))["epochs"] == 10
