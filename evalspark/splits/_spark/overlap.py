"""What train and test have in common, for several kinds of unit in one scan."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._engine.time_order import order_on_spark, unordered_times
from evalspark._io.spark.columns import column, described
from evalspark.splits._questions import Overlap, Unit
from evalspark.splits._spark.keys import SparkKey
from evalspark.splits._spark.lookup import spare_names

[_IS_TEST] = spare_names(1)


def overlaps(train: DataFrame, test: DataFrame, units: Sequence[Unit]) -> list[Overlap]:
    both, marks = _stack(train, test, {ours: theirs for unit in units for ours, theirs in unit.columns.items()}), []
    for index, unit in enumerate(units):
        key = SparkKey(both, list(unit.columns))
        # 128 bits, because among billions of rows two of 64 do meet by chance.
        second = F.xxhash64(F.lit(1), *key.parts)
        mark = F.struct(F.lit(index).alias("unit"), key.fingerprint.alias("high"), second.alias("low"))
        marks.append(F.when(~key.missing, mark) if unit.skips_missing else mark)
    marked = both.select(F.col(_IS_TEST).alias("tested"), F.explode(F.array(*marks)).alias("mark"))
    sides = (
        marked.select("tested", "mark.*")
        .groupBy("unit", "high", "low")
        .agg(F.count_if(~F.col("tested")).alias("train"), F.count_if("tested").alias("test"))
    )
    trained, tested = F.col("train") > 0, F.col("test") > 0
    totals = sides.groupBy("unit").agg(
        F.count_if(trained),
        F.count_if(tested),
        F.sum("test"),
        F.count_if(trained & tested),
        F.sum(F.when(trained, F.col("test")).otherwise(0)),
        F.sum("train"),
        F.sum(F.when(F.col("train") > 1, F.col("train")).otherwise(0)),
    )
    found = {index: Overlap(*figures) for index, *figures in totals.collect()}
    return [found.get(index, Overlap()) for index in range(len(units))]


def later_within_keys(train: DataFrame, test: DataFrame, key: Unit, time: Unit) -> int:
    both, [name], [later] = _stack(train, test, {**key.columns, **time.columns}), time.columns, spare_names(1)
    keys, (when, is_unordered) = SparkKey(both, list(key.columns)), order_on_spark(described(both.schema[name]))
    first_tested = F.min(F.when(F.col(_IS_TEST), when)).over(Window.partitionBy(keys.fingerprint))
    marked = both.where(~keys.missing).withColumn(later, ~F.col(_IS_TEST) & (when > first_tested))
    rows, unordered = marked.agg(F.count_if(later), is_unordered).collect()[0]
    if unordered:
        raise unordered_times(name)
    return int(rows)


def _stack(train: DataFrame, test: DataFrame, names: Mapping[str, str]) -> DataFrame:
    """Both sides' columns in one frame, in which Spark widens numbers to a common type."""
    firsts, schemas = [], (train.schema, test.schema)
    for ours, theirs in names.items():
        # Without ANSI, Spark would round whole numbers to fit a float.
        widen = [schemas[0][ours].dataType, schemas[1][theirs].dataType].count(T.FloatType()) == 1
        # What a reader says of train's spelling may not be true of test, so the values are hashed as they are.
        firsts.append((column(ours).cast("double") if widen else column(ours)).alias(ours, metadata={"hash_as": ""}))
    seconds = test.select(*map(column, names.values()), F.lit(True))
    return train.select(*firsts, F.lit(False).alias(_IS_TEST)).union(seconds)
