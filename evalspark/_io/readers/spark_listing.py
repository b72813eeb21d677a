"""Find the files at a path with Spark, so that every file system it knows will do."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from evalspark._io.paths import absolute
from evalspark._io.readers import listing
from evalspark._io.readers.formats import LISTING_OPTIONS, refuse_files_of_tables
from evalspark._io.spark.errors import is_from_spark
from evalspark._kernels.reading.line_ranges import shown

SPARK_LISTING_OPTIONS = LISTING_OPTIONS | {"modifiedbefore", "modifiedafter", "basepath"}
_BINARY_FILE_COLUMNS = 4


@dataclass(frozen=True)
class SparkListing:
    path: str
    """As Spark is to be given it."""
    options: dict[str, str]
    """Those that choose the files."""
    files: list[str]
    partition_names: list[str]


def literal(path: str) -> str:
    """A path in which Spark sees no pattern."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def without_escapes(path: str) -> str:
    return re.sub(r"\\(.)", r"\1", path)


def spark_path(path: str) -> str:
    """Local paths are made absolute, as the JVM may have another working folder. An existing name is no pattern."""
    scheme, local = "file:" if path.startswith("file:") else "", absolute(path)
    if os.path.exists(local):
        return scheme + literal(local)
    return scheme + local if next(glob.iglob(local), None) else path


def names_in(spark: SparkSession, folder: str, pattern: str) -> list[str]:
    """The names of the files in a subfolder of `folder` that match a pattern such as `_delta_log/*.json`."""
    if os.path.isabs(folder) and os.path.exists(folder):
        return listing.names_in(folder, pattern)
    try:
        return [os.path.basename(file) for file in _files(_listed(spark, f"{literal(folder)}/{pattern}", {}))]
    except Exception as error:
        # A folder above the input may be closed to us. If the input itself is, reading it will say so.
        if is_from_spark(error):
            return []
        raise


def find_files(spark: SparkSession, path: str, options: Mapping[str, str]) -> SparkListing:
    chosen = {key: value for key, value in options.items() if key in SPARK_LISTING_OPTIONS}
    name = without_escapes(path)
    try:
        everything = _files(_listed(spark, path, {"recursivefilelookup": "true"} | chosen))
    except AnalysisException as error:
        if not re.search("PATH_NOT_FOUND|Path does not exist", str(error)):
            raise
        raise listing.not_found(name) from None
    refuse_files_of_tables(name, everything, partial(names_in, spark))
    files, partition_names = everything, []
    if everything and (everything != [name] or "basepath" in chosen):
        listed = _listed(spark, path, chosen)
        files, partition_names = _files(listed), listed.columns[_BINARY_FILE_COLUMNS:]
    listing.refuse_skipping(name, sorted(set(everything) - set(files)))
    if not files:
        raise listing.no_data(name)
    return SparkListing(path, chosen, files, partition_names)


def _listed(spark: SparkSession, path: str, options: Mapping[str, str]) -> DataFrame:
    return spark.read.format("binaryFile").options(**options).load(path)


def _files(listed: DataFrame) -> list[str]:
    return sorted(map(shown, listed.inputFiles()))
