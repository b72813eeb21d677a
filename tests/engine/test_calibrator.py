"""The isotonic map that a result reads from its ROC hull."""

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression

import evalspark as es
from tests.engine import local

BINARY = {"task": "binary", "label": "y", "score": "s"}


def scored_rows(seed, size=400):
    random = np.random.default_rng(seed)
    score = random.random(size).round(random.choice([1, 2, 12]))
    label = random.random(size) < score ** random.choice([0.1, 1, 3])
    return {"y": label, "s": score, "w": random.lognormal(size=size), "g": random.integers(2, size=size)}


@pytest.mark.parametrize("seed", range(8))
def test_the_map_is_scikit_learn_s_isotonic_regression(seed):
    rows = scored_rows(seed)
    result = local.evaluate(rows, **BINARY, weight="w", slices=["g"])
    stored = es.Evaluation.from_json(result.to_json())
    for part, own in ((stored, rows["g"] >= 0), (result.slice(g=1), rows["g"] == 1)):
        score, label, weight = (rows[name][own] for name in "syw")
        expected = IsotonicRegression().fit_transform(score, label, sample_weight=weight)
        np.testing.assert_allclose(part.calibrator()(score), expected, rtol=0, atol=1e-9)
        assert part.calibrator().table["weight"].sum() == pytest.approx(weight.sum())


def test_new_scores_take_the_step_below_them():
    calibrate = es.evaluate({"y": [0, 1, 0, 1], "s": [-2, 0, 1, 5]}, **BINARY).calibrator()
    np.testing.assert_array_equal(calibrate([-9, -1, 4, 9, None]), [0, 0, 0.5, 1, np.nan])
    assert calibrate(0.5) == 0.5


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_maps_to_itself(label):
    assert es.evaluate({"y": [label] * 2, "s": [0.2, 0.7]}, **BINARY).calibrator()(0.5) == label


def test_a_result_with_no_hull_says_how_to_get_one():
    with pytest.raises(es.InputError, match="charts=True"):
        es.evaluate(scored_rows(0), **BINARY, metrics=["brier"]).calibrator()
