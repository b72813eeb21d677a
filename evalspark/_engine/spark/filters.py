"""A filter as a Spark column, which a scan can use to skip files."""

from functools import reduce
from operator import and_, or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._engine.filters import Condition, Filter, Period
from evalspark._io.spark.columns import column
from evalspark._io.spark.times import TimeColumn
from evalspark._kernels.filters import Among, Between


def predicate(frame: DataFrame, kept: Filter) -> Column:
    return reduce(or_, (_holds(frame, kept.column.name, each) for each in kept.conditions))


def _holds(frame: DataFrame, name: str, condition: Condition) -> Column:
    value = column(name)
    is_float = isinstance(frame.schema[name].dataType, T.FloatType | T.DoubleType)
    # To Spark, NaN is the largest number.
    present = value.isNotNull() & ~F.isnan(value) if is_float else value.isNotNull()
    match condition:
        case Period(start, end, zone):
            return TimeColumn.find(frame, name, zone).within(start, end)
        case Among(values):
            # Spark's IN takes minus zero for another number than zero.
            return (value + 0.0 if is_float else value).isin(list(values)) if values else F.lit(False)
        case Between(low, high):
            tests = ([] if low is None else [value >= low]) + ([] if high is None else [value < high])
            return reduce(and_, tests, present)
    return ~present
