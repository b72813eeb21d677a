"""What only real Spark can show: projection, shuffles, scans and the state of the session."""

import datetime
import decimal
import re

import numpy as np
import pandas as pd
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import evalspark as es
from evalspark._api import evaluate_groups
from evalspark._engine import job as _evaluation
from evalspark._io.spark.frames import from_pandas
from evalspark._kernels.spec import Sizes
from evalspark._kernels.wire import addresses
from tests.engine import local
from tests.engine.reference import TASKS, answers, assert_same, delong, names, table

BINARY = {"task": "binary", "label": "y", "score": "s"}


@pytest.fixture(scope="module")
def rows():
    return table(0, 600, levels=30)


@pytest.fixture(scope="module")
def data(spark, rows, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("predictions") / "table")
    from_pandas(rows, spark).repartition(2).write.parquet(path)
    return spark.read.parquet(path)


@pytest.fixture
def many_ranges(monkeypatch):
    monkeypatch.setattr(_evaluation, "SIZES", Sizes(100, 400, 1 << 20, 250, 30))


@pytest.mark.parametrize("task", TASKS)
def test_every_metric_agrees_with_the_reference_across_ranges_and_empty_partitions(data, rows, task, monkeypatch):
    monkeypatch.setattr(_evaluation, "SIZES", Sizes(100, 200, 1 << 20, 590 if task == "multiclass" else 250, 30))
    options = {"weight": "w", "slices": ["g"], "metrics": names(task), "baseline": True, **TASKS[task]}
    result = es.evaluate(data.repartition(4, "g"), **options)
    for own, part in [(result, rows), (result.slice(g="a"), rows[rows["g"] == "a"])]:
        expected = answers(task, part, "w")
        assert {name: own[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert_same(result, local.evaluate(rows, **options))


def test_paired_delong_survives_two_shuffles(data, rows, many_ranges):
    comparison = es.compare(data, task="binary", label="y", models={"old": "s", "new": "s2"}, metrics=["roc_auc"])
    (old, new), covariance = delong(*(rows[name].to_numpy() for name in ("y", "s", "s2")))
    margin = 1.959963984540054 * (covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]) ** 0.5
    assert comparison.differences["upper"][0] == pytest.approx(new - old + margin, abs=1e-12)


def test_skewed_losses_and_clustered_deciles_have_the_bounds_that_they_have_in_process(data, rows, many_ranges):
    skewed = {"task": "regression", "label": "w", "models": ["s", "s2"], "slices": ["g"], "metrics": ["rmse", "r2"]}
    found, expected = (es.compare(each, charts=False, **skewed) for each in (data, rows))
    assert_same(found, expected, ("value", "lower", "upper", "note"))
    pd.testing.assert_frame_equal(found.differences, expected.differences)
    pd.testing.assert_frame_equal(found["s"].disparity("g"), expected["s"].disparity("g"))
    clustered = {"confidence": 0.95, "cluster": "c", "weight": "w", "metrics": ["accuracy"], "charts": True, **BINARY}
    found, expected = (es.evaluate(each, **clustered) for each in (data, rows))
    assert_same(found, expected)
    pd.testing.assert_frame_equal(found.curve("calibration_deciles"), expected.curve("calibration_deciles"))


def test_clustered_bounds_depend_on_the_seed_but_not_on_partitions_or_integer_width(data):
    options = {"confidence": 0.95, "cluster": "c", "metrics": ["roc_auc", "f1", "log_loss"], **BINARY}
    first = es.evaluate(data, **options)
    assert_same(first, es.evaluate(data.withColumn("c", F.col("c").cast("int")).repartition(3), **options))
    many = data.withColumn("c", F.when(F.col("c") > 0, F.col("w")))
    seeded = [es.evaluate(many, seed=seed, **{**options, "metrics": ["brier"]}) for seed in (0, 1)]
    assert seeded[0].interval("brier") != seeded[1].interval("brier")
    assert "cluster is null" in seeded[0].notes[0]


@pytest.mark.parametrize(
    ("options", "scans"),
    [
        ({**TASKS["regression"], "charts": False, "slices": ["g", "k", ["g", "y"]]}, 1),
        ({**TASKS["regression"], "baseline": True, "confidence": 0.95}, 2),
        ({**BINARY, "metrics": ["f1", "log_loss", "ece"], "slices": ["g"]}, 1),
        ({**BINARY, "metrics": ["roc_auc"]}, 2),
        ({**TASKS["multiclass"], "slices": ["g", ["g", "y"]], "confidence": 0.95, "cluster": "c", "baseline": True}, 2),
        (
            {
                "task": "binary",
                "label": "y",
                "models": ["s", "s2", "w"],
                "slices": ["g"],
                "custom": {"x": "t * {score}"},
            },
            2,
        ),
    ],
)
def test_scans_do_not_grow_with_metrics_slices_or_models(data, count_scans, options, scans):
    watched, counted = count_scans(data)
    (es.compare if "models" in options else es.evaluate)(watched, **options)
    assert counted() == scans


@pytest.mark.ansi
def test_mllib_vectors_are_taken_as_they_are(spark):
    vectors = [Vectors.dense([0.7, 0.2, 0.1]), Vectors.sparse(3, {1: 1.0}), Vectors.sparse(3, {0: 0.6, 2: 0.4}), None]
    data = spark.createDataFrame(list(zip([0.0, 1.0, 2.0, 1.0], vectors, strict=True)), ["label", "probability"])
    options = {"task": "multiclass", "label": "label", "score": "probability", "metrics": ["log_loss", "accuracy"]}
    result = es.evaluate(data, on_invalid="drop", **options)
    assert (result["log_loss"], result["accuracy"]) == pytest.approx((-np.log(0.7 * 0.4) / 3, 2 / 3))
    assert result.dropped_by_cause == {"probability is null": 1}


@pytest.mark.ansi
def test_any_number_type_and_any_slice_type_work(spark):
    moment = datetime.datetime(2026, 3, 29, 1, 30, tzinfo=datetime.timezone.utc)
    schema = "y boolean, s decimal(5,2), w tinyint, day date, at timestamp, f float, price decimal(5,2), flag boolean"
    shared = (moment.date(), moment, 0.1, decimal.Decimal("2.50"), None)
    data = spark.createDataFrame(
        [(True, decimal.Decimal("0.75"), 3, *shared), (False, decimal.Decimal("0.5"), 1, *shared)], schema
    )
    result = es.evaluate(data, weight="w", slices=["day", "at", "f", "price", "flag"], metrics=["brier"], **BINARY)
    assert result.slices[1:] == ["day=2026-03-29", "at=2026-03-29T01:30:00+00:00", "f=0.1", "price=2.5", "flag=null"]
    assert result.slice(at=moment)["brier"] == result.slice(day=moment.date())["brier"] == (3 * 0.0625 + 0.25) / 4
    assert result.classes == [True, False]


@pytest.mark.ansi
def test_integers_cannot_overflow(spark):
    data = spark.createDataFrame([(2**31 - 1, -(2**31)), (2**31 - 1, -(2**31))], "y int, p int")
    assert es.evaluate(data, task="regression", label="y", prediction="p", metrics=["mse"])["mse"] == (2.0**32 - 1) ** 2


def test_a_pandas_frame_is_converted_and_score_columns_can_be_listed(spark, rows):
    frame = rows.assign(g=rows["g"].astype("category"), k=rows["k"].astype("uint8"), mixed=[1, "a"] * 300)
    frame[list("abde")] = np.stack(rows["v"])
    result = es.evaluate(
        frame, task="multiclass", label="k", score=list("abde"), slices=["g"], metrics=["log_loss"], engine="spark"
    )
    assert result["log_loss"] == pytest.approx(answers("multiclass", rows)["log_loss"])
    with pytest.raises(es.InputError, match="a dict of arrays or a path"):
        es.evaluate([1, 2], **BINARY)


@pytest.mark.ansi
def test_custom_metrics_follow_each_model_and_names_stay_names(data, rows):
    odd = "a`b.{c} 'd'"
    renamed = data.withColumnRenamed("p2", odd).withColumnRenamed("g", "x) or (1")
    custom = {"over": "if('{score}' = '{' || 'score}', {prediction} > {label}, null)", "holes": "nullif(k, 0)"}
    comparison = es.compare(
        renamed, task="regression", label="t", models=["p", odd], metrics=["mae"], custom=custom, slices=["x) or (1"]
    )
    part = rows[rows["g"] == "b"]
    assert comparison[odd].slice({"x) or (1": "b"})["over"] == pytest.approx((part["p2"] > part["t"]).mean())
    row = comparison.differences.set_index("metric").loc["over"].iloc[0]
    assert (
        row["lower"]
        < row["difference"]
        == pytest.approx((rows["p2"] > rows["t"]).mean() - (rows["p"] > rows["t"]).mean())
    )
    assert f"{(rows['k'] == 0).sum()} rows have a null" in comparison["p"].metrics["note"][2]
    assert "'holes'" in comparison.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("avg(s)", "one value for each row"),
        ("explode(array(1, 2))", "one value for each row"),
        ("s +", "not a SQL expression"),
        ("nothing", "nothing"),
        ("g", "gives string"),
        ("{prediction}", "has only {label}, {score}, {threshold}"),
    ],
)
def test_an_unfit_custom_expression_is_refused(data, text, message):
    with pytest.raises(es.InputError, match=re.escape(message)):
        es.evaluate(data, custom={"mine": text}, **BINARY)


def test_groups_are_evaluated_as_tables_of_their_own(data, rows):
    options = {"metrics": ["roc_auc", "f1"], "slices": ["g"], "confidence": 0.9, **BINARY}
    groups = evaluate_groups(data, ["k"], **options)
    assert list(groups) == [(0,), (1,), (2,), (3,)]
    assert_same(groups[2,], local.evaluate(rows[rows["k"] == 2], **options))


def test_to_spark_has_the_metrics_with_null_for_nan(spark):
    result = local.evaluate({"y": [1, 1], "s": [0.2, 0.9]}, metrics=["roc_auc", "recall"], **BINARY)
    schema = "metric string, value double, rows long, method string"
    expected = spark.createDataFrame([("roc_auc", None, 2, None), ("recall", 0.5, 2, None)], schema)
    assert_df_equality(result.to_spark().select(expected.columns), expected)
    assert result.to_spark().columns == list(result.metrics)


def test_the_session_is_left_as_it_was(spark, data):
    def state():
        return spark.sql("SET").collect(), spark.catalog.listTables()

    before = state()
    es.evaluate(data, metrics=["roc_auc"], **BINARY)
    assert state() == before


def test_each_range_has_a_partition_to_itself(spark):
    frame = from_pandas(pd.DataFrame({"address": np.int32(addresses(37))}), spark)
    assert [row[0] for row in frame.select(F.pmod(F.hash("address"), F.lit(37))).collect()] == list(range(37))


def test_timestamp_slices_are_in_utc_whatever_the_sessions_zone(spark, set_conf):
    set_conf("spark.sql.session.timeZone", "GMT+08:00")
    data = spark.sql("SELECT 1 AS y, 0.5 AS s, TIMESTAMP'2026-01-01 08:00:00' AS at")
    assert es.evaluate(data, slices=["at"], metrics=["brier"], **BINARY).slices[1] == "at=2026-01-01T00:00:00+00:00"


def test_pandas_buckets_become_text_and_other_odd_columns_are_named(spark):
    frame = pd.DataFrame({"cut": pd.cut([1, 5], [0, 2]), "month": pd.period_range("2026-01", periods=2, freq="M")})
    assert [tuple(row) for row in from_pandas(frame, spark).collect()] == [("(0, 2]", "2026-01"), (None, "2026-02")]
    with pytest.raises(es.InputError, match="Column 'z' cannot be read"):
        from_pandas(pd.DataFrame({"z": [1j]}), spark)


def test_a_custom_expression_that_fails_on_a_row_is_explained(data, set_conf):
    set_conf("spark.sql.ansi.enabled", "true")
    with pytest.raises(es.InputError, match="failed on some row"):
        es.evaluate(data, metrics=[], custom={"ratio": "s / k"}, **BINARY)


def test_an_id_slice_stops_the_scan_of_a_large_table(spark):
    name = 'user "id" é\\'
    label = F.when(F.col("id") < 6_000_000, F.col("id") % 2).otherwise(F.raise_error("the scan went on"))
    data = spark.range(10_000_000, numPartitions=10).select(label.alias("y"), F.col("id").alias(name))
    with pytest.raises(es.InputError, match=f"^Slicing by {re.escape(repr(name))} .*wider bins.$"):
        es.evaluate(data, task="binary", label="y", prediction="y", slices=[name])
