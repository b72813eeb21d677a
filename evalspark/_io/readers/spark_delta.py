"""Delta folders on Spark, pinned to one version so that every scan of a job sees the same rows."""

import re

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from evalspark._core.errors import InputError, listing
from evalspark._core.uses import Uses
from evalspark._io.readers.delta_log import LOG_OPTIONS, DeltaVersion, chosen_version, read_log, vacuumed
from evalspark._io.readers.formats import reader_options
from evalspark._io.readers.opened import Input, NeedsSpark
from evalspark._io.readers.spark_files import load_partitioned, read_in_tasks
from evalspark._io.readers.spark_listing import literal
from evalspark._io.source import InputConfig
from evalspark._io.spark.columns import column
from evalspark._io.spark.session import VERIFY_CHECKSUMS
from evalspark._kernels.reading.stored import NULL_FOLDER, Partitions, partition_folders

_USE_CONNECTOR = (
    "This Spark has no Delta connector. Run the job on one that has: "
    "spark-submit --packages io.delta:delta-spark_<scala>:<version> "
    "--conf spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension "
    "--conf spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog"
)


def lacks_format(error: Exception) -> bool:
    return bool(re.search("DATA_SOURCE_NOT_FOUND|Failed to find (the )?data source", str(error)))


def read_folder(spark: SparkSession, folder: str, newest: int, source: InputConfig, uses: Uses) -> Input:
    options = reader_options(source)
    version = chosen_version(options, newest)
    pin = {} if "timestampasof" in options else {"versionasof": str(version)}
    # The connector ignores this option, and reads partition values in the session's zone.
    if "timezone" in options:
        remedy = "With the connector, set spark.sql.session.timeZone in place of the option timeZone."
    else:
        remedy = _USE_CONNECTOR
        try:
            data = spark.read.options(**options | pin).load(folder, "delta")
            data.schema  # noqa: B018
            return Input(data, version=version if pin else None)
        except Exception as error:
            if not lacks_format(error):
                raise
    # With no connector, the deltalake package reads the log and Spark the version's files.
    try:
        if others := sorted(options.keys() - LOG_OPTIONS):
            raise NeedsSpark(f"{folder} is a Delta table, and the option {listing(others)} needs a connector.")
        log = read_log(folder, newest, options, uses)
        if partitions := _by_folder(folder, log):
            return Input(_read_listed_files(spark, folder, log, partitions), version=version)
        return read_in_tasks(spark, source, uses)
    except NeedsSpark as reason:
        raise InputError(f"{reason} {remedy}") from None


def _by_folder(folder: str, log: DeltaVersion) -> Partitions | None:
    """The log's partition values by the names of the folders, if Spark can tell the files apart by those."""
    names = log.partition_schema.names
    layout = re.compile(re.escape(folder) + "".join(f"/{re.escape(name)}=[^/:]+" for name in names) + "/[^/_.][^/]*")
    if pa.binary() in log.partition_schema.types or (names and not all(map(layout.fullmatch, log.files))):
        return None
    seen: dict[tuple[str, str], object] = {(name, NULL_FOLDER): None for name in names}
    for file, values in log.files.items():
        for name, text in zip(names, partition_folders(file, names), strict=True):
            if seen.setdefault((name, text), values[name]) != values[name]:
                return None
    by_folder = {partition_folders(file, names): tuple(values.values()) for file, values in log.files.items()}
    return Partitions(log.partition_schema, by_folder)


def _read_listed_files(spark: SparkSession, folder: str, log: DeltaVersion, partitions: Partitions) -> DataFrame:
    schema = StructType.fromJson(log.described)
    if not log.files:
        return spark.createDataFrame([], schema)
    reader = spark.read.format("parquet").options(**VERIFY_CHECKSUMS, basePath=folder)
    try:
        data = load_partitioned(reader, list(map(literal, log.files)), schema, partitions)
        data.schema  # noqa: B018
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            raise vacuumed(folder, log.version) from None
        raise
    return data.select([column(name) for name in schema.names])
