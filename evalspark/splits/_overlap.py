"""What train and test have in common, for several kinds of unit in one scan."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from evalspark.splits._spark.keys import SparkKey


@dataclass(frozen=True)
class Overlap:
    train_units: int = 0
    test_units: int = 0
    test_rows: int = 0
    shared_units: int = 0
    shared_test_rows: int = 0
    train_rows: int = 0
    repeated_train_rows: int = 0


def overlaps(both: DataFrame, is_test: Column, units: Mapping[str, SparkKey]) -> dict[str, Overlap]:
    """Rows with a null key are left out of that key's figures."""
    marks = []
    for index, (name, unit) in enumerate(units.items()):
        # 128 bits, because among billions of rows two of 64 do meet by chance.
        second = F.xxhash64(F.lit(1), *unit.parts)
        mark = F.struct(F.lit(index).alias("unit"), unit.fingerprint.alias("high"), second.alias("low"))
        marks.append(F.when(~unit.missing, mark) if name == "key" else mark)
    marked = both.select(is_test.alias("tested"), F.explode(F.array(*marks)).alias("mark")).select("tested", "mark.*")
    sides = marked.groupBy("unit", "high", "low").agg(
        F.count_if(~F.col("tested")).alias("train"), F.count_if("tested").alias("test")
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
    return {name: found.get(index, Overlap()) for index, name in enumerate(units)}
