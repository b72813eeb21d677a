"""Carry a little of the driver's knowledge to every row, in SQL alone."""

import json
import uuid
from collections.abc import Callable, Sequence

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

_FEW_BOUNDS = 32


def position(value: Column, bounds: Sequence[float], kind: str = "long") -> Column:
    """How many of the ascending `bounds` are at most `value`. Null stays null."""
    if len(bounds) <= _FEW_BOUNDS:
        return sum(((value >= bound).cast("int") for bound in bounds), F.when(value.isNotNull(), 0))
    return search(value, bounds, kind)


def search(value: Column, bounds: Sequence[float], kind: str = "long") -> Column:
    """`position` by bisection. Spark interprets it, so it pays only for many bounds or a costly `value`."""
    return search_array(value, literal_array(bounds, kind), len(bounds))


def search_array(value: Column, table: Column, longest: int) -> Column:
    """`search` in an array of at most `longest` bounds, which may differ from row to row."""
    strides = F.array(*(F.lit(1 << power) for power in reversed(range(longest.bit_length()))))

    def bisect(item: Column) -> Column:
        def advance(at: Column, stride: Column) -> Column:
            return F.when(F.get(table, at + stride - 1) <= item, at + stride).otherwise(at)

        return F.when(item.isNotNull(), F.aggregate(strides, F.lit(0), advance))

    # Through a one-item array, so that `value` is worked out once and not at each stride.
    return F.transform(F.array(value), bisect)[0]


def literal_array(numbers: Sequence[float], kind: str) -> Column:
    """Sent as one text, which Spark folds to a constant. An expression for each number would be slow to build."""
    return F.split(F.lit(json.dumps(list(numbers))[1:-1]), ", ").cast(f"array<{kind}>")


def small_table(spark: SparkSession, names: Sequence[str], rows: Sequence[Sequence[int]]) -> DataFrame:
    """Bigint columns, marked for broadcast. A literal, because createDataFrame may need Python workers."""
    items = F.explode(F.from_json(F.lit(json.dumps(rows, separators=(",", ":"))), "array<array<bigint>>"))
    table = spark.range(0, 1, 1, 1).select(items.alias("row"))
    return F.broadcast(table.select(*(F.col("row")[index].alias(name) for index, name in enumerate(names))))


def spare_names(count: int) -> list[str]:
    """Names for working columns that cannot clash with the user's."""
    stem = uuid.uuid4().hex[:12]
    return [f"_{stem}_{index}" for index in range(count)]


def look_up(data: DataFrame, cell: Column, point: Column, ranges: Sequence[Sequence[int]]) -> tuple[DataFrame, Column]:
    """Join each row to the one of `ranges`, given as (cell, low, high, part), that holds it. Also gives the part."""
    at, *names = spare_names(5)
    home, low, high, part = map(F.col, names)
    table = small_table(data.sparkSession, names, ranges)
    # As a column, or the point would be worked out again for each range of its cell.
    joined = data.withColumn(at, point).join(table, (cell == home) & F.col(at).between(low, high), "left")
    changed = F.raise_error("The data changed after it was split. Split it again, or split a copy that stays fixed.")
    return joined, F.coalesce(part, changed).cast("int")


def for_each(count: int, role: Callable[[Column], Column]) -> Column:
    """An array of `role(index)` for the indexes below `count`, as one expression however many there are."""
    return F.transform(F.sequence(F.lit(0), F.lit(count - 1)), role)
