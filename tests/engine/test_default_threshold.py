"""The default threshold is for probabilities."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import evalspark as es

BINARY = {"task": "binary", "label": "y"}
REMEDY = "needs a threshold, such as 50"


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    p = random.random(400)
    columns = {"y": (random.random(400) < p) * 1, "p": p, "g": np.arange(400) % 2}
    return pd.DataFrame(columns).assign(percent=100 * p, margin=(p - 0.5) / 10, overshoot=1.04 * p - 0.02)


@pytest.mark.parametrize("score", ["percent", "margin"])
def test_only_the_metrics_that_need_a_threshold_are_undefined(rows, score):
    custom = {"flagged": lambda score, threshold: score >= threshold, "level": lambda score: score}
    options = {"costs": {"fp": 1, "fn": 2}, "custom": custom, "slices": ["g"], "confidence": 0.95, "baseline": True}
    result = es.evaluate(rows, **BINARY, score=score, **options)
    result = es.Evaluation.from_json(result.to_json())
    table = result.metrics[result.metrics["metric"].isin(["accuracy", "recall", "mcc", "cost", "flagged"])]
    assert table[["value", "lower", "upper"]].isna().all(axis=None)
    assert table["note"].str.contains(REMEDY).all()
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(rows["y"], rows[score]))
    assert result["level"] == pytest.approx(rows[score].mean())
    precision, recall, _ = metrics.precision_recall_curve(rows["y"], rows[score])
    assert result.best_threshold("f1").value == pytest.approx(max(2 * precision * recall / (precision + recall)))
    assert result.disparity("g", metrics="selection_rate")["value"].isna().all()
    assert result.against_constant.set_index("metric").loc["accuracy", "p_value"].isna().all()
    assert result.per_class()["recall"].isna().all()
    with pytest.raises(es.InputError, match=REMEDY):
        result.confusion_matrix()


@pytest.mark.parametrize(("score", "threshold"), [("percent", 0.5), ("percent", 50), ("overshoot", None)])
def test_a_given_threshold_holds_and_the_default_allows_a_little_overshoot(rows, score, threshold):
    result = es.evaluate(rows, **BINARY, score=score, threshold=threshold)
    assert result["recall"] == pytest.approx(metrics.recall_score(rows["y"], rows[score] >= (threshold or 0.5)))


def test_a_report_shows_no_decision_that_was_not_made(rows, tmp_path):
    es.evaluate(rows, **BINARY, score="percent", slices=["g"]).to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Best F1" in page
    assert not [text for text in ("threshold 0.5", "In use", "Confusion matrix") if text in page]


def test_each_model_of_a_comparison_has_its_own_need(rows):
    models = {"p": "p", "percent": "percent", "cut": {"score": "percent", "threshold": 50}}
    comparison = es.compare(rows, **BINARY, models=models, metrics=["f1", "roc_auc"])
    f1 = comparison.differences.set_index(["metric", "model"]).loc["f1"]
    assert f1.loc["cut", "difference"] == 0
    assert f1.loc["percent", ["difference", "p_value", "better"]].isna().all()
    assert "undefined for percent" in f1.loc["percent", "note"]
    assert "Set threshold" in " ".join(repr(comparison).split())


def test_tags_need_a_threshold_too(rows):
    result = es.evaluate(rows, task="multilabel", label=["y", "g"], score=["percent", "margin"])
    assert np.isnan([result["f1_micro"], result["subset_accuracy"], result["hamming_loss"]]).all()
    assert result["roc_auc_macro"] == pytest.approx(
        metrics.roc_auc_score(rows[["y", "g"]], rows[["percent", "margin"]])
    )
    assert "Set threshold" in " ".join(repr(result).split())


def test_slices_are_not_searched_by_an_arbitrary_cut(rows):
    with pytest.raises(es.InputError, match=REMEDY):
        es.find_slices(rows, **BINARY, score="percent", columns=["g"], metric="error_rate")
