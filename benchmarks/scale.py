"""Ten times the rows, skewed data and the stated limits, all in a 2 GB heap. Reads /proc, so it needs Linux.

Name the sections to run: python -m benchmarks.scale growth skew limits intervals classes
"""

import json
import math
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import evalspark as es
from benchmarks.data import generated, predictions, probability
from benchmarks.harness import DATA, ROWS, T, report_ratio, start_spark, stored, timed

binary = partial(es.evaluate, task="binary", label="y", score="score", engine="spark")


def folder(spark: SparkSession, name: str, build: Callable[[], DataFrame]) -> Path:
    """A stored table's path, which Spark's tasks read themselves."""
    stored(spark, name, build)
    return DATA / name


def once(name: str, work: Callable[[], T]) -> tuple[float, T]:
    """For work whose code is already warm."""
    return timed(name, work, runs=1, warm_up=lambda: None)


def peak_mb(process: Path) -> float:
    line = next(line for line in (process / "status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) / 1024


def descendants(process: Path) -> list[Path]:
    children = []
    for task in process.glob("task/*/children"):
        with suppress(OSError):
            children += [Path("/proc", child) for child in task.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


def report_memory(*, driver: bool = False) -> None:
    """The driver's figure means nothing once `auc_in_memory` has loaded the rows into it."""
    me = Path("/proc/self")
    workers = [peak_mb(each) for each in descendants(me) if (each / "comm").read_text().startswith("python")]
    print(f"  largest live Python worker's peak: {max(workers):.0f} MB" + f"; driver's: {peak_mb(me):.0f} MB" * driver)


def totals(spark: SparkSession) -> tuple[int, int]:
    """Bytes shuffled, and bytes returned to the driver, since Spark started."""
    context = spark.sparkContext
    with urllib.request.urlopen(f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages") as reply:
        stages = json.load(reply)
    return sum(stage["shuffleWriteBytes"] for stage in stages), sum(stage["resultSize"] for stage in stages)


def auc_in_memory(folder: Path) -> float:
    """An independent exact AUC in integers, by counting the negatives below and equal to each positive."""
    sides: list[list[np.ndarray]] = [[], []]
    for file in folder.glob("*.parquet"):
        rows = pq.read_table(file, columns=["y", "score"])
        for label, side in enumerate(sides):
            side.append(rows["score"].to_numpy()[rows["y"].to_numpy() == label])
    negatives, positives = (np.sort(np.concatenate(side)) for side in sides)
    doubled = int(
        np.searchsorted(negatives, positives, "left").sum() + np.searchsorted(negatives, positives, "right").sum()
    )
    return doubled / (2 * len(negatives) * len(positives))


def growth(spark: SparkSession) -> None:
    def narrow(rows: int) -> Path:
        return folder(spark, f"narrow-{rows}", lambda: generated(spark, rows).select("y", "score"))

    small, large = narrow(ROWS), narrow(10 * ROWS)
    base, _ = timed(f"All binary metrics and curves, {ROWS:,} rows", partial(binary, small), runs=2)
    report_memory(driver=True)
    before = totals(spark)
    seconds, result = once(f"The same, {10 * ROWS:,} rows", partial(binary, large))
    report_memory(driver=True)
    shuffled, returned = (after - start for after, start in zip(totals(spark), before, strict=True))
    print(f"  shuffled {shuffled / result.rows:.1f} bytes a row; returned {returned / 1e6:.1f} MB to the driver")
    report_ratio("ten times the rows", seconds / base, at_most=12)
    expected = auc_in_memory(large)
    if not math.isclose(result["roc_auc"], expected, rel_tol=1e-12):
        raise SystemExit(f"The AUC is {result['roc_auc']}, but counting pairs gives {expected}")


def skew(spark: SparkSession) -> None:
    data, score, user = predictions(spark), F.col("score"), F.col("user")
    two = data.select("y", "score")
    ramp = F.col("id") / ROWS
    cases = {
        "one constant score": two.withColumn("score", F.lit(0.3)),
        "nearly all scores tied": data.select("y", F.when(user % 100 == 0, score).otherwise(0.3).alias("score")),
        "one positive in a million": two.withColumn("y", (F.pmod(F.xxhash64(score), F.lit(10**6)) == 0).cast("int")),
        "one file sorted by score": spark.range(ROWS, numPartitions=1).select(
            (F.rand(1) < 0.4 * ramp).cast("int").alias("y"), ramp.alias("score")
        ),
        "2000 small files": generated(spark, ROWS, 2000).select("y", "score"),
    }
    plain, _ = timed("All binary metrics and curves: plain", partial(binary, DATA / f"predictions-{ROWS}"))
    for name, rows in cases.items():
        path = folder(spark, f"{name.replace(' ', '-')}-{ROWS}", partial(rows.select, "y", "score"))
        report_ratio(name, once(name, partial(binary, path))[0] / plain, at_most=3)
    segment = F.when(user % 20 == 0, F.col("segment")).otherwise("main").alias("segment")
    lopsided = folder(spark, f"lopsided-{ROWS}", lambda: data.select("y", "score", segment))
    seconds, _ = once("one slice of 101 holding 95% of the rows", partial(binary, lopsided, slices=["segment"]))
    report_ratio("one slice holding 95%, against no slices", seconds / plain, at_most=3)
    report_memory()


def limits(spark: SparkSession) -> None:
    data, tiny = predictions(spark), predictions(spark, 1000)
    timed("1,000 rows, all binary metrics and curves", partial(binary, tiny), runs=5)
    once("10,000 slices", partial(binary, data.withColumn("part", F.col("user") % 10_000), slices=["part"]))
    label = F.col("user") % 1000
    hard = data.select(
        label.alias("k"), F.when(F.col("y") == 0, label).otherwise(F.pmod(F.hash("score"), F.lit(1000))).alias("p")
    )
    once("1,000 classes, hard predictions", partial(es.evaluate, hard, task="multiclass", label="k", prediction="p"))
    report_memory()
    start = time.perf_counter()
    try:
        binary(data, slices=["user"])
    except es.InputError as error:
        print(f"Refused in {time.perf_counter() - start:.1f} s: {error}")


def scored_classes(spark: SparkSession, rows: int) -> Callable[..., es.Evaluation]:
    def vectors() -> DataFrame:
        labelled = spark.range(rows, numPartitions=max(2, rows // 250_000)).withColumn("k", F.col("id") % 100)
        scores = [probability(F.randn(k) + 3 * (F.col("k") == k).cast("int") - 5).cast("float") for k in range(100)]
        return labelled.select("k", F.array(*scores).alias("score"))

    return partial(es.evaluate, stored(spark, f"vectors-{rows}", vectors), task="multiclass", label="k", score="score")


def intervals(spark: SparkSession) -> None:
    """The calls that ask most of a Python worker's memory."""
    models = {"old": "score", "new": "challenger"}
    compare = partial(es.compare, predictions(spark), task="binary", label="y", models=models, champion="old")
    cases: dict[str, Callable[[], object]] = {
        "Two models compared, weighted, 100 slices": partial(compare, weight="amount", slices=["segment"]),
        "The same, clustered": partial(compare, weight="amount", slices=["segment"], cluster="user"),
        f"100 classes with scores and intervals, {ROWS // 20:,} rows": partial(
            scored_classes(spark, ROWS // 20), confidence=0.95
        ),
    }
    for name, work in cases.items():
        once(name, work)
        report_memory()


def classes(spark: SparkSession) -> None:
    """Two billion scores, which need 25 GB of disk for the table and the shuffle."""
    once(f"100 classes with scores, {ROWS:,} rows", scored_classes(spark, ROWS))
    report_memory()


def main() -> None:
    # Over TCP, the gigabytes that `classes` sends both ways can stall: see docs/reference/engines.md.
    names = sys.argv[1:] or ["growth", "skew", "limits", "intervals"]
    spark = start_spark("2g", unix_sockets="classes" in names)
    for section in (growth, skew, limits, intervals, classes):
        if section.__name__ in names:
            section(spark)


if __name__ == "__main__":
    main()
