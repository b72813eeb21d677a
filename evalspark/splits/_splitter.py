"""What every splitter is, and where it runs."""

import math
from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any

from evalspark._backends.in_memory import as_table
from evalspark._core.errors import InputError, pyspark_required, suggestion
from evalspark._core.frames import collected, frame_kind
from evalspark.splits._folds import Folds
from evalspark.splits._keys import KeyNames, key_names
from evalspark.splits._local.rows import LocalKeyedRows
from evalspark.splits._plans import Plan
from evalspark.splits._questions import KeyedRows

MOST_FOLDS = 10_000
_ENGINES = ("auto", "local", "spark")


class Splitter(ABC):
    """A light, frozen description of a split.

    >>> isinstance(es.splits.KFold(5), es.splits.Splitter)
    True
    """

    key: KeyNames

    def split(self, data: Any, engine: str = "auto") -> Folds:
        """Check that every fold of `data` will have rows, and return the folds. Every engine picks the same rows.

        A frame in memory is split in this process, and its folds are frames of the same kind. A Spark DataFrame, or
        any data with `engine="spark"`, gives Spark DataFrames.
        """
        rows = self._open(data, engine)
        return rows.apply(self._plan(rows))

    @abstractmethod
    def _plan(self, rows: KeyedRows) -> Plan: ...

    def _open(self, data: Any, engine: str) -> KeyedRows:
        if engine not in _ENGINES:
            raise InputError(f"engine cannot be {engine!r}. {suggestion(engine, _ENGINES)}")
        kind, data = frame_kind(data), collected(data)
        if kind not in (None, "spark") and engine != "spark":
            named = [getattr(self, role) for role in ("stratify", "time") if getattr(self, role, None)]
            wanted = [*key_names(self.key), *map(str, named)] if self.key or hasattr(self, "time") else None
            return LocalKeyedRows(data, as_table(data, wanted), self.key)
        if kind == "spark" and engine == "local":
            raise InputError("A Spark DataFrame is split on Spark. Leave engine out, or pass the path of its files.")
        with pyspark_required():
            from evalspark._spark.frames import active_session, as_spark, from_arrow
            from evalspark.splits._spark.rows import SparkKeyedRows
        table = as_table(data, None)
        return SparkKeyedRows(as_spark(data) if table is None else from_arrow(table, active_session()), self.key)

    def __post_init__(self) -> None:
        names = key_names(self.key)
        if isinstance(self.key, list):
            # A list would leave the splitter unhashable.
            object.__setattr__(self, "key", names)


def require_whole(value: object, name: str, least: int, most: int | None = MOST_FOLDS) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= (most or math.inf):
        upper = f"to {most:,}" if most else "up"
        raise InputError(f"{name} must be a whole number from {least:,} {upper}, not {value!r}.")


def require_seed(seed: object) -> None:
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}. Any will do: a split is never left to chance.")
