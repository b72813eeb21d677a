"""Point estimates beside MLlib, scikit-learn and rapidstats. Every peer's answers are checked against evalspark's."""

import math
from collections.abc import Mapping
from functools import partial

import pandas as pd
import polars as pl
import rapidstats
from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from sklearn import metrics

import evalspark as es
from benchmarks.data import predictions
from benchmarks.harness import DATA, ROWS, report_ratio, start_spark, timed, tuned_settings

binary = partial(es.evaluate, task="binary", label="y", score="score")


def agree(result: es.Evaluation, answers: Mapping[str, float]) -> None:
    for name, answer in answers.items():
        if not math.isclose(result[name], answer, rel_tol=1e-9):
            raise SystemExit(f"{name} is {result[name]}, but the peer says {answer}")


def five_by_sklearn(rows: pd.DataFrame) -> dict[str, float]:
    y, score = rows["y"].to_numpy(), rows["score"].to_numpy()
    matrix = metrics.confusion_matrix(y, score >= 0.5)
    return {
        "roc_auc": metrics.roc_auc_score(y, score),
        "average_precision": metrics.average_precision_score(y, score),
        "log_loss": metrics.log_loss(y, score),
        "brier": metrics.brier_score_loss(y, score),
        "accuracy": matrix.trace() / matrix.sum(),
    }


def auc_alone(spark: SparkSession, data: DataFrame, small: DataFrame) -> None:
    timed("Scan label and score (the floor)", lambda: data.agg(F.sum("y"), F.sum("score")).collect())
    auc = partial(binary, data, metrics=["roc_auc"])
    ours, result = timed("Exact AUC: evalspark", auc, runs=5)
    for key in tuned_settings():
        spark.conf.unset(key)
    timed("Exact AUC: evalspark, default Spark settings", auc)
    for key, value in tuned_settings().items():
        spark.conf.set(key, value)

    def single_node() -> float:
        rows = pl.read_parquet(DATA / f"predictions-{ROWS}" / "*.parquet", columns=["y", "score"])
        return float(rapidstats.metrics.roc_auc(rows["y"].cast(pl.Boolean), rows["score"]))

    agree(result, {"roc_auc": timed("Exact AUC: rapidstats, no Spark", single_node)[1]})
    mllib = BinaryClassificationEvaluator(labelCol="y", rawPredictionCol="score", numBins=0).evaluate
    theirs, answer = timed("Exact AUC: MLlib, numBins=0", lambda: mllib(data), runs=1, warm_up=lambda: mllib(small))
    agree(result, {"roc_auc": answer})
    report_ratio("exact AUC against MLlib", theirs / ours, at_least=35)
    # During the first calls the JVM is still compiling Spark's own code, on the same two cores.
    settled, _ = timed("Exact AUC: evalspark again, in the JVM that MLlib ran in", auc, runs=5)
    report_ratio("the same, for those later calls", theirs / settled, at_least=35)


def all_binary(data: DataFrame, small: DataFrame) -> None:
    def collected(rows: DataFrame) -> dict[str, float]:
        return five_by_sklearn(rows.select("y", "score").toPandas())

    ours, result = timed("All binary metrics and curves: evalspark", lambda: binary(data))
    name = "Five metrics: toPandas + scikit-learn"
    theirs, answers = timed(name, lambda: collected(data), runs=1, warm_up=lambda: collected(small))
    agree(result, answers)
    report_ratio("all binary metrics against toPandas", theirs / ours, at_least=3)


def sliced(data: DataFrame, small: DataFrame) -> None:
    def one_slice(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame([{"segment": rows["segment"].iloc[0], **five_by_sklearn(rows)}])

    def grouped(rows: DataFrame) -> pd.DataFrame:
        schema = (
            "segment string, roc_auc double, average_precision double, log_loss double, brier double, accuracy double"
        )
        return rows.select("segment", "y", "score").groupBy("segment").applyInPandas(one_slice, schema).toPandas()

    name = "All binary metrics and curves, overall and 100 slices: evalspark"
    ours, result = timed(name, lambda: binary(data, slices=["segment"]))
    name = "Five metrics, 100 slices: applyInPandas + scikit-learn"
    theirs, answers = timed(name, lambda: grouped(data), runs=1, warm_up=lambda: grouped(small))
    for segment, row in answers.set_index("segment").iterrows():
        agree(result.slice(segment=segment), row.to_dict())
    report_ratio("100 slices against applyInPandas", theirs / ours, at_least=1.3)


def regression(data: DataFrame, small: DataFrame) -> None:
    def four_calls(rows: DataFrame) -> dict[str, float]:
        evaluator = RegressionEvaluator(labelCol="amount", predictionCol="estimate")
        return {name: evaluator.evaluate(rows, {evaluator.metricName: name}) for name in ("mse", "rmse", "mae", "r2")}

    work = partial(es.evaluate, data, task="regression", label="amount", prediction="estimate", charts=False)
    ours, result = timed("All regression metrics: evalspark", work)
    name = "mse, rmse, mae and r2: MLlib"
    theirs, answers = timed(name, lambda: four_calls(data), runs=1, warm_up=lambda: four_calls(small))
    agree(result, answers)
    report_ratio("all regression metrics against MLlib", theirs / ours, at_least=5)


def main() -> None:
    spark = start_spark()
    # The slow peers warm up on a twentieth of the rows.
    data, small = predictions(spark), predictions(spark, ROWS // 20)
    auc_alone(spark, data, small)
    all_binary(data, small)
    sliced(data, small)
    regression(data, small)


if __name__ == "__main__":
    main()
