"""Arrow batches to NumPy arrays."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.spec import Array


def chunks(batches: Iterable[pa.RecordBatch], rows: int, size: int) -> Iterator[pa.Table]:
    """Regroup batches into tables of about `rows` rows, or fewer where those would pass `size` bytes."""
    held: list[pa.RecordBatch] = []
    held_rows = held_bytes = 0
    for batch in batches:
        for start in range(0, batch.num_rows, rows):
            held.append(batch.slice(start, rows) if batch.num_rows > rows else batch)
            held_rows += held[-1].num_rows
            held_bytes += held[-1].nbytes
            if held_rows >= rows or held_bytes >= size:
                table, held, held_rows, held_bytes = pa.Table.from_batches(held), [], 0, 0
                yield table
    if held:
        yield pa.Table.from_batches(held)


def null_mask(column: pa.ChunkedArray) -> Array:
    return np.asarray(column.is_null().to_numpy(), dtype=bool)


def array_widths(column: pa.ChunkedArray) -> list[int]:
    return sorted(pc.unique(pc.list_value_length(column)).drop_null().to_pylist())


def matrix(column: pa.ChunkedArray, width: int) -> Array:
    """Arrays of one width as the rows of a matrix. A null array or element becomes NaN."""
    values: Array = pc.list_flatten(column).to_numpy().reshape(len(column) - column.null_count, width)
    if not column.null_count:
        return values
    full = np.full((len(column), width), np.nan)
    full[~null_mask(column)] = values
    return full


def encode(column: pa.ChunkedArray | Array) -> tuple[Array, pa.Array]:
    """A code for each row, and the distinct values that the codes point to. Null is one of the values."""
    values = pa.array(column) if isinstance(column, np.ndarray) else column.combine_chunks()
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary


def encode_classes(column: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """`encode`, but quicker for a narrow span of integers, where it may list values that no row has."""
    if (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)) and not column.null_count:
        values = column.to_numpy()
        low, high = int(values.min()), int(values.max())
        if high - low < 256:
            return np.subtract(values, low, dtype=np.intp), pa.array(range(low, high + 1)).cast(column.type)
    return encode(column)


def plain_values(values: pa.Array) -> list[Any]:
    """Python values that compare, hash and print as a user would expect of class or slice values."""
    if pa.types.is_float32(values.type):
        # The shortest decimal, so that a float column's 0.1 is not 0.10000000149.
        return [None if value is None else float(str(np.float32(value))) + 0.0 for value in values.to_pylist()]
    if pa.types.is_timestamp(values.type) and values.type.tz:
        # The zone is the Spark session's, which Python may not know by that name.
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    return [plain_value(value) for value in values.to_pylist()]


def plain_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.astype("datetime64[us]").item() if isinstance(value, np.datetime64) else value.item()
    if isinstance(value, float):
        return value + 0.0  # minus zero is zero
    if isinstance(value, datetime.datetime):
        return (value.astimezone(datetime.timezone.utc) if value.tzinfo else value).isoformat()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value
