"""A job's reports and JSON verdicts: where they go, and what a run that breaks leaves there."""

import datetime as dt
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pyarrow import fs

from evalspark._core.errors import InputError
from evalspark._io.files import locate, write_file
from evalspark._io.paths import URI, below, mounted
from evalspark._nightly.records import FORMAT_VERSION
from evalspark._version import __version__

_UNFINISHED = "The run began and did not finish. It may have been stopped, or it may still be running."


class WouldChangeInput(InputError):
    """An output is among the inputs, so not even the error may be written there."""


@dataclass(frozen=True)
class ReportFolder:
    name: str
    folder: str | None
    """None if the job writes no reports."""

    def path(self, date: dt.date | str, ending: str) -> str | None:
        if not self.folder:
            return None
        name = quote(self.name) if URI.match(mounted(self.folder)) else self.name
        return below(self.folder, f"{name}/{date}.{ending}")

    def error_verdict(self, date: dt.date, error: BaseException | str) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "run_date": date.isoformat(),
            "verdict": "error",
            "error": str(error)[:2000] or _UNFINISHED,
            "evalspark_version": __version__,
        }

    @contextmanager
    def errors_recorded(self, dates: Sequence[dt.date]) -> Iterator[None]:
        """Where exit codes get lost, a verdict's file must not go on saying that an earlier attempt passed."""
        # A process that is killed can write nothing, so the earlier verdict is withdrawn before the work.
        self.withdraw(dates[:1], _UNFINISHED)
        try:
            yield
        except BaseException as error:
            with suppress(InputError):
                self.withdraw(dates, error)
                if not isinstance(error, WouldChangeInput):
                    self._record(dates[0], error)
            raise

    def withdraw(self, dates: Sequence[dt.date], error: BaseException | str) -> None:
        """Put the error in the place of any earlier verdict on these dates."""
        for date in filter(self._has_verdict, dates):
            self._record(date, error)

    def _record(self, date: dt.date, error: BaseException | str) -> None:
        if path := self.path(date, "json"):
            write_file(path, json.dumps(self.error_verdict(date, error), indent=1))

    def _has_verdict(self, date: dt.date) -> bool:
        """Whether the date's file is one that evalspark wrote, and so is no one's input."""
        if path := self.path(date, "json"):
            system, inside = locate(path)
            with suppress(OSError):
                if system.get_file_info(inside).type == fs.FileType.File:
                    with system.open_input_stream(inside) as stream:
                        return b'"evalspark_version"' in stream.read()
        return False
