"""Custom metrics that are Python functions, against the same arithmetic on the whole frame."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalspark as es
from tests.engine import local

BINARY = {"task": "binary", "label": "y", "metrics": []}
CUSTOM = {
    "lost": {"mean": lambda label, score, threshold, amount: label * (score < threshold) * amount, "better": "lower"},
    "caught": {
        "numerator": lambda label, score, amount, cut=0.5: label * (score >= cut) * amount,
        "denominator": lambda label, amount: label * amount,
        "better": "higher",
    },
    "german": lambda land, label: (land == "DE") & (label == 1),
}


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    columns = {"p": random.random(500), "q": random.random(500), "w": random.random(500) + 0.5}
    columns |= {"y": random.integers(0, 2, 500).astype("int8"), "amount": random.integers(1, 120, 500).astype("int8")}
    return pd.DataFrame(columns | {"land": random.choice(["DE", "FR"], 500)})


def lost(rows, score="p"):
    return rows["y"] * (rows[score] < 0.5) * rows["amount"].astype(float)


def assert_right(result, rows):
    at_stake = (rows["y"] * rows["amount"].astype(float) * rows["w"]).sum()
    assert result["lost"] == pytest.approx(np.average(lost(rows), weights=rows["w"]))
    assert result["caught"] == pytest.approx(1 - (lost(rows) * rows["w"]).sum() / at_stake)
    assert result["german"] == pytest.approx(np.average(rows.eval("land == 'DE' and y == 1"), weights=rows["w"]))


def test_a_function_has_weights_and_slices_however_the_rows_are_divided(rows, tmp_path):
    options = {**BINARY, "score": "p", "weight": "w", "custom": CUSTOM, "slices": ["land"]}
    rows.to_csv(tmp_path / "a.csv", index=False)
    for result in (local.evaluate(rows, **options), es.evaluate(tmp_path / "a.csv", **options)):
        assert result.engine == "local"
        assert_right(result, rows)
        assert_right(result.slice(land="DE"), rows[rows["land"] == "DE"])


def test_a_function_gives_the_same_on_spark_and_beside_sql(spark, rows, tmp_path):
    rows.to_parquet(tmp_path / "a.parquet")
    options = {**BINARY, "score": "p", "weight": "w"}
    assert_right(es.evaluate(tmp_path / "a.parquet", engine="spark", custom=CUSTOM, **options), rows)
    mixed = CUSTOM | {"german": "land = 'DE' and {label} = 1"}
    assert_right(es.evaluate(spark.read.parquet(str(tmp_path / "a.parquet")), custom=mixed, **options), rows)


def test_each_model_of_a_comparison_gets_its_own_score(rows):
    found = local.compare(rows, **BINARY, models=["p", "q"], custom=CUSTOM)
    difference = found.differences.set_index("metric").loc["lost"]
    assert difference["difference"] == pytest.approx((lost(rows, "q") - lost(rows)).mean())
    assert difference["p_value"] == pytest.approx(stats.ttest_rel(lost(rows, "q"), lost(rows)).pvalue, abs=0.005)
    assert any("'german'" in note and "'lost'" not in note for note in found["q"].notes)


def test_a_result_is_stored_without_its_functions(rows):
    result = es.evaluate(rows, **BINARY, score="p", custom=CUSTOM)
    for stored in (es.Evaluation.from_json(result.to_json()), pickle.loads(pickle.dumps(result))):
        assert repr(stored) == repr(result)
    assert result.options["custom"]["german"] == "a function of land, label"


def test_narrow_integers_do_not_overflow_and_dropped_rows_are_not_seen(rows):
    data = rows.assign(y=rows["y"].astype("boolean").mask(rows.index < 10))
    custom = {"square": lambda label, amount: ~label * amount * amount}
    result = es.evaluate(data, **BINARY, score="p", custom=custom, on_invalid="drop")
    assert result["square"] == pytest.approx(((1 - rows["y"]) * rows["amount"].astype(float) ** 2)[10:].mean())


def test_score_arrays_arrive_as_a_matrix():
    data = {"y": [0, 1, 2], "p": [[0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.4, 0.4, 0.2]]}
    custom = {"sure": lambda score: score.max(axis=1)}
    assert es.evaluate(data, task="multiclass", label="y", score="p", custom=custom)["sure"] == pytest.approx(1.7 / 3)


def test_a_nightly_job_in_python_can_gate_a_function(rows, tmp_path):
    rows.assign(day="2026-03-01").to_parquet(tmp_path / "a.parquet")
    job = {"name": "j", "input": str(tmp_path / "a.parquet"), "window": {"time": "day"}}
    job |= {"evaluate": {**BINARY, "score": "p", "custom": CUSTOM}, "gates": [{"metric": "lost", "max": 1}]}
    run = es.run_nightly(job | {"output": {"history": str(tmp_path / "h")}}, "2026-03-01")
    assert (run.verdict, run.result.engine, run.result["lost"]) == ("fail", "local", pytest.approx(lost(rows).mean()))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda score: (score - score.mean()) ** 2, "another value alone"),
        (lambda score: score > np.quantile(score, 0.99), "another value alone"),
        (lambda label, score: np.mean(label - score), "one number for each row"),
        (lambda land: land + 1, "failed with TypeError"),
        (lambda amuont: amuont, "Did you mean 'amount'"),
        (lambda prediction: prediction, "has only label, score, threshold"),
        (lambda *columns: 1, "names no column"),
    ],
)
def test_a_function_that_cannot_give_the_right_answer_is_refused(rows, function, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate(rows, **BINARY, score="p", custom={"mine": function})


def test_numpy_hides_no_wrong_value(tmp_path):
    rows = pd.DataFrame({"y": [0, 1], "p": [0.2, 0.9], "n": np.uint64([1, 3]), "dose": [0.5, 1.5]})
    custom = {"signed": lambda n: n - 4, "masked": lambda n: np.ma.log(n - 2)}
    result = es.evaluate(rows, **BINARY, score="p", custom=custom)
    assert result["signed"] == -2
    assert np.isnan(result["masked"])

    rows.to_csv(tmp_path / "a.csv")
    sliced = {**BINARY, "score": "p", "slices": ["dose"]}
    assert es.evaluate(tmp_path / "a.csv", **sliced, custom={"low": lambda dose: dose == "0.5"})["low"] == 0.5
    # NumPy 1.23 swallows the error, and gives one value for the whole comparison.
    with pytest.raises(es.InputError, match=r"Quote the number|returned the shape"):
        es.evaluate(tmp_path / "a.csv", **sliced, custom={"low": lambda dose: dose != 0.5})
