"""Settle what an input path with no scheme means, where Spark's default file system is not this machine's disk."""

import glob
import os

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from evalspark._io.paths import URI, absolute, is_on_volume, with_scheme
from evalspark._io.readers.spark_listing import spark_path
from evalspark._io.source import InputConfig
from evalspark._io.spark.hadoop import default_file_system


def settled(spark: SparkSession, source: InputConfig) -> tuple[InputConfig, tuple[str, ...]]:
    """The input under a name that means one place to Spark and to pyarrow, and a note if it could have meant two."""
    path = source.path
    if not path or URI.match(path) or is_on_volume(path) or not (root := default_file_system(spark)):
        return source, ()
    here = absolute(path)
    if not os.path.exists(here) and not next(glob.iglob(here), None):
        # Only Spark knows the folder at which a relative path starts there.
        return _at(source, root + path if path.startswith("/") else path), ()
    if _exists(spark, root + spark_path(here)):
        note = f"Read {root}{here}. This machine has {here} too: to read that, write {with_scheme(here)}."
        return _at(source, root + here), (note,)
    return _at(source, with_scheme(here)), ()


def _at(source: InputConfig, path: str) -> InputConfig:
    return source.model_copy(update={"path": path})


def _exists(spark: SparkSession, path: str) -> bool:
    try:
        spark.read.format("binaryFile").load(path).schema  # noqa: B018 (Spark Connect resolves names lazily)
    except AnalysisException as error:
        return "PATH_NOT_FOUND" not in str(error)
    return True
