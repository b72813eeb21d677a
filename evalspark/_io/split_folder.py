"""The folder that `evalspark split` writes: a folder for each fold, and last of all the manifest."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from evalspark._core.errors import InputError, listing
from evalspark._io.arrow_writer import write_rows
from evalspark._io.files import failure_explained, write_file
from evalspark._io.overwrite_guard import OverwriteGuard
from evalspark._io.paths import is_local
from evalspark._io.staging import StagedFolder
from evalspark._tasks.columns import DataColumn

MANIFEST = "manifest.json"
_FOLD_NAME = re.compile(r"holdout|(repeat_\d+_)?fold_\d+|(repeat|round|window)_\d+")


class SplitFolder(StagedFolder):
    """Only the manifest and folders named as folds are ever replaced. Anything else in the folder is left alone."""

    def __init__(self, path: str, format: str, overwrite: bool) -> None:
        super().__init__(path)
        self._format, self._overwrite = format, overwrite
        self._require_room()

    def _require_room(self) -> None:
        if self.entries() and not self._overwrite:
            raise InputError(f"The output {self.path} is not empty. Name another folder, or pass --overwrite.")

    def _old_folds(self) -> list[fs.FileInfo]:
        return [entry for entry in self.entries() if not entry.is_file and _FOLD_NAME.fullmatch(entry.base_name)]

    def guard(self, report: str | None) -> OverwriteGuard:
        folds = [f"{self.path}/{entry.base_name}" for entry in self._old_folds()]
        return OverwriteGuard([f"{self.path}/{MANIFEST}", report], folds)

    def require_writable(self, columns: Sequence[DataColumn]) -> None:
        nested = [each.name for each in columns if pa.types.is_nested(each.type) and "interval" not in each.type_name]
        if self._format == "csv" and nested:
            raise InputError(f"CSV cannot hold the nested values in {listing(nested)}. Write Parquet.")

    def needs_spark(self, columns: Sequence[DataColumn] = ()) -> str | None:
        """Why this process cannot write the folds itself, if it cannot."""
        if not is_local(self.path):
            return f"Only Spark writes folds to {self.path}."
        if self._format == "orc" and any("timestamp" in each.type_name or each.is_empty for each in columns):
            return "Only Spark writes times and empty columns to ORC as Spark reads them."
        return None

    def stage_part(self, rows: Any, place: str) -> None:
        """`rows` is an Arrow table or a Spark DataFrame."""
        folder = f"{self.path}/{self.staging}/{place}"
        if isinstance(rows, pa.Table):
            with failure_explained("write to", self.path):
                write_rows(rows, Path(self._inside, self.staging, place), self._format)
        else:
            from evalspark._io.spark_writer import write_frame

            write_frame(rows, folder, self._format)

    def publish(self, manifest: Mapping[str, Any]) -> None:
        """The old manifest goes first and the new one comes last, so neither describes folds that are not there."""
        write_file(f"{self.path}/{self.staging}/{MANIFEST}", json.dumps(manifest, indent=2, allow_nan=False) + "\n")
        folds = [fold["name"] for fold in manifest["folds"]]
        with self.locked():
            # Another split may have finished since this one began.
            self._require_room()
            files = {entry.base_name: entry for entry in self.entries() if entry.is_file}
            if in_the_way := files.keys() & folds:
                raise InputError(f"A file in {self.path} has the name of a fold: {listing(in_the_way)}. Rename it.")
            for entry in filter(None, [files.get(MANIFEST), *self._old_folds()]):
                self.delete(entry)
            for name in [*folds, MANIFEST]:
                self.move_in(name)
