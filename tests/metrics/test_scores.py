import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional import classification as theirs

from tests.support import by_quality, jpegs
from vcm_lightning.metrics.fidelity import fidelity_matrices
from vcm_lightning.metrics.outcome_file import save_outcomes
from vcm_lightning.metrics.outcomes import Outcome

PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=60)


def outcome(task, pairs):
    images, ones = np.arange(len(pairs)), np.ones(len(pairs), int)
    confusions = np.column_stack([images, pairs, ones])
    return Outcome(task, tuple("abcd"), *jpegs(10), images, 100 * ones, 8 * ones, -ones, confusions)


@given(PAIRS)
def test_classification_metrics_are_torchmetrics(pairs):
    pairs = [*pairs, *((label, 0) for label in range(4))]
    truth, predicted = torch.tensor(pairs).T
    assert outcome("classification", pairs).scores() == pytest.approx(
        {
            "top1": theirs.multiclass_accuracy(predicted, truth, 4, average="micro").item(),
            "precision": theirs.multiclass_precision(predicted, truth, 4).item(),
            "recall": theirs.multiclass_recall(predicted, truth, 4).item(),
            "f1": theirs.multiclass_f1_score(predicted, truth, 4).item(),
        }
    )


@given(PAIRS)
def test_miou_is_over_the_whole_data_set(pairs):
    truth, predicted = torch.tensor(pairs).T
    expected = theirs.multiclass_jaccard_index(predicted, truth, 4).item()
    assert outcome("segmentation", pairs).scores()["miou"] == pytest.approx(expected)


def test_classes_that_the_data_lacks_stay_out_of_the_mean():
    assert outcome("classification", [(0, 0), (1, 1), (1, 3)]).scores()["recall"] == 0.75


def test_outcomes_survive_their_file(tmp_path):
    before = outcome("segmentation", [(0, 0), (1, 2)])
    save_outcomes(tmp_path / "test.npz", [before])
    assert by_quality(tmp_path / "test.npz")[10].rows() == before.rows()


@pytest.mark.parametrize("planes", [(), (3,)])
def test_psnr_and_ssim_are_scikit_images(planes):
    random = np.random.default_rng(0)
    a = random.integers(40, 200, (30, 40, *planes), np.uint8)
    b = a + random.integers(30, size=a.shape, dtype=np.uint8)
    psnr, ssim = fidelity_matrices([a, b])
    assert psnr[1, 0] == pytest.approx(peak_signal_noise_ratio(a, b))
    expected = structural_similarity(a, b, channel_axis=2 if planes else None)
    assert ssim[0, 1] == pytest.approx(expected, abs=1e-5)
