"""A time column in memory, read as `TimeColumn` reads one on Spark."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._core.calendar import LOCAL_TEXT, ZONED_TEXT, Clock, not_times, unreadable_times
from evalspark._kernels.arrow import encode, joined, null_mask
from evalspark._tasks.columns import DataColumn
from evalspark.splits._keys import Integers
from evalspark.splits._local.fingerprints import plain


class LocalTimes:
    """Making one checks that every time is readable. Values without a zone are read in `zone`."""

    def __init__(self, table: pa.Table, column: DataColumn, zone: ZoneInfo) -> None:
        values = plain(joined(table[column.name]))
        if column.kind_of_time:
            kinds = [values.cast(pa.timestamp("us", getattr(values.type, "tz", None)), safe=False)]
        elif column.is_empty or (column.holds_values and column.value_type is str):
            values = values.cast(pa.large_string())
            # Text often names only a day, so each spelling is parsed once.
            codes, texts = encode(values)
            texts = pc.if_else(pc.match_substring_regex(texts, "^ *0000"), None, texts)
            kinds = [
                _parsed(texts, pattern.replace("(?!0000)", "").replace(r"(?![\s\S])", "$"), kind).take(codes)
                for pattern, kind in ((ZONED_TEXT, pa.timestamp("us", "UTC")), (LOCAL_TEXT, pa.timestamp("us")))
            ]
        else:
            raise not_times("time", column.name, column.type_name)
        unreadable = values.filter(np.logical_and.reduce([null_mask(times) for times in kinds])).cast(pa.string())
        if len(unreadable):
            example = pc.max(unreadable.filter(pc.not_equal(pc.utf8_trim(unreadable, " "), ""))).as_py()
            raise unreadable_times(column.name, len(unreadable), example and example[:60])
        # Each row is on exactly one of these, and null on the other. Only text needs two.
        self._clocks = [Clock(times.cast(pa.int64()), zone, local=not times.type.tz) for times in kinds]

    def extremes(self, rows: slice = slice(None)) -> list[datetime]:
        """Some times of these rows, which include the first and the last."""
        ends = [(clock, end) for clock in self._clocks for end in pc.min_max(clock.micros[rows]).as_py().values()]
        return [clock.moment(end) for clock, end in ends if end is not None]

    def passed(self, moments: Sequence[datetime]) -> Integers:
        """How many of the ascending `moments` are at or before each row's time."""
        found = np.zeros(len(self._clocks[0].micros), np.int64)
        for clock in self._clocks:
            readings = np.array([clock.reading(moment) for moment in moments], np.int64)
            found[~null_mask(clock.micros)] = np.searchsorted(readings, clock.micros.drop_null(), side="right")
        return found


def _parsed(text: pa.Array, pattern: str, kind: pa.DataType) -> pa.Array:
    text = pc.utf8_trim(pc.if_else(pc.match_substring_regex(text, pattern), text, None), " ")
    for found, instead in ((r" ?(Z|UTC)$", "Z"), (r" ([+-])", r"\1"), (r"(\.\d{6})\d+", r"\1")):
        text = pc.replace_substring_regex(text, found, instead)
    return text.cast(kind)
