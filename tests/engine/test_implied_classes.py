"""What the columns' names and types say of the classes, where the call does not."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import evalspark as es

GRADES = ["low", "mid", "high"]
MULTICLASS = {"task": "multiclass", "label": "y"}
random = np.random.default_rng(0)
SCORES = random.dirichlet([1, 1, 1], 90)
TRUTH = (SCORES + 0.5 * random.random((90, 3))).argmax(axis=1)
ROWS = pd.DataFrame(SCORES, columns=GRADES).assign(
    y=np.take(GRADES, TRUTH), a=np.take(GRADES, SCORES.argmax(axis=1)), b="mid", vector=list(SCORES)
)
ORDERED = ROWS.assign(y=pd.Categorical(ROWS["y"], GRADES, ordered=True))
LOG_LOSS = metrics.log_loss(TRUTH, SCORES)


@pytest.mark.parametrize("suffix", ["", "csv", "jsonl"])
def test_a_list_of_models_may_hold_hard_classes_or_scores(suffix, tmp_path):
    data = str(tmp_path / f"rows.{suffix}") if suffix else ROWS
    if suffix:
        ROWS.to_csv(data) if suffix == "csv" else ROWS.to_json(data, orient="records", lines=True)
    models = ["a", "b"] if suffix == "csv" else ["a", "b", "vector"]
    found = es.compare(data, **MULTICLASS, models=models, classes=GRADES)
    expected = [metrics.accuracy_score(ROWS["y"], ROWS[name]) for name in "aba"]
    assert [found[name]["accuracy"] for name in models] == pytest.approx(expected[: len(models)])


@pytest.mark.parametrize("kind", ["pandas", "filtered", "polars"])
def test_an_ordered_categorical_gives_the_order(kind):
    data = es.read(ORDERED, where={"b": "mid"}) if kind == "filtered" else ORDERED
    if kind == "polars":
        pl = pytest.importorskip("polars")
        data = pl.DataFrame({"y": pl.Series(list(ROWS["y"]), dtype=pl.Enum(GRADES)), "a": list(ROWS["a"])})
    result = es.evaluate(data, **MULTICLASS, prediction="a")
    assert result.classes == GRADES
    kappa = metrics.cohen_kappa_score(ROWS["y"], ROWS["a"], labels=GRADES, weights="quadratic")
    assert result["kappa_quadratic"] == pytest.approx(kappa)


def test_cross_validation_takes_the_same_order():
    data = ORDERED.assign(y=ORDERED["y"].cat.add_categories("unused"))
    options = {"features": GRADES, "splitter": es.splits.KFold(2, key="low"), "metric": "kappa_linear"}
    implied = es.cross_validate(LogisticRegression(), data, **MULTICLASS, **options)
    listed = es.cross_validate(LogisticRegression(), ROWS, **MULTICLASS, **options, classes=GRADES)
    assert implied.folds["value"].tolist() == pytest.approx(listed.folds["value"].tolist())


@pytest.mark.parametrize(("data", "classes"), [(ROWS, sorted(GRADES)), (ORDERED, GRADES)], ids=["text", "ordered"])
def test_scores_named_after_the_classes_need_no_list(data, classes):
    result = es.evaluate(data, **MULTICLASS, score=sorted(GRADES))
    assert (result.classes, result["log_loss"]) == (classes, pytest.approx(LOG_LOSS))


def test_the_names_may_be_numbers_and_the_task_binary():
    numbered = pd.DataFrame(SCORES, columns=[3, 1, 2]).assign(y=np.take([3, 1, 2], TRUTH))
    assert es.evaluate(numbered, **MULTICLASS, score=["1", "2", "3"])["log_loss"] == pytest.approx(LOG_LOSS)
    rows = {"y": ["churn", "stay"], "churn": [0.8, 0.3], "stay": [0.2, 0.7]}
    assert es.evaluate(rows, task="binary", label="y", score=["churn", "stay"], positive="churn")["roc_auc"] == 1


@pytest.mark.parametrize("score", ["vector", ["low", "mid"]])
def test_scores_that_do_not_show_their_classes_are_refused(score):
    """scikit-learn's array would be in sorted order, and not in that of the categories."""
    with pytest.raises(es.InputError, match="Give the score's order with classes"):
        es.evaluate(ORDERED, **MULTICLASS, score=score)
