"""Join labels to a Spark DataFrame."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._engine.labels import LABELLED, NUMBER_TEXT, ZERO, KeyPair, LabelCounts, LabelJoin
from evalspark._spark.columns import column

_COPIES = "__evalspark_copies"


def with_labels(
    rows: DataFrame, label: str, join: LabelJoin | None, labels: DataFrame | None
) -> tuple[DataFrame, DataFrame, Callable[[], LabelCounts]]:
    """The members of a `LabelledTable`."""
    frame = _joined(rows, labels, join) if labels is not None and join else rows
    present = column(label).isNotNull()
    if isinstance(frame.schema[label].dataType, T.FloatType | T.DoubleType):
        # NaN is how pandas writes a label that has not come.
        present &= ~F.isnan(column(label))
    frame = frame.withColumn(LABELLED, present.cast("double"))
    if join and join.fill is not None:
        frame = frame.withColumn(label, F.when(present, column(label)).otherwise(F.lit(join.fill)))

    def count() -> LabelCounts:
        counts = [F.count(F.lit(1)), F.count_if(F.col(LABELLED) == 1), *(_audit(join.keys) if join else ())]
        return LabelCounts(*frame.agg(*counts).collect()[0])

    usable = frame.where(F.col(LABELLED) == 1) if join and join.fill is None else frame
    return frame.withColumn(ZERO, F.lit(0.0)), usable.drop(LABELLED, _COPIES), count


def count_keys(labels: DataFrame, keys: Sequence[KeyPair]) -> tuple[int, int]:
    missing = _count_missing(*(_comparable(key.theirs.name, key) for key in keys))
    rows, keyless = labels.agg(F.count(F.lit(1)), missing).collect()[0]
    return rows, keyless


def _joined(predictions: DataFrame, labels: DataFrame, join: LabelJoin) -> DataFrame:
    """Labels are made one row a key before the join, so that no prediction is counted twice."""
    keys = {f"__evalspark_key_{position}": key for position, key in enumerate(join.keys)}
    per_key = labels.groupBy(*(_comparable(key.theirs.name, key).alias(alias) for alias, key in keys.items()))
    firsts = (F.first(column(name)).alias(name) for name in join.brought)
    labels = per_key.agg(F.count(F.lit(1)).alias(_COPIES), *firsts)
    same = reduce(and_, (_comparable(key.ours.name, key) == F.col(alias) for alias, key in keys.items()))
    return predictions.select(*map(column, join.kept)).join(labels, same, "left").drop(*keys)


def _audit(keys: Sequence[KeyPair]) -> list[Column]:
    """Aggregates of joined rows: `keyless`, `ambiguous` and `ambiguous_key` of `LabelCounts`."""
    keyless, ambiguous = _count_missing(*(_comparable(key.ours.name, key) for key in keys)), F.col(_COPIES) > 1
    parts = [F.hex(column(key.ours.name)) if key.ours.holds_bytes else column(key.ours.name) for key in keys]
    written = F.concat_ws(", ", *(part.cast("string") for part in parts))
    return [keyless, F.count_if(ambiguous), F.min(F.when(ambiguous, written))]


def _comparable(name: str, key: KeyPair) -> Column:
    """One side of a key as it is compared. A missing key is null."""
    if key.compared_as == "stored":
        return column(name)
    text = column(name).cast("string")
    if key.compared_as == "text":
        return F.when(~F.trim(text).isin(list(key.missing_texts)), text)
    number = F.when(text.rlike(NUMBER_TEXT), text.cast("double"))
    return F.when(F.abs(number) < key.float_limit, number)


def _count_missing(*keys: Column) -> Column:
    return F.count_if(reduce(or_, (key.isNull() for key in keys)))
