"""The generated predictions that the metric benchmarks read."""

from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks.harness import DATA, ROWS, stored

ROWS_PER_FILE = 2_500_000
FOLDER = DATA / f"predictions-{ROWS}"
BINARY: dict[str, Any] = {"task": "binary", "label": "y", "score": "score"}


def probability(logit: Column) -> Column:
    return 1 / (1 + F.exp(-logit))


def generated(spark: SparkSession, rows: int, files: int | None = None) -> DataFrame:
    """20% positives, two models with distinct scores, 100 text slices, 20 rows a user, and a positive amount."""
    base = spark.range(rows, numPartitions=files or max(2, rows // ROWS_PER_FILE)).select(
        (F.rand(1) < 0.2).cast("int").alias("y"), F.randn(2).alias("noise"), F.exp(F.randn(3) / 2 + 3).alias("amount")
    )
    return base.select(
        "y",
        probability(F.col("noise") + F.col("y") - 1.5).alias("score"),
        probability(0.8 * F.col("noise") + 0.6 * F.randn(4) + 1.05 * F.col("y") - 1.5).alias("challenger"),
        F.format_string("segment-%02d", (F.rand(5) * 100).cast("int")).alias("segment"),
        (F.rand(6) * rows / 20).cast("long").alias("user"),
        "amount",
        (F.col("amount") * F.exp(F.randn(7) / 5)).alias("estimate"),
    )


def predictions(spark: SparkSession, rows: int = ROWS) -> DataFrame:
    return stored(spark, f"predictions-{rows}", lambda: generated(spark, rows))
