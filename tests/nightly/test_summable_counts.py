"""The counts in history, summed over nights with plain SQL, against scikit-learn on all those nights' rows."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics as sk

import evalspark as es

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]
GUIDE = (Path(__file__).parents[2] / "docs/guides/history.md").read_text(encoding="utf-8")
# The guide's query for a BI tool, with the name that the job has here.
SQL = GUIDE.split("```sql")[1].split("```")[0].replace("'fraud'", "'churn'")


def assert_as_sklearn(found, rows, weight=None):
    groups = {"overall": rows, **{f"country={name}": own for name, own in rows.groupby("country")}}
    assert sorted(found["slice"]) == sorted(groups)
    for row in found.itertuples():
        own = groups[row.slice]
        y, called, weights = own["y"], own[row.model or "p"] >= 0.5, own[weight] if weight else None
        rates = [rate(y, called, sample_weight=weights) for rate in (sk.precision_score, sk.recall_score, sk.f1_score)]
        assert [row.precision_, row.recall, row.f1] == pytest.approx(rates)
        assert row.accuracy == pytest.approx(sk.accuracy_score(y, called, sample_weight=weights))
        assert row.positives == pytest.approx((y * (1 if weights is None else weights)).sum())


def queried(history):
    """The table's own files, as a BI tool sees them. No run was replaced, so all of them count."""
    with closing(sqlite3.connect(":memory:")) as database:
        rows = pd.read_parquet(history, columns=["name", "run_date", "model", "slice", "metric", "value"])
        rows.astype({"name": str, "run_date": str}).to_sql("history", database)
        return pd.read_sql(SQL, database)


def test_a_table_of_the_first_format_takes_counts_beside_its_old_runs(job, predictions):
    history = shutil.copytree(Path(__file__).with_name("history-format-1"), job["output"]["history"])
    old = es.read_history(history)
    job["evaluate"]["slices"] = ["country"]
    for day in DAYS:
        es.run_nightly(job, day)
    assert_as_sklearn(found := queried(history), predictions[:1200])
    assert set(found["runs"]) == {3}
    pd.testing.assert_frame_equal(es.read_history(history, start="2026-12-01"), old)
    assert set(es.read_history(history, end="2026-03-31")["metric"]) == {"accuracy"}
    assert set(es.read_history(history, view="counts")["run_date"].astype(str)) == set(DAYS)


def test_each_model_has_its_own_sums_of_weights(job, predictions):
    job["evaluate"] = {"task": "binary", "label": "y", "models": ["p", "noise"], "weight": "id", "slices": "country"}
    for day in DAYS[:2]:
        es.run_nightly(job, day)
    found = queried(job["output"]["history"])
    for model in ("p", "noise"):
        assert_as_sklearn(found[found["model"] == model], predictions[:800], "id")


def test_each_class_has_counts_though_a_night_lacks_it(job, predictions, save):
    rows = predictions[:800].assign(y=lambda rows: rows["y"] + (rows["id"] > 700), guess=lambda rows: rows["id"] % 2)
    job |= {"input": save(rows, "classes"), "evaluate": {"task": "multiclass", "label": "y", "prediction": "guess"}}
    for day in DAYS[:2]:
        es.run_nightly(job, day)
    sums = es.read_history(job["output"]["history"], view="counts").groupby(["metric", "class"])["value"].sum()
    _, fp, fn, tp = sk.multilabel_confusion_matrix(rows["y"], rows["guess"]).reshape(-1, 4).T
    for name, wanted in {"tp": tp, "fp": fp, "fn": fn, "positives": tp + fn}.items():
        assert sums[f"count/{name}"].to_dict() == dict(zip("012", wanted, strict=True))


def test_scores_with_no_threshold_have_only_positives(job, predictions, save):
    job["input"] = save(predictions.assign(p=predictions["p"] * 100), "points")
    job["evaluate"]["metrics"] = ["roc_auc"]
    es.run_nightly(job, DAYS[0])
    counts = es.read_history(job["output"]["history"], view="counts")
    assert counts[["metric", "value"]].to_numpy().tolist() == [["count/positives", predictions["y"][:400].sum()]]


def test_the_query_runs_on_spark(spark, job, predictions):
    job["evaluate"]["slices"] = ["country"]
    es.run_nightly(job, DAYS[0])
    spark.read.parquet(job["output"]["history"]).createOrReplaceTempView("history")
    try:
        assert_as_sklearn(pd.DataFrame([row.asDict() for row in spark.sql(SQL).collect()]), predictions[:400])
    finally:
        spark.catalog.dropTempView("history")
