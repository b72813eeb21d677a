"""Give an open table to the engine that holds it. Spark's code is imported only for a table that is on Spark."""

from typing import Any

from evalspark._engine.table import Table
from evalspark.splits._keys import KeyNames
from evalspark.splits._local.rows import LocalKeyedRows
from evalspark.splits._questions import KeyedRows


def keyed_rows(table: Table, key: KeyNames, frame: Any = None) -> KeyedRows:
    """In process, folds are taken from `frame`, which has the same rows. Without one, they come out as pandas."""
    if table.engine == "local":
        return LocalKeyedRows(table.to_arrow(), key, frame)
    from evalspark.splits._spark.rows import SparkKeyedRows

    return SparkKeyedRows(table.to_spark(), key)
