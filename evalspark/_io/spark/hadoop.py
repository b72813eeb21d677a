"""Hadoop's settings, which tell Spark where a path leads and how to sign in there."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from evalspark._io.spark.errors import is_from_spark
from evalspark._io.spark.session import conf_folder, running_session, setting

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def given_to_spark(prefix: str, names: Sequence[str]) -> dict[str, str]:
    """Those of the names that Spark has been given after the prefix, or will be given when it starts."""
    if spark := running_session():
        values = {
            name: setting(spark, prefix + name) or setting(spark, f"spark.hadoop.{prefix}{name}") for name in names
        }
    else:
        defaults = _spark_defaults()
        values = {name: defaults.get(f"spark.hadoop.{prefix}{name}", "") for name in names}
    return {name: value for name, value in values.items() if value}


def _spark_defaults() -> dict[str, str]:
    try:
        text = (conf_folder() / "spark-defaults.conf").read_text(errors="replace")
    except OSError:
        return {}
    return {key: value.strip() for key, value in re.findall(r"^[ \t]*([^\s#=]+)[ \t=]+(.*)", text, re.MULTILINE)}


def in_core_site(prefix: str, names: Sequence[str]) -> dict[str, str]:
    """Those of the names that `core-site.xml` sets after the prefix. A session does not show the keys in that file."""
    for folder in (conf_folder(), os.environ.get("HADOOP_CONF_DIR", os.devnull)):
        # As on Spark's class path, the first file hides the second. Spark reports one that it cannot read.
        with suppress(OSError, ElementTree.ParseError):
            properties = ElementTree.parse(os.path.join(folder, "core-site.xml")).iter("property")
            values = {each.findtext("name", "").strip(): each.findtext("value", "").strip() for each in properties}
            return {name: _with_variables(values[prefix + name]) for name in names if values.get(prefix + name)}
    return {}


def _with_variables(value: str) -> str:
    return re.sub(r"\$\{env\.(\w+)\}", lambda variable: os.environ.get(variable[1], variable[0]), value)


def default_file_system(spark: "SparkSession") -> str | None:
    """Where Spark takes a path with no scheme to be, such as `hdfs://name:8020`. None for the machine's own disk."""
    try:
        # Unlike `conf.get`, this also shows what Hadoop's own files set.
        uri = spark.sql("SET fs.defaultFS").collect()[0]["value"]
    except Exception as error:
        if not is_from_spark(error):
            raise
        return None
    root = re.match(r"(?!file:)[\w+.-]+:(//[^/]+)?", uri)
    return root[0] if root else None
