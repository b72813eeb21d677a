"""Splitters against randomSplit, scikit-learn and each other. Every time includes the splitter's own checks."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from sklearn.model_selection import StratifiedKFold

from benchmarks.harness import ROWS, report_ratio, start_spark, stored, timed
from evalspark import splits


def consume(*frames: DataFrame) -> None:
    """Produce every column of every row, and keep none."""
    for frame in frames:
        frame.write.format("noop").mode("overwrite").save()


def table(spark: SparkSession, order: str) -> DataFrame:
    ids = "id" if order == "sorted" else "XXHASH64(id) AS id"
    columns = [ids, "PMOD(HASH(id), 1000000) AS user", "INT(RAND(1) < 0.1) AS y", "RAND(2) AS x"]
    return stored(spark, f"splits-{order}-{ROWS}", lambda: spark.range(0, ROWS, 1, 8).selectExpr(*columns))


def time_holdout(data: DataFrame, order: str) -> None:
    def holdout(key: str | None) -> None:
        (fold,) = splits.Holdout(0.2, key=key).split(data)
        consume(fold.train, fold.test)

    peer, _ = timed(f"randomSplit, {order} ids", lambda: consume(*data.randomSplit([0.8, 0.2], seed=0)), runs=2)
    for key in ("id", None):
        ours, _ = timed(f"Holdout(key={key!r}), {order} ids", partial(holdout, key))
        report_ratio(f"holdout by {key or 'whole row'}, faster than randomSplit", peer / ours, at_least=1.8)


def time_in_process(rows: int = 5_000_000) -> None:
    """Both give the positions of every fold's train and test rows."""
    frame = pd.DataFrame({"id": np.arange(rows), "y": (np.random.default_rng(0).random(rows) < 0.1).astype(int)})

    def positions() -> object:
        folds: Any = splits.KFold(5, key="id", stratify="y").split(frame)
        return [(fold.train_positions, fold.test_positions) for fold in folds]

    shuffled = StratifiedKFold(5, shuffle=True, random_state=0)
    peer, _ = timed(f"StratifiedKFold, {rows:,} rows", lambda: list(shuffled.split(frame, frame["y"])))
    ours, _ = timed(f"KFold, stratified, {rows:,} rows in process", positions)
    report_ratio("stratified in process, slower than scikit-learn", ours / peer, at_most=2)


def main() -> None:
    time_in_process()
    spark = start_spark()
    # randomSplit sorts each partition, so its time depends on the order that the rows are in.
    for order in ("sorted", "shuffled"):
        data = table(spark, order)
        time_holdout(data, order)

    def assign(key: str, stratify: str | None) -> DataFrame:
        assigned: DataFrame = splits.KFold(5, key=key, stratify=stratify).assign(data)
        consume(assigned)
        return assigned

    plain, _ = timed("KFold.assign", lambda: assign("id", None))
    for key, kind in (("id", "a unique key"), ("user", "a million groups")):
        seconds, assigned = timed(f"KFold.assign, stratified, {kind}", partial(assign, key, "y"), runs=2)
        report_ratio(f"stratified with {kind}, slower than plain", seconds / plain, at_most=6)
        print(f"     a class's fold sizes differ by at most {widest_gap(assigned):,}")


def widest_gap(assigned: DataFrame) -> int:
    gaps = assigned.groupBy("y", "fold").count().groupBy("y").agg(F.max("count") - F.min("count"))
    return max(int(gap) for _, gap in gaps.collect())


if __name__ == "__main__":
    main()
