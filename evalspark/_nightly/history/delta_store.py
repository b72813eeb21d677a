"""History at a path: a Delta table, through the `deltalake` package. No Spark is needed."""

import datetime as dt
import os
import random
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import fs

from evalspark._core.errors import InputError
from evalspark._io.access import require_writable, try_writing
from evalspark._io.files import cause_of, deltalake_options, remedy_for
from evalspark._io.paths import is_local, without_settings
from evalspark._nightly.history import records

if TYPE_CHECKING:
    from deltalake import DeltaTable

_ATTEMPTS = 30
_IF_DAMAGED = "If this job may read there, a file is damaged: restore the folder, or backfill a new history."


class DeltaStore:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._local = "://" not in self.path and not self.path.startswith(("file:", "dbfs:"))
        self._uri = os.path.abspath(os.path.expanduser(self.path)) if self._local else self.path
        if re.match(r"dbfs:|(file:/*)?/(Volumes|dbfs)(/|$)", self._uri):
            raise InputError(
                f"History cannot be kept at {self.path}: Delta commits are reported to fail on Databricks' /Volumes "
                "and DBFS paths. Keep it in a catalog table, with `history: {table: catalog.schema.name}`."
            )
        if self._local and (odd := re.search(r"%[0-9A-Fa-f]{2}|[\[\]|]", self._uri)):
            raise InputError(
                f"History cannot be kept at {self._uri}: the deltalake package misreads {odd[0]!r} in a path. "
                "Choose a folder without it."
            )
        if self.path != without_settings(self.path):
            raise InputError(
                f"History cannot be kept at {self.path}: the deltalake package ignores keys and settings in a URI. "
                "Give them in the environment, as in AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
            )
        self._if_refused = remedy_for(self.path, "Check that this job may write there.")
        try:
            import deltalake  # noqa: F401
        except ModuleNotFoundError:
            raise ModuleNotFoundError(
                "History at a path needs the deltalake package: install evalspark's [history] extra, "
                "or run: pip install 'deltalake>=1.6.6'",
                name="deltalake",
            ) from None

    def __str__(self) -> str:
        return self.path

    def check(self) -> bool:
        if self._open() is not None:
            return True
        # A first run that was killed leaves its own folders. Anything else would be lost to Delta's VACUUM.
        entries = os.listdir(self._uri) if self._local and os.path.isdir(self._uri) else []
        if others := [entry for entry in entries if not entry.startswith(("name=", "_delta_log", "."))]:
            raise InputError(
                f"The folder {self} is not a history, and holds other files, such as {others[0]!r}. "
                "Give history a folder of its own."
            )
        return False

    def require_writable(self) -> None:
        self.check()
        if is_local(self._uri):
            require_writable([f"{self._uri}/_delta_log"])
            return
        try:
            # The package may have credentials that pyarrow lacks, so the trial goes through it.
            try_writing(self._files(), "")
        except Exception as error:
            raise self._broken("write", error, self._if_refused) from error

    def read(self, query: records.Query) -> pd.DataFrame:
        from deltalake import QueryBuilder

        table = self._open()
        if table is None:
            return records.to_pandas(records.SCHEMA.empty_table(), self)
        try:
            rows = QueryBuilder().register("runs", table).execute(f"SELECT * FROM runs WHERE {_where(query)}")
            found = rows.read_all()
        except Exception as error:  # The query engine's errors have no class of their own.
            raise self._broken("read", error, _IF_DAMAGED) from error
        # Cast before pyarrow sees them, as text comes as string views, which pyarrow 14 cannot take.
        columns = [
            pa.chunked_array([pa.array(chunk.cast(field.type)) for chunk in found[field.name].chunks], field.type)
            for field in records.SCHEMA
        ]
        return records.to_pandas(pa.table(columns, schema=records.SCHEMA), self)

    def replace(self, name: str, date: dt.date, rows: pa.Table) -> None:
        from deltalake import CommitProperties, write_deltalake
        from deltalake.exceptions import DeltaError

        for attempt in range(1, _ATTEMPTS + 1):
            table = self._open()
            seen = None if table is None else table.version()
            try:
                orphans = _uncommitted_files(table, name, date) if table is not None and attempt > 1 else []
                # A writer that loses a race starts again from the winner's version. That is right whatever the
                # winner did, even if it made the table or wrote this same run.
                write_deltalake(
                    self._uri if table is None else table,
                    rows,
                    mode="overwrite",
                    predicate=_where(records.Query(name, dates=[date])),
                    partition_by=list(records.KEY_COLUMNS),
                    storage_options=self._options,
                    commit_properties=CommitProperties(max_commit_retries=0),
                )
            except (DeltaError, OSError) as error:
                latest = self._open()
                if latest is None or latest.version() == seen or attempt == _ATTEMPTS:
                    raise self._broken("write", error, self._if_refused) from error
                time.sleep(random.uniform(0, 0.05 * attempt))
            else:
                # Whoever wrote these began before the commit above, and so can no longer commit them.
                for file in orphans:
                    with suppress(DeltaError, OSError):
                        self._files().delete_file(file)
                return

    def append(self, rows: pa.Table) -> None:
        from deltalake import write_deltalake
        from deltalake.exceptions import DeltaError

        try:
            write_deltalake(self._uri, rows, mode="append", storage_options=self._options)
        except (DeltaError, OSError) as error:
            raise self._broken("write", error, self._if_refused) from error

    def _files(self) -> fs.FileSystem:
        from deltalake.fs import DeltaStorageHandler

        return fs.PyFileSystem(DeltaStorageHandler(self._uri, self._options))

    @cached_property
    def _options(self) -> dict[str, str]:
        return deltalake_options(self._uri)

    def _open(self) -> "DeltaTable | None":
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        if self._local and os.path.isfile(self._uri):
            raise InputError(f"{self} is a file, and a history is a folder. Give history a folder of its own.")
        try:
            table = DeltaTable(self._uri, storage_options=self._options)
        except TableNotFoundError:
            return None
        except Exception as error:
            raise self._broken("open", error, f"{remedy_for(self.path, '')} {_IF_DAMAGED}".strip()) from error
        records.check_columns([field.name for field in table.schema().fields], self)
        return table

    def _broken(self, action: str, error: Exception, remedy: str) -> records.BrokenHistory:
        return records.BrokenHistory(f"Cannot {action} the history {self}: {cause_of(error)}. {remedy}")


def _uncommitted_files(table: "DeltaTable", name: str, date: dt.date) -> list[str]:
    """The data files of one run that no version of the table names. Each lost race leaves one."""
    unused = partial(table.vacuum, retention_hours=0, enforce_retention_duration=False, dry_run=True)
    files = set(unused(full=True)) - set(unused(full=False))
    return [file for file in files if unquote(file).startswith(f"name={name}/run_date={date}/")]


def _where(query: records.Query) -> str:
    tests = ["TRUE"]
    if query.name is not None:
        tests.append(f"name = {_literals([query.name])}")
    if query.first is not None:
        tests.append(f"run_date >= '{query.first}'")
    if query.last is not None:
        tests.append(f"run_date <= '{query.last}'")
    for column, values in (("run_date", query.dates), ("metric", query.metrics), ("slice", query.slices)):
        if values is not None:
            tests.append(f"{column} IN ({_literals(values)})" if values else "FALSE")
    if query.overall_only:
        tests.append(f"slice = '{records.OVERALL}'")
    return " AND ".join(tests[1:] or tests)


def _literals(values: Iterable[object]) -> str:
    return ", ".join("'" + str(value).replace("'", "''") + "'" for value in values)
