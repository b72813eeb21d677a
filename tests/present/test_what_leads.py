"""The options say which metric opens a report and orders its slices."""

import numpy as np
import pandas as pd
import pytest

import evalspark as es

random = np.random.default_rng(0)
RISK = random.beta(2, 5, 600)
ROWS = pd.DataFrame({"y": random.random(600) < RISK, "p": RISK, "g": random.integers(2, size=600)})
BINARY = {"task": "binary", "label": "y", "score": "p"}
COSTS = {"fp": 1, "fn": 3}


@pytest.mark.parametrize(
    ("options", "metric", "opening"),
    [
        ({}, "roc_auc", "ROC AUC is"),
        ({"costs": COSTS}, "min_cost", "Least cost is"),
        ({"costs": COSTS, "threshold": 0.5}, "cost", "Cost is"),
        ({"costs": COSTS, "metrics": ["brier", "cost"]}, "brier", "Brier is"),
        ({"custom": {"gap": {"mean": lambda label, score: abs(label - score), "better": "lower"}}}, "gap", "gap is"),
        ({"custom": {"level": lambda score: score}}, "roc_auc", "ROC AUC is"),
    ],
)
def test_one_metric_leads_even_once_stored(options, metric, opening):
    result = es.Evaluation.from_json(es.evaluate(ROWS, **BINARY, slices=["g"], **options).to_json())
    assert result._page().answers[0].title.startswith(opening)
    assert f"By g: {metric}, worst first" in str(result)


@pytest.mark.parametrize("others_have_intervals", [False, True])
def test_the_worst_slice_is_first_though_it_has_no_interval(others_have_intervals):
    series = np.repeat(np.arange(40), 50)
    rows = {"s": series, "y": np.zeros(2000), "p": np.cos(np.arange(2000)) * np.where(series == 39, 100, 1)}
    rows["unit"] = np.where(others_have_intervals & (series < 39), 100 + np.arange(2000), series)
    options = {"metrics": ["rmse"], "slices": ["s"], "cluster": "unit", "confidence": 0.95}
    text = str(es.evaluate(rows, task="regression", label="y", prediction="p", **options))
    assert text[text.index("s=", text.index("worst first")) :].startswith("s=39")


def test_a_doubt_names_its_metric_beside_a_clear_lead():
    page = es.evaluate(ROWS, **BINARY, metrics=["roc_auc", "accuracy"], baseline=True, confidence=0.95)._page()
    assert "clearly better" in page.answers[0].title
    assert [each.title for each in page.notices] == ["Not clearly better than a constant on accuracy."]


def test_two_classes_print_one_kappa():
    result = es.evaluate(ROWS, **BINARY)
    assert str(result).count("kappa") == 1
    assert result["kappa_linear"] == pytest.approx(result["kappa"])
    assert str(es.compare(ROWS, task="binary", label="y", models=["p", "g"])).count("kappa") == 1


def test_a_profit_beats_a_constant_that_makes_none():
    page = es.evaluate(ROWS, **BINARY, costs={"fp": 0, "fn": 3, "tn": -1}, baseline=True)._page()
    assert "better than the best constant's 0" in page.answers[0].title
