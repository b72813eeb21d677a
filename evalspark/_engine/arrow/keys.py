"""Match the keys of two tables in this process."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._core import calendar
from evalspark._engine.arrow.threads import read_each
from evalspark._engine.labels import NUMBER_TEXT, UUID_TEXT, KeyPair
from evalspark._kernels.arrow import joined, null_mask
from evalspark._kernels.filters import parsed_times
from evalspark._kernels.hashing import cluster_groups
from evalspark._kernels.spec import Array
from evalspark._tasks.columns import DataColumn

# Arrow's regular expressions cannot look ahead. Its "$" lets no line break through, and no window is in the year 0.
ISO_TEXT, ZONED_TEXT, LOCAL_TEXT = (
    pattern.replace("(?!0000)", "").replace(r"(?![\s\S])", "$")
    for pattern in (calendar.ISO_TEXT, calendar.ZONED_TEXT, calendar.LOCAL_TEXT)
)
NOWHERE = -1
_BUCKETS = 32
_ROWS_AT_ONCE = 1 << 17


class Keys:
    """A table's keys, dealt into buckets by a hash.

    A hash table takes several times the memory of its keys, so keys are matched one bucket at a time.
    """

    def __init__(self, columns: Sequence[pa.ChunkedArray]) -> None:
        self.columns = [joined(column) if len(column) else pa.array([], column.type) for column in columns]
        self.size = len(self.columns[0])
        self._buckets = np.concatenate(
            [np.empty(0, np.uint8), *read_each(self._buckets_from, range(0, self.size, _ROWS_AT_ONCE))]
        )

    @property
    def missing(self) -> int:
        """How many rows have a null in their key."""
        return int(np.count_nonzero(self._buckets == _BUCKETS))

    def locate(self, others: "Keys | None" = None) -> tuple[Array, Array]:
        """For each of these keys, and then each of the others, the first row here that has it, or NOWHERE."""
        others = others or Keys([pa.chunked_array([], column.type) for column in self.columns])
        own_rows, other_rows = np.full(self.size, NOWHERE, np.int32), np.full(others.size, NOWHERE, np.int32)

        def match(bucket: int) -> None:
            ours, theirs = np.flatnonzero(self._buckets == bucket), np.flatnonzero(others._buckets == bucket)
            if len(ours):
                encoded = pa.concat_arrays([self._take(ours), others._take(theirs)]).dictionary_encode()
                codes, first_row = encoded.indices.to_numpy(), np.full(len(encoded.dictionary), NOWHERE, np.int32)
                first_row[codes[: len(ours)][::-1]] = ours[::-1]
                own_rows[ours], other_rows[theirs] = first_row[codes[: len(ours)]], first_row[codes[len(ours) :]]

        read_each(match, range(_BUCKETS))
        return own_rows, other_rows

    def _buckets_from(self, start: int) -> Array:
        """A key with a null in it gets a bucket of its own, which is never matched."""
        columns = [column.slice(start, _ROWS_AT_ONCE) for column in self.columns]
        buckets = (cluster_groups(columns, seed=0).fill_null(0).to_numpy() % _BUCKETS).astype(np.uint8)
        return np.where(np.logical_or.reduce([null_mask(column) for column in columns]), np.uint8(_BUCKETS), buckets)

    def _take(self, rows: Array) -> pa.Array:
        return _as_one([column.take(rows) for column in self.columns])


def without_dictionary(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def in_micros(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates, times or ISO text as microseconds since 1970. A time with no zone is read as UTC."""
    if not pa.types.is_temporal(times.type):
        zoned = parsed_times(times, ZONED_TEXT, pa.timestamp("us", "UTC")).cast(pa.int64())
        return pc.coalesce(zoned, parsed_times(times, LOCAL_TEXT, pa.timestamp("us")).cast(pa.int64()))
    return times.cast(pa.timestamp("us", getattr(times.type, "tz", None)), safe=False).cast(pa.int64())


def comparable(values: pa.ChunkedArray, key: KeyPair) -> pa.ChunkedArray:
    """One side of a key as it is compared. A missing key is null."""
    values = without_dictionary(values)
    if key.compared_as == "stored" and key.ours.type == key.theirs.type:
        return values
    if _holds_bytes(values):
        return values.cast(pa.large_binary())
    if key.compared_as == "stored":
        if key.ours.kind_of_time:
            return in_micros(values)
        are_integers = all(pa.types.is_signed_integer(side.type) for side in (key.ours, key.theirs))
        return values.cast(pa.int64()) if are_integers else values.cast(pa.decimal256(76, 38)).cast(pa.large_string())
    text = values.cast(pa.large_string())
    if key.compared_as != "float":
        text = pc.if_else(pc.is_in(pc.utf8_trim(text, " "), pa.array(key.missing_texts, text.type)), None, text)
        return _uuids_as_bytes(text) if key.compared_as == "bytes" else text
    number = pc.if_else(pc.match_substring_regex(text, NUMBER_TEXT), text, None).cast(pa.float64())
    return pc.if_else(pc.less(pc.abs(number), key.float_limit), pc.add(number, 0.0), None)  # minus zero is zero


def _uuids_as_bytes(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A UUID's text becomes its 16 bytes, and any other text its UTF-8."""
    digits = pc.replace_substring(pc.if_else(pc.match_substring_regex(text, UUID_TEXT), text, None), "-", "")
    uuids = pa.array([each and bytes.fromhex(each) for each in digits.to_pylist()], pa.large_binary())
    return pc.coalesce(uuids, text.cast(pa.large_binary()))


def _holds_bytes(values: pa.Array) -> bool:
    return DataColumn.of(pa.field("key", values.type)).holds_bytes


def _as_one(keys: Sequence[pa.Array]) -> pa.Array:
    """A key of several columns as one value. Lengths keep (1, 23) apart from (12, 3)."""
    if len(keys) == 1:
        return keys[0]
    parts = [_as_bytes(key) for key in keys]
    lengths = [_as_bytes(pc.binary_length(part)) for part in parts]
    return pc.binary_join_element_wise(*lengths, *parts, pa.scalar(b":", pa.large_binary()))


def _as_bytes(values: pa.Array) -> pa.Array:
    return (values if _holds_bytes(values) else values.cast(pa.large_string())).cast(pa.large_binary())
