"""What the benchmarks share: one local Spark, generated tables, timing and the table of figures."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "out" / "bench"
ROWS = int(os.environ.get("BENCH_ROWS", 20_000_000))

T = TypeVar("T")


def start_spark(heap: str = "8g", *, unix_sockets: bool = False) -> SparkSession:
    """Local Spark on two cores with no tuning, as in a notebook, for evalspark and its peers alike."""
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    options = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": heap,
        "spark.driver.maxResultSize": "0",
        "spark.ui.showConsoleProgress": "false",
        "spark.python.unix.domain.socket.enabled": str(unix_sockets).lower(),
        "spark.log.level": "ERROR",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
    }
    return SparkSession.builder.master("local[2]").config(map={**options}).getOrCreate()


def stored(spark: SparkSession, name: str, build: Callable[[], DataFrame]) -> DataFrame:
    """A Parquet table under out/bench, written on first use. `name` should include the number of rows."""
    path = DATA / name
    if not (path / "_SUCCESS").exists():
        build().write.mode("overwrite").parquet(str(path))
    return spark.read.parquet(str(path))


def timed(
    name: str, work: Callable[[], T], runs: int = 3, warm_up: Callable[[], object] | None = None
) -> tuple[float, T]:
    """Median seconds of `runs` calls, after one untimed call of `warm_up` (by default `work`), and the last answer."""
    (warm_up or work)()
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds)
    print(f"{name:<72}{median:8.2f} s   ({', '.join(f'{s:.2f}' for s in seconds)})", flush=True)
    return median, answer


def report_ratio(name: str, ratio: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    """Print a ratio beside its target."""
    met = (at_least is None or ratio >= at_least) and (at_most is None or ratio <= at_most)
    target = f"at least {at_least:g}x" if at_least is not None else f"at most {at_most:g}x"
    print(f"  => {name}: {ratio:.2f}x (target {target}: {'met' if met else 'MISSED'})", flush=True)
