"""One version of a Delta table, as the deltalake package reads it from the log."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from evalspark._core.calendar import LOCAL_TEXT, parse_zone
from evalspark._core.errors import InputError, listing
from evalspark._core.names import name_key
from evalspark._core.uses import Uses
from evalspark._io.files import cause_of, deltalake_options
from evalspark._io.paths import mounted
from evalspark._io.readers.opened import NeedsSpark
from evalspark._io.readers.spark_types import spark_type, with_spark_metadata

LOG_OPTIONS = {"versionasof", "timezone"}
# With only these features, a version's rows are exactly the rows of the files that its log lists.
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}


@dataclass(frozen=True)
class DeltaVersion:
    version: int
    described: dict[str, Any]
    """The schema in Spark's JSON form."""
    schema: pa.Schema
    partition_schema: pa.Schema
    files: dict[str, dict[str, Any]]
    """Each file's partition values, in order of the files' names."""


def chosen_version(options: Mapping[str, str], newest: int) -> int:
    version = options.get("versionasof", str(newest))
    if not version.isdecimal():
        raise InputError(f"versionAsOf must be a version's number, not {version!r}.")
    return int(version)


def vacuumed(folder: str, version: int) -> InputError:
    return InputError(
        f"Version {version} of the Delta table {folder} has lost some of its files, as old versions do when a table is "
        "vacuumed. Read a later version, or restore the files."
    )


def read_log(folder: str, newest: int, options: Mapping[str, str], uses: Uses) -> DeltaVersion:
    """Raises NeedsSpark if only Spark's Delta connector can read the table."""
    if (version := chosen_version(options, newest)) > newest:
        raise InputError(f"The Delta table {folder} has no version {version}. Its newest is {newest}.")
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise NeedsSpark(
            f"{folder} is a Delta table, and the deltalake package is missing: install evalspark's [history] extra."
        ) from None
    try:
        table = DeltaTable(mounted(folder), version=version, storage_options=deltalake_options(folder))
        protocol = table.protocol()
        features = {"columnMapping"} if protocol.min_reader_version == 2 else set(protocol.reader_features or ())
        if beyond := sorted(features - _PLAIN_FEATURES):
            raise NeedsSpark(f"The Delta table {folder} uses {listing(beyond)}, which needs Spark's Delta connector.")
        # The log's own paths, as releases of the package escape file_uris() differently.
        added: Any = pa.table(table.get_add_actions(flatten=True)) if table.file_uris() else None
    except (DeltaError, OSError) as error:
        raise NeedsSpark(f"The deltalake package cannot read the Delta table {folder}: {cause_of(error)}.") from None

    described = json.loads(table.schema().to_json())
    stored = with_spark_metadata(pa.schema(table.schema().to_arrow()), described)
    fields = {field.name: field.with_type(spark_type(field.type)).with_nullable(True) for field in stored}
    names, columns = table.metadata().partition_columns, {}
    for name in names if added else []:
        values = added[f"partition.{name}"]
        if fields[name].type == pa.timestamp("us", "UTC") and uses.needs(name):
            written = {text for partition in table.partitions() if (text := partition[name])}
            values = _in_writers_zone(values, written, options.get("timezone"), name, uses)
            fields[name] = fields[name].with_type(spark_type(values.type))
        columns[name] = values.to_pylist()
    files = {}
    for index, path in enumerate(map(unquote, added["path"].to_pylist() if added else [])):
        file = path if re.match(r"/|\w+:/", path) else f"{folder}/{path}"
        files[file] = {name: columns[name][index] for name in names}
    schema, partition_schema = pa.schema(fields.values()), pa.schema(fields[name] for name in names)
    return DeltaVersion(version, described, schema, partition_schema, dict(sorted(files.items())))


def _in_writers_zone(
    as_utc: pa.ChunkedArray, written: set[str], zone: str | None, name: str, uses: Uses
) -> pa.ChunkedArray:
    """A writer may log a partition's time on its own clock, and name no zone. The deltalake package takes it as UTC."""
    local = {text for text in written if re.match(LOCAL_TEXT, text)}
    if not local or zone == "UTC":
        return as_utc
    if local != written:
        raise NeedsSpark(
            f"Only some times of the Delta partition column {name!r} name a zone: {min(local)!r} does not. "
            "If those are in UTC, give --option timeZone=UTC."
        )
    faces = as_utc.cast(pa.timestamp("us"))
    if zone:
        tzinfo = parse_zone(zone, "The option timeZone")
        return pa.chunked_array([[face and face.replace(tzinfo=tzinfo) for face in faces.to_pylist()]], as_utc.type)
    if name_key(name) in map(name_key, uses.times):
        raise InputError(
            f"The Delta partition column {name!r} holds times such as {min(local)!r}, and the log does not say in "
            "which zone. Give the zone of the job that wrote them, as with --option timeZone=UTC."
        )
    return faces
