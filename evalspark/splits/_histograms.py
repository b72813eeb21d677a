"""Bounded histograms of any number of columns on both sides of a split, in one scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._core.calendar import parse_zone
from evalspark._spark.columns import column
from evalspark._spark.times import TimeColumn
from evalspark.splits._balance import quantiles
from evalspark.splits._keys import SPAN, salt
from evalspark.splits._spark.keys import SparkKey
from evalspark.splits._spark.lookup import literal_array

_BINS = 10
_SAMPLE_ROWS = 10_000
_SAMPLE_VALUES = 1_000_000
_LEAST_SHARE = 0.001


def is_timelike(kind: T.DataType) -> bool:
    return isinstance(kind, T.TimestampType | T.TimestampNTZType | T.DateType)


def is_comparable(kind: T.DataType) -> bool:
    return isinstance(kind, T.NumericType | T.StringType | T.BooleanType) or is_timelike(kind)


@dataclass(frozen=True)
class Axis:
    """How a column is binned: by category, or if `numeric`, up to and including each of `edges` and then above."""

    field: T.StructField
    numeric: bool
    is_label: bool
    edges: tuple[float, ...] = ()
    sampled_values: float = 1
    """How many different numbers the sample held, or infinity if they seldom repeat."""

    def number(self) -> Column:
        value = column(self.field.name)
        if is_timelike(self.field.dataType):
            value = TimeColumn(self.field.name, self.field.dataType, parse_zone("UTC")).clocks()[0].micros
        return value.cast("double")

    def category(self) -> Column:
        value = column(self.field.name)
        if isinstance(self.field.dataType, T.FloatType | T.DoubleType):
            value = F.when(~F.isnan(value), value + 0)
        return value.cast("string")

    def bin_name(self, index: int) -> str:
        """An interval, or a value that has a bin to itself."""
        if not self.edges:
            return "any value"
        # An edge that is the last number before the next one stands for "below the next one".
        below = [math.nextafter(edge, math.inf) in self.edges for edge in self.edges]
        marks = [self.edges[at + open_] for at, open_ in enumerate(below)]
        if is_timelike(self.field.dataType):
            texts = [str(np.datetime_as_string(np.datetime64(int(mark), "us"), "auto")) for mark in marks]
        else:
            spellings = ([f"{mark:.{digits}g}" for mark in marks] for digits in (4, 7, 12, 17))
            texts = next(spelling for spelling in spellings if len(set(spelling)) == len(set(marks)))
        if index == len(texts):
            return f"> {texts[-1]}"
        if not index:
            return f"{'<' if below[0] else '<='} {texts[0]}"
        if below[index - 1]:
            return texts[index]
        return f"({texts[index - 1]}, {texts[index]}{')' if below[index] else ']'}"


@dataclass(frozen=True)
class Histogram:
    """Rows in each bin. A name of None is the missing values; `pooled` marks the bin that holds all rare categories."""

    axis: Axis
    names: list[str | None]
    train: NDArray[np.int64]
    test: NDArray[np.int64]
    pooled: NDArray[np.bool_]
    unseen_rows: int
    unseen_categories: int
    unseen_example: str | None
    train_singletons: int
    distinct: float
    """Roughly how many values the column has."""


def cut_points(train: DataFrame, axes: Sequence[Axis], row: SparkKey, distinct_rows: int) -> list[Axis]:
    """Give numeric axes train's deciles. The sample is chosen by hash, so partitioning cannot change it."""
    numeric = [axis for axis in axes if axis.numeric]
    if not numeric:
        return list(axes)
    wanted = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // len(numeric), 1_000))
    drawn = row.draw(salt("deciles", 0))
    chosen = train.where(drawn < min(SPAN, SPAN * wanted // distinct_rows))
    sample = chosen.groupBy(drawn, F.array(*(axis.number() for axis in numeric))).count().collect()
    values = np.array([item[1] for item in sample], dtype=float).reshape(len(sample), len(numeric))
    weights = np.array([item[2] for item in sample], dtype=np.int64)
    fitted = {}
    for axis, own in zip(numeric, values.T, strict=True):
        distinct = len(np.unique(own))
        sampled = math.inf if distinct > len(own) / 2 else distinct
        fitted[axis.field.name] = replace(axis, edges=_deciles(own, weights), sampled_values=sampled)
    return [fitted.get(axis.field.name, axis) for axis in axes]


def _deciles(values: NDArray[np.float64], weights: NDArray[np.int64]) -> tuple[float, ...]:
    finite = np.isfinite(values)
    tops, repeats = np.unique(quantiles(values[finite], weights[finite], _BINS), return_counts=True)
    # A value that fills several deciles gets a bin to itself. Otherwise a column that is nearly all one value would
    # hide any move below it.
    below = [np.nextafter(top, -np.inf) for top in tops[repeats > 1]]
    return tuple(float(edge) for edge in np.unique([*tops, *below]))


def histograms(
    both: DataFrame, is_test: Column, axes: Sequence[Axis], later: Column | None, train_rows: int, test_rows: int
) -> tuple[list[Histogram], int]:
    """Each axis's histogram, and the number of train rows for which `later` holds."""
    if not axes and later is None:
        return [], 0
    cells = _cells(both, is_test, axes, later)
    counts = cells.groupBy("axis", "bin").agg(
        F.count_if(~F.col("tested")).alias("train"), F.count_if("tested").alias("test")
    )
    train, test, name = F.col("train"), F.col("test"), F.col("bin")
    # Only a feature's rare categories are pooled, which bounds what reaches the driver.
    never_pooled = [index for index, axis in enumerate(axes) if axis.numeric or axis.is_label] + [len(axes)]
    common = (train >= _LEAST_SHARE * train_rows) | (test >= _LEAST_SHARE * test_rows)
    kept = F.col("axis").isin(never_pooled) | name.isNull() | common
    unseen = (train == 0) & name.isNotNull()
    found = counts.groupBy("axis", (~kept).alias("pooled"), F.when(kept, name).alias("name")).agg(
        F.sum(train).alias("train"),
        F.sum(test).alias("test"),
        F.sum(F.when(unseen, test).otherwise(0)).alias("unseen_rows"),
        F.count_if(unseen).alias("unseen"),
        F.max(F.when(unseen, F.struct(test, F.substring(name, 1, 60)))).alias("example"),
        F.count_if(train == 1).alias("singletons"),
        F.count("*").alias("bins"),
    )
    rows: list[list[T.Row]] = [[] for _ in range(len(axes) + 1)]
    for row in found.collect():
        rows[row.axis].append(row)
    later_rows = sum(row.train for row in rows.pop() if row.name == "true")
    return [_histogram(axis, own) for axis, own in zip(axes, rows, strict=True)], later_rows


def _cells(both: DataFrame, is_test: Column, axes: Sequence[Axis], later: Column | None) -> DataFrame:
    """A row for each value: tested, axis and bin. `later` is one more axis.

    Values are binned after they are stacked, against a table of edges, so that the query stays small.
    """
    nothing = F.lit(None)
    numbers = [axis.number() if axis.numeric else nothing for axis in axes]
    texts = [nothing if axis.numeric else axis.category() for axis in axes]
    texts += [] if later is None else [later.cast("string")]
    pairs = F.arrays_zip(F.array(*numbers).cast("array<double>"), F.array(*texts).cast("array<string>"))
    stacked = both.select(
        is_test.alias("tested"),
        F.posexplode(pairs.cast("array<struct<number: double, text: string>>")).alias("axis", "value"),
    )
    number = F.col("value.number")
    width = max([len(axis.edges) for axis in axes], default=0)
    edges = [edge for axis in axes for edge in (*axis.edges, *[math.inf] * (width - len(axis.edges)))]
    table = literal_array(edges, "double")
    index = sum(((number > F.get(table, F.col("axis") * width + at)).cast("int") for at in range(width)), F.lit(0))
    binned = F.when(number.isNotNull() & ~F.isnan(number), index.cast("string")).otherwise(F.col("value.text"))
    return stacked.select("tested", "axis", binned.alias("bin"))


def _histogram(axis: Axis, rows: list[T.Row]) -> Histogram:
    """Numeric bins go in order, and categories commonest first."""

    def order(row: T.Row) -> tuple[bool, bool, int, str]:
        rank = int(row.name or 0) if axis.numeric else -row.train - row.test
        return row.pooled, row.name is None, rank, row.name or ""

    rows = sorted(rows, key=order)
    examples = [tuple(row.example) for row in rows if row.example]
    return Histogram(
        axis,
        [axis.bin_name(int(row.name)) if axis.numeric and row.name else row.name for row in rows],
        np.array([row.train for row in rows]),
        np.array([row.test for row in rows]),
        np.array([row.pooled for row in rows]),
        sum(row.unseen_rows for row in rows),
        sum(row.unseen for row in rows),
        max(examples)[1] if examples else None,
        sum(row.singletons for row in rows),
        axis.sampled_values if axis.numeric else sum(row.bins for row in rows),
    )
