"""Tuning a logistic regression for AUC: `es.tune` against MLlib's CrossValidator, on the same folds."""

import os

from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks.harness import ROWS, report_ratio, start_spark, stored, timed
from evalspark import splits
from evalspark._selection.api import tune

TUNING_ROWS = ROWS // 10
RUNS = int(os.environ.get("BENCH_TUNING_RUNS", 1))
FEATURES = [f"x{index}" for index in range(10)]
PENALTIES = [0.001, 0.01, 0.1, 1.0]
SPLITTER = splits.KFold(3, key="id")
PARALLELISM = 2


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


def main() -> None:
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
    main()
