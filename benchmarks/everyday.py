"""Exact AUC and binary metrics as people meet them: in a notebook, from text files and after a join.

`python -m benchmarks.everyday [auc] [notebook] [text] [join]` runs some of the sections. Reading is always included,
and every peer's answer is checked against evalspark's.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polarbearings
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import rapidstats
import scors

import evalspark as es
from benchmarks.data import BINARY, FOLDER, predictions
from benchmarks.harness import DATA, ROWS, report_ratio, start_spark, timed
from evalspark._io.spark.session import MEASURING, UNMEASURED

RUNS = 5
spark = cache(start_spark)


def auc(data: Any, engine: str = "local") -> float:
    return es.evaluate(data, metrics=["roc_auc"], engine=engine, **BINARY)["roc_auc"]


def seconds(work: str, ways: dict[str, Any]) -> list[float]:
    """Time each function that gives the one answer."""
    found = [timed(f"{work}: {name}", way, RUNS) for name, way in ways.items()]
    answers = {name: answer for name, (_, answer) in zip(ways, found, strict=True)}
    if not math.isclose(min(answers.values()), max(answers.values()), rel_tol=1e-9):
        raise SystemExit(f"The answers differ: {answers}")
    return [time for time, _ in found]


def columns() -> pl.DataFrame:
    return pl.read_parquet(FOLDER / "*.parquet", columns=["y", "score"])


def arrays() -> tuple[np.ndarray, np.ndarray]:
    rows = pq.read_table(FOLDER, columns=["y", "score"])
    return rows["y"].to_numpy() == 1, rows["score"].to_numpy()


def by_rapidstats(rows: pl.DataFrame) -> float:
    return float(rapidstats.metrics.roc_auc(rows["y"].cast(pl.Boolean), rows["score"]))


def by_numpy() -> float:
    """Sort each class, and count the negatives under each positive. A tie counts half."""
    is_positive, score = arrays()
    positives, negatives = np.sort(score[is_positive]), np.sort(score[~is_positive])
    under = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return float(under / 2 / len(positives) / len(negatives))


def written(name: str, write: Callable[[Path], object]) -> Path:
    """A file under out/bench, written on first use."""
    if not (path := DATA / f"{ROWS}-{name}").exists():
        write(unfinished := path.with_suffix(".unfinished"))
        unfinished.rename(path)
    return path


def exact_auc() -> None:
    spark()
    local, on_files, numpy, rust, *_ = seconds(
        "Exact AUC",
        {
            "in process": partial(auc, FOLDER),
            "Spark on files": partial(auc, FOLDER, "spark"),
            "NumPy": by_numpy,
            "Polars + rapidstats": lambda: by_rapidstats(columns()),
            "scors": lambda: scors.roc_auc(*arrays()),
            "polarbearings": lambda: columns().select(polarbearings.roc_auc("y", "score")).item(),
        },
    )
    report_ratio("in process against NumPy", numpy / local, at_least=1.5)
    report_ratio("in process against rapidstats", rust / local, at_least=2)
    report_ratio("Spark on files against rapidstats", rust / on_files, at_least=1.2)


def notebook() -> None:
    def count(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_pydict({"rows": [sum(batch.num_rows for batch in batches)]})

    data = predictions(spark())
    name = "All binary metrics and curves: DataFrame, default session"
    ours, result = timed(name, lambda: es.evaluate(data, **BINARY), RUNS)
    if not math.isclose(result["roc_auc"], answer := by_numpy(), rel_tol=1e-9):
        raise SystemExit(f"The AUC is {result['roc_auc']}, but NumPy says {answer}")
    spark().conf.set(MEASURING, UNMEASURED)
    name = "A bare mapInArrow pass, with conf/spark.conf"
    bare, _ = timed(name, lambda: data.select("y", "score").mapInArrow(count, "rows long").collect(), RUNS)
    spark().conf.unset(MEASURING)
    report_ratio("against a bare pass", ours / bare, at_most=3)


def text() -> None:
    def compare(name: str, write: Callable[[pl.DataFrame, Path], object], read: Callable[[Path], pl.DataFrame]) -> None:
        path = written(name, lambda path: write(columns().head(ROWS // 10), path))
        ways = {"in process": partial(auc, path), "Polars + rapidstats": lambda: by_rapidstats(read(path))}
        ours, theirs = seconds(f"Exact AUC, {ROWS // 10:,} rows of {path.suffix}", ways)
        report_ratio("against Polars + rapidstats", ours / theirs, at_most=2)

    compare("rows.jsonl", pl.DataFrame.write_ndjson, pl.read_ndjson)
    compare("rows.csv", pl.DataFrame.write_csv, pl.read_csv)


def join() -> None:
    def side(column: str, seed: int) -> Path:
        """The ids are spread over 64 bits, and each table has them in an order of its own."""

        def write(path: Path) -> None:
            rows = columns().head(ROWS // 2).select(column, id=pl.int_range(pl.len()).hash().reinterpret(signed=True))
            rows.sample(fraction=1, shuffle=True, seed=seed).write_parquet(path)

        return written(f"{column}-by-id.parquet", write)

    scores, labels = side("score", 1), side("y", 2)
    ways = {
        "in process": lambda: auc(es.read(scores, labels=labels, key="id")),
        "Polars + rapidstats": lambda: by_rapidstats(pl.read_parquet(scores).join(pl.read_parquet(labels), on="id")),
    }
    ours, theirs = seconds(f"Join {ROWS // 2:,} labels, then exact AUC", ways)
    report_ratio("against Polars + rapidstats", ours / theirs, at_most=1.5)


def main() -> None:
    sections = {"text": text, "join": join, "auc": exact_auc, "notebook": notebook}
    if not (FOLDER / "_SUCCESS").exists():
        predictions(spark())
    for name in sys.argv[1:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
