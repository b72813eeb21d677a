"""Stop Spark 4 from measuring an Arrow batch after every row, which takes several times as long as filling it.

Only a setting of the session does that. It is changed while our own query runs, and put back afterwards.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from evalspark._io.spark.session import MEASURING, UNMEASURED, setting

_MOST_VALUES_IN_A_BATCH = 4_000_000
# The nodes of a query plan that send rows to Python as Arrow, such as a pandas UDF.
_ARROW_NODES = re.compile("Arrow|Pandas|InPySpark")


def needs_measuring(frame: DataFrame, values_per_row: float) -> bool:
    """Whether a batch could be too large if only its rows were limited.

    The setting also applies to the caller's own Python functions in `frame`, whose rows may be as wide as images.
    """
    rows = int(setting(frame.sparkSession, "spark.sql.execution.arrow.maxRecordsPerBatch") or 10_000)
    return not 0 < rows * values_per_row <= _MOST_VALUES_IN_A_BATCH or bool(_ARROW_NODES.search(_plan_of(frame)))


def _plan_of(frame: Any) -> str:
    """What `explain` prints."""
    is_connect = hasattr(type(frame), "_explain_string")
    return str(frame._explain_string() if is_connect else frame._jdf.queryExecution().executedPlan().toString())


@dataclass
class _Queries:
    """Ours that are running in one session."""

    need_measuring: list[bool] = field(default_factory=list)
    is_lifted: bool = False

    def adjust(self, spark: SparkSession) -> None:
        may_lift = bool(self.need_measuring) and not any(self.need_measuring)
        if self.is_lifted and not may_lift:
            self.is_lifted = False
            if setting(spark, MEASURING) == UNMEASURED:
                spark.conf.unset(MEASURING)
        elif may_lift and not setting(spark, MEASURING):
            # Platforms refuse a setting with errors of their own.
            with suppress(Exception):
                self.is_lifted = True
                spark.conf.set(MEASURING, UNMEASURED)


_lock = threading.Lock()
_running: dict[SparkSession, _Queries] = {}


@contextmanager
def measuring(spark: SparkSession, *, is_needed: bool) -> Iterator[None]:
    """Run a query in this. Batches go unmeasured while no such query needs it, unless the caller set a limit."""
    with _lock:
        queries = _running.setdefault(spark, _Queries())
        queries.need_measuring.append(is_needed)
    try:
        with _lock:
            queries.adjust(spark)
        yield
    finally:
        with _lock:
            queries.need_measuring.remove(is_needed)
            if not queries.need_measuring:
                del _running[spark]
            queries.adjust(spark)
