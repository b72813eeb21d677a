"""Point estimates beside MLlib and scikit-learn. Every peer's answers are checked against evalspark's.

Each of evalspark's three routes is timed on the same Parquet files, reading included.
"""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn import metrics

import evalspark as es
from benchmarks.data import BINARY, FOLDER, predictions
from benchmarks.harness import ROWS, report_ratio, start_spark, timed


class Routes:
    """The seconds that one call takes on each route."""

    def __init__(self, name: str, frame: DataFrame, **options: Any) -> None:
        def on(route: str, data: DataFrame | Path, engine: str) -> tuple[float, es.Evaluation]:
            return timed(f"{name}: {route}", partial(es.evaluate, data, engine=engine, **options), runs=5)

        self.frame, by_frame = on("Spark DataFrame", frame, "spark")
        self.files, by_files = on("Spark on files", FOLDER, "spark")
        self.local, by_process = on("in process", FOLDER, "local")
        self._results = by_frame, by_files, by_process

    def agree_with(self, answers: Mapping[str, float], **slice_values: str) -> None:
        for result in self._results:
            for name, answer in answers.items():
                if not math.isclose(value := result.slice(slice_values)[name], answer, rel_tol=1e-9):
                    raise SystemExit(f"{name} is {value}, but the peer says {answer}")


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


def auc_alone(data: DataFrame, small: DataFrame) -> None:
    timed("Spark sums label and score", lambda: data.agg(F.sum("y"), F.sum("score")).collect())
    ours = Routes("Exact AUC", data, metrics=["roc_auc"], **BINARY)
    mllib = BinaryClassificationEvaluator(labelCol="y", rawPredictionCol="score", numBins=0).evaluate
    theirs, answer = timed("Exact AUC: MLlib, numBins=0", lambda: mllib(data), runs=1, warm_up=lambda: mllib(small))
    ours.agree_with({"roc_auc": answer})
    report_ratio("Spark on files against MLlib", theirs / ours.files, at_least=80)


def all_binary(data: DataFrame, small: DataFrame) -> None:
    def collected(rows: DataFrame) -> dict[str, float]:
        return five_by_sklearn(rows.select("y", "score").toPandas())

    ours = Routes("All binary metrics and curves", data, **BINARY)
    name = "Five metrics: toPandas + scikit-learn"
    theirs, answers = timed(name, lambda: collected(data), runs=1, warm_up=lambda: collected(small))
    ours.agree_with(answers)
    report_ratio("Spark on files against toPandas", theirs / ours.files, at_least=10)


def sliced(data: DataFrame, small: DataFrame) -> None:
    def one_slice(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame([{"segment": rows["segment"].iloc[0], **five_by_sklearn(rows)}])

    def grouped(rows: DataFrame) -> pd.DataFrame:
        schema = (
            "segment string, roc_auc double, average_precision double, log_loss double, brier double, accuracy double"
        )
        return rows.select("segment", "y", "score").groupBy("segment").applyInPandas(one_slice, schema).toPandas()

    ours = Routes("The same, overall and in 100 slices", data, slices=["segment"], **BINARY)
    name = "Five metrics, 100 slices: applyInPandas + scikit-learn"
    theirs, answers = timed(name, lambda: grouped(data), runs=1, warm_up=lambda: grouped(small))
    for segment, row in answers.set_index("segment").iterrows():
        ours.agree_with(row.to_dict(), segment=segment)
    report_ratio("Spark on files against applyInPandas", theirs / ours.files, at_least=4)


def regression(data: DataFrame, small: DataFrame) -> None:
    def four_calls(rows: DataFrame) -> dict[str, float]:
        evaluator = RegressionEvaluator(labelCol="amount", predictionCol="estimate")
        return {name: evaluator.evaluate(rows, {evaluator.metricName: name}) for name in ("mse", "rmse", "mae", "r2")}

    ours = Routes(
        "All regression metrics", data, task="regression", label="amount", prediction="estimate", charts=False
    )
    name = "mse, rmse, mae and r2: MLlib"
    theirs, answers = timed(name, lambda: four_calls(data), runs=1, warm_up=lambda: four_calls(small))
    ours.agree_with(answers)
    report_ratio("Spark on files against MLlib", theirs / ours.files, at_least=20)


def main() -> None:
    spark = start_spark()
    # The slow peers warm up on a twentieth of the rows.
    data, small = predictions(spark), predictions(spark, ROWS // 20)
    for section in (auc_alone, all_binary, sliced, regression):
        section(data, small)


if __name__ == "__main__":
    main()
