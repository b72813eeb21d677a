"""The folder that `evalspark split` writes: a folder for each fold, and last of all the manifest."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pyarrow import fs
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._core.errors import InputError, listing
from evalspark._io.files import write_file
from evalspark._io.overwrite_guard import OverwriteGuard
from evalspark._io.paths import with_scheme
from evalspark._io.staging import StagedFolder
from evalspark._spark.columns import column
from evalspark._spark.session import stopped_on_interrupt

MANIFEST = "manifest.json"
_FOLD_NAME = re.compile(r"holdout|(repeat_\d+_)?fold_\d+|(repeat|round|window)_\d+")

# Spark's defaults cut times to milliseconds, trim text, and escape quotes in a way that other CSV readers do not know.
_TEXT_TIMES = {
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_CSV = {"header": "true", "escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
_OPTIONS = {"csv": _TEXT_TIMES | _CSV, "json": _TEXT_TIMES | {"ignoreNullFields": "false"}}
_FORMULA = r"^(?!-\d+$)(?=\s*[=+\-@])"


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

    def require_writable(self, data: DataFrame) -> None:
        flat = T.AtomicType | T.NullType
        if self._format == "csv" and (nested := [f.name for f in data.schema if not isinstance(f.dataType, flat)]):
            raise InputError(f"CSV cannot hold the nested values in {listing(nested)}. Write Parquet.")

    def stage_part(self, rows: DataFrame, place: str) -> None:
        if self._format == "csv":
            rows = _without_formulas(rows)
        writer = rows.write.format(self._format).options(**_OPTIONS.get(self._format, {}))
        # Its tasks would otherwise go on writing to the staging folder after that is removed.
        with stopped_on_interrupt():
            writer.save(with_scheme(f"{self.path}/{self.staging}/{place}"))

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


def _without_formulas(rows: DataFrame) -> DataFrame:
    """Put an apostrophe before text that a spreadsheet would run."""
    return rows.select(
        *(
            (
                F.regexp_replace(column(field.name), _FORMULA, "'")
                if isinstance(field.dataType, T.StringType)
                else column(field.name)
            ).alias(re.sub(_FORMULA, "'", field.name))
            for field in rows.schema
        )
    )
