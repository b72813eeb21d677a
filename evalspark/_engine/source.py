"""Rows that have been named, with their filters and their labels, but not opened."""

import datetime as dt
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evalspark._core.errors import InputError
from evalspark._io.source import Bounds, InputConfig, JobInput, JobPeriod, LabelMatching


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """Where some rows are, and which of them to keep. Nothing has been opened yet."""

    _rows: Any
    """An `InputConfig`, or a frame of any kind."""
    _where: Mapping[str, Any] = field(default_factory=dict)
    _labels: "Source | None" = None
    _matching: LabelMatching = field(default_factory=LabelMatching)
    _parameters: Mapping[str, Any] = field(default_factory=dict)
    """The values to bind in a query."""
    _period: JobPeriod | None = None

    @classmethod
    def _of(cls, data: Any) -> "Source":
        if isinstance(data, str | os.PathLike):
            if not (path := os.fsdecode(data)):
                raise InputError("data is an empty path. Give the path of the predictions.")
            return Source(InputConfig.model_validate(path))
        if isinstance(data, InputConfig):
            period = data.period if isinstance(data, JobInput) else None
            return Source(data, data.where, cls._of(data.labels) if data.labels else None, data, _period=period)
        return data if isinstance(data, Source) else Source(data)

    def _for_window(self, bounds: Bounds) -> "Source":
        if not (isinstance(self._rows, InputConfig) and self._rows.takes_window):
            return self
        start, end = (bound.astimezone(dt.timezone.utc) for bound in bounds)
        return replace(self, _parameters={"window_start": start, "window_end": end})

    def __post_init__(self) -> None:
        if self._labels and not self._matching.key:
            raise InputError("labels needs key: the column, or columns, that match a prediction to its label.")
        if not self._labels and (self._matching.key or self._matching.missing or self._matching.latest):
            raise InputError("key, missing and latest say how to join a table of labels. Name that table in labels.")
