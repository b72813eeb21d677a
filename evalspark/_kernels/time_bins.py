"""Put times in hours, days, weeks or months of a time zone's own clock."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import decoded, null_mask
from evalspark._kernels.filters import parsed_times
from evalspark._kernels.spec import Array, Refusal

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS = {"h": 3600, "d": 86_400}


@dataclass(frozen=True)
class TimeBins:
    """It holds the zone's rules, so that an executor needs no database of zones and cannot disagree with another."""

    column: str
    amount: int
    unit: str
    """As in a `Duration`."""
    origin: int
    """Where bin 0 starts, in that unit since 1970."""
    changes: tuple[int, ...]
    offsets: tuple[int, ...]
    """Both as `calendar.clock_changes` gives them."""
    zoned_text: str
    local_text: str
    """Regular expressions for ISO times with a zone and without one."""

    def numbers(self, column: pa.Array) -> pa.Array:
        """The number of each time's bin, or null."""
        column = decoded(column)
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.int64())
        if not pa.types.is_temporal(column.type):
            # Text often names only a day, so each spelling is parsed once.
            encoded = column.dictionary_encode()
            return self._of_text(encoded.dictionary.cast(pa.string())).take(encoded.indices)
        times = column if pa.types.is_timestamp(column.type) else column.cast(pa.timestamp("s"))
        seconds = times.cast(pa.int64()).fill_null(0).to_numpy() // _TICKS_A_SECOND[times.type.unit]
        if times.type.tz:
            seconds += self._offsets_at(seconds)
        if self.unit == "mo":
            units = seconds.view("datetime64[s]").astype("datetime64[M]").view(np.int64)
        else:
            units = seconds // _SECONDS[self.unit]
        return pa.array((units - self.origin) // self.amount, mask=null_mask(column) if column.null_count else None)

    def _offsets_at(self, seconds: Array) -> Array:
        """A chunk spans few changes of the clocks, and a pass for each is quicker than a search for each row."""
        first, last = np.searchsorted(self.changes, [seconds.min(), seconds.max()], side="right")
        offsets = np.full(len(seconds), self.offsets[first], np.int32)
        for change in range(first, last):
            offsets += (seconds >= self.changes[change]) * np.int32(self.offsets[change + 1] - self.offsets[change])
        return offsets

    def _of_text(self, text: pa.Array) -> pa.Array:
        zoned = parsed_times(text, self.zoned_text, pa.timestamp("us", "UTC"))
        local = parsed_times(text, self.local_text, pa.timestamp("us"))
        numbers = pc.coalesce(self.numbers(zoned), self.numbers(local))
        if example := pc.max(pc.utf8_trim_whitespace(text.filter(numbers.is_null()))).as_py():
            raise Refusal(
                f"The binned column {self.column!r} has text that is no ISO time, such as {example[:60]!r}. Write "
                "times as '2026-06-01' or '2026-06-01T09:30:00Z', or convert the column."
            )
        return numbers
