"""`read`."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from evalspark._config.loading import load_config
from evalspark._core.credentials import redact
from evalspark._core.errors import InputError, listing
from evalspark._engine.opening import Source, open_table
from evalspark._io.source import InputConfig, Uses

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame

_POSITION = "__evalspark_position"


class Dataset(Source):
    """What `read` returns: rows that have been named but not read. Any function that takes rows takes it."""

    def to_pandas(self) -> "pd.DataFrame":
        """Bring all the rows into this process. A pandas frame keeps its dtypes and its index."""
        import pandas as pd

        if not isinstance(self._rows, pd.DataFrame):
            return open_table(self, Uses(copies=True)).to_arrow().to_pandas()
        numbered = Source(self._rows.assign(**{_POSITION: np.arange(len(self._rows))}), self._where)
        kept = open_table(numbered, Uses(numbers=(_POSITION,), only=True)).to_arrow()
        return self._rows.iloc[kept[_POSITION].to_numpy()]

    def to_spark(self) -> "DataFrame":
        """The rows as a DataFrame of the active SparkSession."""
        return open_table(self, Uses(copies=True), "spark", has_sql=True).to_spark()

    def __repr__(self) -> str:
        rows = self._rows
        named = (rows.path or rows.table or "a query") if isinstance(rows, InputConfig) else type(rows).__name__
        return f"<Dataset of {redact(named)}{f' where {dict(self._where)}' if self._where else ''}>"


def read(
    data: Any = None,
    *,
    table: str | None = None,
    sql: str | None = None,
    where: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Name some rows, and say how to read and filter them. Nothing is read until a function uses them.

    Args:
        data: A path, or a frame of any kind that `evaluate` takes.
        table: In place of `data`, the name of a catalog table.
        sql: In place of `data`, a query.
        where: The rows to keep. It maps a column to a value, to a list of values, or to a range, as in
            `{"from": a, "before": b}`. None stands for a missing value. A row must match every column.
        options: Any other key of a config's `input`, such as `format`, `encoding`, `delimiter` or `on_malformed`.

    >>> rows = {"y": [0, 1, 1, 0], "p": [0.2, 0.9, 0.4, 0.7], "country": ["DE", "FR", "DE", "US"]}
    >>> europe = es.read(rows, where={"country": ["DE", "FR"]})
    >>> es.evaluate(europe, task="binary", label="y", score="p").rows
    3
    """
    if not isinstance(where, Mapping | None) or not all(isinstance(name, str) for name in where or {}):
        raise InputError(f"where maps columns to values, as in {{'country': ['DE', 'FR']}}, and cannot be {where!r}.")
    if isinstance(data, str | os.PathLike | None):
        path = None if data is None else os.fsdecode(data)
        settings = {"path": path, "table": table, "sql": sql, **options}
        return Dataset(load_config(InputConfig, settings), dict(where or {}))
    if unused := [name for name, value in {"table": table, "sql": sql, **options}.items() if value is not None]:
        raise InputError(f"These rows have been read already, so {listing(unused)} cannot apply. Leave that out.")
    if not isinstance(data, Dataset):
        return Dataset(data, dict(where or {}))
    if twice := data._where.keys() & (where or {}).keys():
        raise InputError(f"These rows are filtered by {listing(sorted(twice))} already. Give each column one filter.")
    return Dataset(data._rows, {**data._where, **(where or {})})
