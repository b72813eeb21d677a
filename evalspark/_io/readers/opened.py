"""What opening an input gives, on Spark and in this process."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

import pyarrow as pa

from evalspark._core.credentials import redact
from evalspark._core.errors import InputError
from evalspark._kernels.reading.parts import Part, Piece, balanced

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PART_BYTES = 32 * 2**20
# Two time zones can disagree about the date by this much.
_ZONE_MARGIN = timedelta(days=2)


class NeedsSpark(InputError):
    """Only Spark's own reader can read this input rightly. The message says why."""


@dataclass(frozen=True, kw_only=True)
class Opened:
    notes: tuple[str, ...] = ()
    """What the user should know about how it was read."""
    malformed: int = 0
    """Rows that were dropped under `on_malformed: drop`."""
    version: int | None = None
    """The version of a Delta table that every scan reads."""
    snapshot: str | None = None
    """The same for an Iceberg table. The id is text, as it has more digits than many readers of JSON keep."""
    sources: tuple[str, ...] = ()
    """The data files that were opened, or a Delta or Iceberg table's folder: absolute local paths, or else URIs.

    Empty for a query, and for a catalog table that is not Iceberg.
    """

    def __post_init__(self) -> None:
        # Notes name the input, quote libraries' errors, and are kept in results.
        object.__setattr__(self, "notes", tuple(map(redact, self.notes)))


@dataclass(frozen=True)
class Input(Opened):
    """An input on Spark."""

    data: "DataFrame"


@dataclass(frozen=True)
class LocalInput(Opened):
    """An input that pyarrow reads, batch by batch."""

    schema: pa.Schema
    """The types are those that Spark would give. A text column may still arrive as a dictionary of that type."""
    pieces: tuple[Piece, ...]
    portable: bool = False
    """Whether the parts are plain values that Spark's tasks can read too, as for Parquet and Delta."""
    days: Mapping[str, Mapping[Piece, tuple[date, date]]] = field(default_factory=dict)
    """For each column in `Uses.times`, the first and last day of each piece in which every row is known to have one."""

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return sum(piece.size for piece in self.pieces)

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def parts(self, at_least: int = 1) -> list[Part]:
        """All the rows, in order, in parts of about equal size. There are fewer only if the files cannot be divided."""
        return balanced(self.pieces, max(at_least, -(-self.size // _PART_BYTES)))

    def during(self, time: str, start: datetime, end: datetime) -> "LocalInput":
        """Without the pieces that can hold no row of the window. The caller still has to filter the rows."""
        first, last = start.date() - _ZONE_MARGIN, end.date() + _ZONE_MARGIN
        days = self.days.get(time, {})
        outside = {piece for piece, (low, high) in days.items() if high < first or low > last}
        return replace(self, pieces=tuple(piece for piece in self.pieces if piece not in outside))
