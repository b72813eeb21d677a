"""Catalog tables. Delta and Iceberg are pinned to one version, so that every scan of a job sees the same rows."""

import re
from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from evalspark._core.errors import InputError, listing
from evalspark._io.readers.delta_log import chosen_version
from evalspark._io.readers.opened import Input
from evalspark._io.spark.errors import is_from_spark, spark_message
from evalspark._io.spark.session import setting
from evalspark._io.spark.tables import table_facts

_TIME_TRAVEL = {"versionasof": "VERSION", "timestampasof": "TIMESTAMP"}


class _CannotPin(Exception):
    """The message says why."""


def read_table(spark: SparkSession, name: str, options: Mapping[str, str]) -> Input:
    # Reading first proves that the name is an identifier, and so safe in SQL. It may still end in a comment.
    data = spark.read.options(**options).table(name)
    data.schema  # noqa: B018 (Spark Connect resolves names lazily)
    facts = table_facts(spark, name)
    provider = "" if "VIEW" in facts.get("Type", "") else facts.get("Provider", "").lower()
    read = _one_version(spark, name, provider, options, data)
    # Spark names none of an Iceberg table's files, and outputs must be kept away from them.
    return replace(read, sources=(facts["Location"],)) if provider == "iceberg" and facts.get("Location") else read


def _one_version(spark: SparkSession, name: str, provider: str, options: Mapping[str, str], data: DataFrame) -> Input:
    """`data` is the table as Spark's reader gives it."""
    if provider == "delta" and "versionasof" in options:
        return Input(data, version=chosen_version(options, 0))
    if options.keys() & _TIME_TRAVEL:
        return Input(data) if provider == "delta" else _travel(spark, name, options)
    if provider not in ("delta", "iceberg") or "@" in name:
        return Input(data)
    try:
        return _pin_delta(spark, name, options) if provider == "delta" else _pin_iceberg(spark, name, options, data)
    except _CannotPin as reason:
        why = str(reason)
    except Exception as error:
        # Unity Catalog refuses history and time travel on a table with a row filter or a mask, under many error names.
        if not is_from_spark(error):
            raise
        why = f"Spark said: {spark_message(error)}"
    return Input(data, notes=(f"{name} is not pinned to one version, so avoid writing to it during the job. {why}",))


def _pin_delta(spark: SparkSession, name: str, options: Mapping[str, str]) -> Input:
    version = spark.sql(f"DESCRIBE HISTORY {name}\nLIMIT 1").collect()[0]["version"]
    data = spark.read.options(**options, versionAsOf=version).table(name)
    data.schema  # noqa: B018
    return Input(data, version=version)


def _pin_iceberg(spark: SparkSession, name: str, options: Mapping[str, str], current: DataFrame) -> Input:
    if options or setting(spark, "spark.wap.branch"):
        raise _CannotPin("A reader option or spark.wap.branch is set, and may choose other rows than the main branch.")
    main = spark.table(f"{name}\n.refs").where("name = 'main'").collect()
    if not main:
        raise _CannotPin("It has no snapshot yet.")
    pinned = _travel(spark, name, {"versionasof": str(main[0]["snapshot_id"])})
    # A snapshot is read with the columns that the table had when it was written.
    if pinned.data.dtypes != current.dtypes:
        raise _CannotPin("Its columns have changed since its newest snapshot.")
    return pinned


def _travel(spark: SparkSession, name: str, options: Mapping[str, str]) -> Input:
    """Time travel in SQL. As options of a table's reader, Spark 3.5 ignores it in every format but Delta."""
    if len(options) > 1:
        raise InputError(
            f"{name} is not a Delta table, so the options {listing(sorted(options))} cannot be combined. "
            "Give versionAsOf or timestampAsOf alone."
        )
    [(option, value)] = options.items()
    if not re.fullmatch(r"[\w .:+/-]+", value):
        raise InputError(f"{value!r} is not a version or a time. Give a snapshot's id, a tag, a branch or an ISO time.")
    data = spark.sql(f"SELECT * FROM {name}\n{_TIME_TRAVEL[option]} AS OF '{value}'")
    return Input(data, snapshot=value if option == "versionasof" and value.isdecimal() else None)
