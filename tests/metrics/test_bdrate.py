import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import vcm
from vcm_lightning.metrics.bdrate import MeaninglessError, bd_rate

# The E-MSFC paper's bpp and mAP at QP 22 to 47, with the BD-rates that it reports.
ANCHOR = ".863 78.796 .509 78.326 .287 76.998 .153 74.336 .078 68.957 .037 56.547"
PAPER = {
    -43.17: ".657 78.828 .421 78.747 .221 78.753 .096 75.010 .039 66.510 .015 51.614",
    -59.20: ".521 78.804 .341 78.685 .181 78.544 .076 75.524 .030 67.262 .011 51.977",
    -65.40: ".396 78.316 .262 78.428 .141 78.357 .060 75.252 .024 66.812 .009 51.935",
    -84.98: ".177 78.711 .117 78.554 .064 78.811 .028 76.675 .012 67.665 .005 53.202",
    -61.92: ".519 79.307 .340 79.409 .182 79.165 .077 76.469 .030 67.977 .011 52.388",
    -85.94: ".175 78.971 .116 78.777 .063 78.997 .027 76.862 .011 68.359 .004 53.545",
}
RATES, VALUES = np.array([0.1, 0.2, 0.4, 0.8]), np.array([0.4, 0.6, 0.7, 0.75])


def compare(folder, anchor, test, *options):
    (folder / "anchor.csv").write_bytes(anchor.encode())
    (folder / "test.csv").write_bytes(test.encode())
    return vcm("bdrate", folder / "anchor.csv", folder / "test.csv", *options)


def table(header, numbers, scale=1):
    rows = np.array(numbers.split(), float).reshape(-1, 2)
    return "\n".join([header, *(f"{rate},{value / scale}" for rate, value in rows)])


@pytest.mark.parametrize("reported", PAPER)
def test_the_e_msfc_papers_figures(tmp_path, reported):
    ours, theirs = table("bpp,value", ANCHOR, 100), table("avg_bpp,end_accuracy", PAPER[reported])
    printed = compare(tmp_path, ours, theirs).succeeded().out
    assert float(printed.split()[0]) == pytest.approx(reported, abs=1.5)


@given(st.floats(0.05, 20), st.permutations(range(4)))
def test_scaling_the_rates_gives_that_factor_in_any_order(factor, order):
    scaled = factor * RATES[order], VALUES[order]
    assert bd_rate((RATES, VALUES), scaled) == pytest.approx(100 * (factor - 1), abs=1e-6)


@pytest.mark.parametrize(
    ("values", "reason"),
    [([0.990, 0.992, 0.991, 0.993], "flat"), (VALUES + 0.34, "barely"), (VALUES - 0.39, "do not")],
)
def test_a_meaningless_figure_is_refused_with_the_reason(values, reason):
    with pytest.raises(MeaninglessError, match=reason):
        bd_rate((RATES, VALUES), (RATES, values))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffBPP , Value\r\n0.05, 0.4\r\n\r\n0.1, 0.6\r\n",
        "My curve\n\nbpp;value\n0,05;40%\n0,1;60%\n;\n",
        "bpp,metric,value\n,top1,0.9\n0.05,f1,0.1\n0.05,top1,0.4\n0.1,top1,0.6\n",
    ],
)
def test_files_as_spreadsheets_save_them(tmp_path, saved):
    assert compare(tmp_path, "bpp,value\n0.1,0.4\n0.2,0.6", saved).out.split()[0] == "-50.00"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("rate,top1\n1,2", "needs the columns"),
        ("bpp,value\n0.1,0.4\n0.2,n/a", "line 3"),
        ("quality,bpp,value\n5,,0.3\n7,0.1,0.4\n9,0.2,0.6", "line 2"),
        ("bpp,value\n0,1,0,4\n0,2,0,6", "more cells"),
        ("procedure,bpp,value\nt0,0.1,0.4\nt3,0.2,0.6", "differ in procedure"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, saved, cause):
    compare(tmp_path, "bpp,value\n0.1,0.4\n0.2,0.6", saved).refused("test.csv", cause)


def test_curves_of_different_metrics_are_not_compared(tmp_path):
    for metric in ("top1", "miou"):
        rows = "".join(f"{metric},{n},{n / 9}\n" for n in range(1, 5))
        (tmp_path / f"{metric}.csv").write_text(f"metric,bpp,value\n{rows}")
    vcm("bdrate", tmp_path / "top1.csv", tmp_path / "miou.csv").refused("is miou", "is top1")
