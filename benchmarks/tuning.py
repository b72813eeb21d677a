"""Tuning for AUC on the same folds: `es.tune` against MLlib's CrossValidator, and in process against GridSearchCV."""

import os
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import ROWS, report_ratio, start_spark, stored, timed
from evalspark import splits
from evalspark._selection.api import tune

TUNING_ROWS = ROWS // 10
RUNS = int(os.environ.get("BENCH_TUNING_RUNS", 1))
FEATURES = [f"x{index}" for index in range(10)]
PENALTIES = [0.001, 0.01, 0.1, 1.0]
SPLITTER = splits.KFold(3, key="id")
PARALLELISM = 2
IN_PROCESS_ROWS = ROWS // 100
BOOSTER = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
GRID = {"learning_rate": [0.03, 0.1, 0.3], "max_leaf_nodes": [15, 63]}


def table(spark: SparkSession) -> DataFrame:
    # Spark adds the partition's number to a seed, so the seeds are far apart.
    noise = [F.randn(1_000 * index) for index in range(len(FEATURES) + 1)]
    # The shared term correlates the features, so that the penalty changes the ranking.
    rows = spark.range(TUNING_ROWS, numPartitions=4).withColumn("shared", noise[-1])
    rows = rows.select("id", *((own + F.col("shared")).alias(name) for own, name in zip(noise, FEATURES, strict=False)))
    margin = sum((F.col(name) * (-1) ** index / (index + 1) for index, name in enumerate(FEATURES)), F.lit(0.0))
    return rows.withColumn("label", (F.rand(99_000) < 1 / (1 + F.exp(-margin))).cast("double"))


def with_evalspark(data: DataFrame) -> list[float]:
    search = tune(
        LogisticRegression(),
        data,
        grid={"regParam": PENALTIES},
        metric="roc_auc",
        splitter=SPLITTER,
        task="binary",
        label="label",
        features=FEATURES,
        parallelism=PARALLELISM,
        progress=False,
    )
    return list(search.trials.sort_values("trial")["score"])


def with_mllib(data: DataFrame) -> list[float]:
    estimator = LogisticRegression()
    validator = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=ParamGridBuilder().addGrid(estimator.regParam, PENALTIES).build(),
        evaluator=BinaryClassificationEvaluator(),
        numFolds=SPLITTER.k,
        foldCol="fold",
        parallelism=PARALLELISM,
    )
    assembled = VectorAssembler(inputCols=FEATURES, outputCol="features").transform(SPLITTER.assign(data))
    return validator.fit(assembled.select("features", "label", "fold")).avgMetrics


def in_process() -> None:
    """Both use every core. `es.tune` always scores the training rows too, which GridSearchCV does only if asked."""
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.normal(size=(IN_PROCESS_ROWS, len(FEATURES))), columns=FEATURES)
    margin = rows["x0"] * rows["x1"] + np.sin(3 * rows["x2"]) + generator.logistic(size=len(rows))
    rows = rows.assign(id=range(len(rows)), label=(margin > 0).astype(int))
    folds = [(fold.train["id"].to_numpy(), fold.test["id"].to_numpy()) for fold in SPLITTER.split(rows)]

    def with_grid_search(train_scores: bool) -> list[float]:
        search = GridSearchCV(BOOSTER, GRID, scoring="roc_auc", cv=folds, n_jobs=-1, return_train_score=train_scores)
        return list(search.fit(rows[FEATURES], rows["label"]).cv_results_["mean_test_score"])

    def with_tune(data: pd.DataFrame) -> list[float]:
        setup: dict[str, Any] = {"task": "binary", "label": "label", "features": FEATURES, "progress": False}
        search = tune(BOOSTER, data, grid=GRID, metric="roc_auc", splitter=SPLITTER, **setup)
        return list(search.trials.sort_values("trial")["score"])

    print(f"Tuning boosted trees in process: 6 candidates, {SPLITTER.k} folds, {len(rows):,} rows, with a refit")
    # The two share their workers, which the first warm-up starts.
    ours, found = timed("es.tune", lambda: with_tune(rows), RUNS, lambda: with_tune(rows[:2_000]))
    theirs, expected = timed("GridSearchCV(n_jobs=-1)", lambda: with_grid_search(False), RUNS, lambda: None)
    alike, _ = timed("GridSearchCV with train scores", lambda: with_grid_search(True), RUNS, lambda: None)
    if not np.allclose(found, expected, rtol=0, atol=1e-9):
        raise SystemExit(f"The answers differ: {found} against {expected}")
    report_ratio("es.tune's time over GridSearchCV's", ours / theirs, at_most=1.3)
    report_ratio("The same, with train scores in both", ours / alike, at_most=1.3)


def on_spark() -> None:
    spark = start_spark()
    data = stored(spark, f"tuning-{TUNING_ROWS}", lambda: table(spark))
    sample = data.where(F.col("id") % 10 == 0)
    print(f"Tuning for AUC: {len(PENALTIES)} candidates, {SPLITTER.k} folds, {TUNING_ROWS:,} rows, with a refit")
    theirs, expected = timed("MLlib CrossValidator", lambda: with_mllib(data), RUNS, lambda: with_mllib(sample))
    ours, found = timed("es.tune", lambda: with_evalspark(data), RUNS, lambda: with_evalspark(sample))
    # MLlib's evaluator bins the scores, so its AUC is close rather than exact.
    worst = max(abs(one - other) for one, other in zip(found, expected, strict=True))
    if worst > 1e-4 or found.index(max(found)) != expected.index(max(expected)):
        raise SystemExit(f"The answers differ: {found} against {expected}")
    print(f"  The scores agree to {worst:.1e}")
    report_ratio("es.tune against CrossValidator", theirs / ours, at_least=1.5)


if __name__ == "__main__":
    in_process()
    on_spark()
