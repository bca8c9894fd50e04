import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support import by_quality, jpegs
from vcm_lightning.datasets.listing import Boxes
from vcm_lightning.metrics import precision
from vcm_lightning.metrics.detections import DetectionOutcome
from vcm_lightning.metrics.outcome_file import save_outcomes
from vcm_lightning.metrics.scores import SCORINGS, TITLES

METRICS = list(SCORINGS["detection"].metrics)
A, B, FAR = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)


def boxes(*corners, classes=0, crowd=False, difficult=False, verified=None):
    corners = np.array(corners, float).reshape(-1, 4)
    columns = (np.broadcast_to(column, len(corners)) for column in (classes, crowd, difficult))
    areas = (corners[:, 2:] - corners[:, :2]).prod(1)
    return Boxes((400, 400), corners, *columns, areas, verified)


def judge(found, truths):
    """`found` has each image's rows of (corners, score, class). Positions have gaps."""
    images, ones = 3 * np.arange(len(truths)) + 1, np.ones(len(truths), int)
    rows = [(image, *row) for image, own in zip(images, found, strict=True) for row in own]
    return DetectionOutcome.judge(tuple("abc"), *jpegs(10), images, ones, ones, -ones, rows, truths)


def ranked(*corners):
    return [(*box, 0.9 - place / 1000, 0) for place, box in enumerate(corners)]


def scene(seed, count=5, most=12, scores=8):
    """On a coarse grid, so that scores, overlaps and areas tie and land on the thresholds."""
    random = np.random.default_rng(seed)

    def draw(number):
        start = 8.0 * random.integers(0, 4, (number, 2))
        return np.hstack([start, start + random.choice([0, 16, 32, 40, 96, 120], (number, 2))])

    found, truths = [], []
    for _ in range(count):
        true = draw(random.integers(9))
        classes, (crowd, difficult) = (
            random.integers(0, 2, len(true)),
            random.random((2, len(true))),
        )
        truth = boxes(*true, classes=classes, crowd=crowd < 0.15, difficult=difficult < 0.15)
        truths.append(replace(truth, areas=truth.areas * random.choice([1, 0.5], len(true))))
        pool, labels = np.vstack([true, draw(3)]), np.r_[classes, 0, 1, 2]
        picks = random.integers(len(pool), size=random.integers(most))
        corners = pool[picks] + [0, 0, 4, 4] * random.integers(0, 3, (len(picks), 4))
        confidence = random.integers(1, scores, len(picks)) / scores
        found.append(np.column_stack([corners, confidence, labels[picks]]))
    return found, truths


def pycocotools_scores(found, truths):
    def coco(entries):
        result = COCO()
        result.dataset = {
            "images": [{"id": image} for image in range(len(truths))],
            "categories": [{"id": label} for label in range(3)],
            "annotations": [
                {"id": n, "image_id": image, "bbox": [*box[:2], *(box[2:] - box[:2])]} | rest
                for n, (image, box, rest) in enumerate(entries, 1)
            ],
        }
        result.createIndex()
        return result

    # An area outside every range is the only way to have pycocotools ignore a single object.
    true = coco(
        (image, box, {"category_id": label, "iscrowd": crowd, "area": -1 if hard else area})
        for image, t in enumerate(truths)
        for box, label, crowd, hard, area in zip(
            t.corners, t.classes, t.crowd, t.difficult, t.areas, strict=True
        )
    )
    detected = coco(
        (image, r[:4], {"category_id": int(r[5]), "score": r[4], "area": (r[2:4] - r[:2]).prod()})
        for image, rows in enumerate(found)
        for r in rows
    )
    evaluation = COCOeval(true, detected, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    names = "map", "map50", "map75", "map_small", "map_medium", "map_large"
    return dict(zip(names, np.where(evaluation.stats < 0, np.nan, evaluation.stats), strict=False))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([1, 12, 40, 500]))
def test_coco_metrics_equal_pycocotools(seed, count, most):
    found, truths = scene(seed, count, most)
    outcome = judge(found, truths)
    for name, expected in pycocotools_scores(found, truths).items():
        assert outcome.score(name) == pytest.approx(expected, abs=1e-12, nan_ok=True), name


@pytest.mark.parametrize("cells", [7, 2**18])
def test_weights_equal_repeating_the_images(cells, monkeypatch):
    monkeypatch.setattr(precision, "_MOST_CELLS", cells)
    found, truths = scene(1, count=8, most=30, scores=10**9)
    weights = np.random.default_rng(0).multinomial(8, [1 / 8] * 8, 5)
    drawn = [np.repeat(np.arange(8), row) for row in weights]
    repeated = [judge([found[i] for i in row], [truths[i] for i in row]) for row in drawn]
    for name in METRICS:
        expected = [outcome.score(name) for outcome in repeated]
        actual = judge(found, truths).score(name, weights.astype(float))
        np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("found", "truth", "coco", "open_images"),
    [
        (ranked(A, FAR, B), boxes(A, B), (51 + 50 * 2 / 3) / 101, (1 + 2 / 3) / 2),
        # A group counts once, however many detections lie in it. COCO leaves it out.
        (ranked(A, B, FAR, FAR), boxes((0, 0, 40, 40), FAR, crowd=[True, False]), 1, 1),
        (ranked(FAR), boxes((0, 0, 40, 40), FAR, crowd=[True, False]), 1, 1 / 2),
        # A second detection of an object may still find the group around it.
        (ranked(A, A), boxes((0, 0, 40, 40), A, crowd=[True, False]), 1, 1),
        # Only COCO lets a detection fall back on the second-best object.
        (ranked(A, A), boxes(A, (0, 0, 10, 12)), 1, 1 / 2),
        (ranked(A, B), boxes(A, B, FAR, difficult=[True, False, True]), 1, 1),
        (ranked(*[FAR] * 100, A), boxes(A), 0, 1 / 101),
        (ranked(*[FAR] * 99, A), boxes(A), 1 / 100, 1 / 100),
        ([], boxes(A), 0, 0),
        (ranked(A), boxes(), np.nan, np.nan),
    ],
)
def test_the_two_protocols(found, truth, coco, open_images):
    outcome = judge([found], [truth])
    actual = [outcome.score("map50"), outcome.score("map_open_images")]
    np.testing.assert_allclose(actual, [coco, open_images])


@pytest.mark.parametrize(("verified", "expected"), [(None, 0.5), ((0,), 0.5), ((1,), 1), ((), 1)])
def test_a_false_detection_counts_only_where_its_class_was_looked_for(verified, expected):
    outcome = judge([ranked(FAR), ranked(A)], [boxes(verified=verified), boxes(A)])
    assert outcome.score("map50") == outcome.score("map_open_images") == pytest.approx(expected)


def test_only_and_files_keep_the_scores(tmp_path):
    found, truths = scene(2, most=30)
    outcome = judge(found, truths)
    save_outcomes(tmp_path / "test.npz", [outcome])
    loaded = by_quality(tmp_path / "test.npz")[10]
    np.testing.assert_array_equal(loaded.detections, outcome.detections)
    assert loaded.rows() == outcome.rows()
    part = loaded.only(outcome.images[2:]).scores()
    assert part == pytest.approx(judge(found[2:], truths[2:]).scores())
    assert part != pytest.approx(outcome.scores())
    assert np.isnan(loaded.only(np.zeros(0, int)).score("map"))


def test_scores_list_the_classes_that_have_objects():
    scores = judge([ranked(A)], [boxes(A, B, classes=[0, 1])]).scores()
    assert {name: value for name, value in scores.items() if "/" in name} == {
        "ap50/a": 1,
        "ap50/b": 0,
    }
    assert "map_large" not in scores
    assert set(METRICS) <= set(TITLES)


def test_resampling_many_hits_takes_little_memory():
    row = [(20 * n, 0, 20 * n + 10, 10) for n in range(50)]
    outcome = judge([ranked(*row)] * 400, [boxes(*row)] * 400)
    tracemalloc.start()
    scores = outcome.score("map50", np.ones((400, 400)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(scores, 1)
    assert peak < 40e6  # One array of hits × resamples would be 64 MB.
