"""Open a job's input as a DataFrame."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from evalspark._pipeline.sections import InputConfig, Uses


@dataclass(frozen=True)
class Input:
    data: DataFrame
    notes: tuple[str, ...] = ()
    malformed: int = 0
    version: int | None = None


def read_input(spark: SparkSession, source: InputConfig, uses: Uses | None = None) -> Input:
    if source.sql:
        return Input(spark.sql(source.sql))
    reader = spark.read.options(**source.options)
    return Input(reader.table(source.table) if source.table else reader.load(source.path, source.format))
