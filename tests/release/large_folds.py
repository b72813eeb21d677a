"""Splits of a table that is large enough to take every branch of stratifying. Changing one means recording again.

With release 84994cf checked out in OLD, and never from later code:

    PYTHONPATH=OLD:$PWD scripts/with-java .venv python tests/release/large_folds.py
"""

import json
import tempfile
from functools import cache, reduce
from pathlib import Path

import numpy as np
import pandas as pd

from evalspark import splits

RECORDED = Path(__file__).resolve().parent / "recorded" / "large_folds.json"
ROWS = 210_000
_PRIME = 1_000_003

SPLITTERS = {
    "unique key": splits.KFold(3, key="id", stratify="churned"),
    "unique text key, repeated": splits.Holdout(0.2, 0.1, key="name", stratify="churned", repeats=2, seed=4),
    "whole rows": splits.KFold(2, stratify="churned", seed=1),
    "a few twins": splits.KFold(3, key="few_twins", stratify="churned"),
    "a few twins, rare classes": splits.KFold(3, key="few_twins", stratify="rare"),
    "more groups than cells": splits.KFold(3, key="user", stratify="churned"),
    "more groups than cells, repeated": splits.Holdout(0.25, key="user", stratify="churned", repeats=2),
    "slightly more groups than cells": splits.KFold(3, key="town", stratify="churned"),
    "fewer groups than cells": splits.KFold(3, key="shop", stratify="churned", seed=2),
    "many classes, pure groups": splits.KFold(3, key="user", stratify="users_class"),
    "many classes, mixed groups": splits.KFold(3, key="user", stratify="rows_class"),
    "bins from a sample": splits.KFold(3, key="id", stratify="amount", stratify_bins=10),
    "bins from a sample, groups": splits.Holdout(0.3, key="user", stratify="amount", stratify_bins=40),
    "unstratified": splits.KFold(3, key=["shop", "name"]),
    "leave one out": splits.LeaveOneOut("town"),
    "bootstrap": splits.Bootstrap(2, key="user"),
}


@cache
def table():
    """The rows come from RandomState, whose numbers NumPy never changes."""
    random = np.random.RandomState(2)
    ids = np.arange(ROWS)
    user = random.randint(0, 30_000, ROWS)
    return pd.DataFrame(
        {
            "id": ids,
            "name": [f"row {number}" for number in ids],
            "few_twins": np.where(ids == 7, 8, np.where(ids == 100, 101, ids)),
            "user": user,
            "town": random.randint(0, 4_500, ROWS),
            "shop": random.randint(0, 700, ROWS),
            "churned": (random.rand(ROWS) < 0.1).astype("int64"),
            "rare": np.where(ids % 20_000 == 7, 2, np.where(ids % 30_000 == 100, 1, 0)),
            "users_class": user % 300,
            "rows_class": random.randint(0, 150, ROWS),
            "amount": np.where(random.rand(ROWS) < 0.01, np.nan, np.round(random.lognormal(3, 1, ROWS), 2)),
        }
    )


def digests(folds):
    """The number of rows and a checksum of their ids, for the tests of some folds and for one fold's train."""
    chosen = [folds[index] for index in sorted({0, 1, len(folds) - 1}) if index < len(folds)]
    parts = {f"{fold.name} test": fold.test for fold in chosen} | {f"{chosen[-1].name} train": chosen[-1].train}
    if isinstance(chosen[0].test, pd.DataFrame):
        return {name: [len(rows), int((rows["id"] ** 2 % _PRIME).sum())] for name, rows in parts.items()}
    sums = (rows.selectExpr(f"'{name}'", "COUNT(*)", f"SUM(id * id % {_PRIME})") for name, rows in parts.items())
    return {name: figures for name, *figures in reduce(lambda a, b: a.union(b), sums).collect()}


def on_spark(spark, folder):
    path = str(Path(folder) / "rows.parquet")
    table().to_parquet(path, index=False)
    return spark.read.parquet(path)


def record():
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    found = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        data = on_spark(spark, folder)
        for name in [name for name in SPLITTERS if name not in found]:
            print(f"Recording {name!r} from {splits.__file__}", flush=True)
            found[name] = digests(SPLITTERS[name].split(data))
            lines = [f" {json.dumps(each)}: {json.dumps(figures)}" for each, figures in found.items()]
            RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
