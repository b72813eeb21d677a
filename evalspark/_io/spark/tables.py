"""What a catalog says of a table."""

from pyspark.sql import SparkSession


def table_facts(spark: SparkSession, name: str) -> dict[str, str]:
    """Facts such as `Provider` and `Location`. `name` must be known to be an identifier."""
    # The table's columns come first, so a fact replaces a column of the same name.
    return {row[0]: str(row[1]) for row in spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()}
