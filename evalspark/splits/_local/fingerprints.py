"""Fingerprints in NumPy, bit for bit as `_spark/keys.py` has them in SQL."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._core.errors import InputError
from evalspark._io.readers.spark_types import SPARK_METADATA
from evalspark._kernels.arrow import floats, is_array, joined, null_mask
from evalspark._kernels.hashing import xxhash64
from evalspark._kernels.reading.cells import PADDING
from evalspark._kernels.reading.conversion import plain_numbers
from evalspark._kernels.vectors import is_vector
from evalspark.splits._keys import ROWS_IN_CACHE, Integers

_INSTANT = pa.timestamp("us", "UTC")


def fingerprints(table: pa.Table, names: Sequence[str]) -> Integers:
    """64 bits for each row that stand for its values in these columns, whatever their types."""
    found = np.empty(len(table), np.int64)
    for start in range(0, len(table), ROWS_IN_CACHE):
        rows = table.slice(start, ROWS_IN_CACHE)
        found[start : start + len(rows)] = xxhash64([part for name in names for part in hashed_parts(rows, name)])
    return found


def hashed_parts(rows: pa.Table, name: str) -> list[pa.Array]:
    try:
        return _parts(_stood_for(rows.field(name), joined(rows[name])))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Column {name!r} cannot be hashed: {error}. Make it text or numbers, or drop it.") from None


def plain(values: pa.Array) -> pa.Array:
    """The values without a dictionary or an extension type around them."""
    if pa.types.is_dictionary(values.type):
        return plain(values.dictionary_decode())
    return values.storage if isinstance(values, pa.ExtensionArray) else values


def _stood_for(field: pa.Field, values: pa.Array) -> pa.Array:
    """A reader that keeps a value's spelling, as of 19.90 or month=01, marks the plain value that it stands for."""
    metadata = json.loads((field.metadata or {}).get(SPARK_METADATA, "{}"))
    stands_for = metadata.get("hash_as")
    if stands_for not in ("trimmed", "double", "bigint", "timestamp"):
        return values
    if stands_for == "bigint" and pa.types.is_floating(values.type):
        return values.cast(pa.int64(), safe=False)
    text = pc.utf8_trim(values.cast(pa.string()), PADDING)
    if stands_for == "trimmed":
        return pc.if_else(pc.equal(text, ""), None, text)
    if mark := metadata.get("decimal_mark"):
        text = plain_numbers(text, mark)
    if stands_for == "bigint":
        return text.cast(pa.decimal128(38)).cast(pa.int64())
    if stands_for == "double":
        return text.cast(pa.float64())
    # Spark reads such a time in its session's zone, which is this machine's unless it has been set.
    return pa.array([each and datetime.fromisoformat(each).astimezone() for each in text.to_pylist()], _INSTANT)


def _parts(values: pa.Array) -> list[pa.Array]:
    # Spark's hash skips nulls, so without the flags (null, 1) and (1, null) would be one key.
    return [values.is_null(), _canonical(plain(values))]


def _fingerprint(columns: Sequence[pa.Array]) -> pa.Array:
    return pa.array(xxhash64([part for values in columns for part in _parts(values)]))


def _canonical(values: pa.Array) -> pa.Array:
    """A value that is the same for narrow and wide storage."""
    kind = values.type
    if pa.types.is_decimal(kind) or pa.types.is_uint64(kind):
        return _canonical_decimals(values.cast(pa.decimal128(38, max(getattr(kind, "scale", 0), 0))))
    if pa.types.is_integer(kind):
        return values.cast(pa.int64())
    if pa.types.is_floating(kind):
        return pa.array(floats(values), mask=null_mask(values))
    if pa.types.is_duration(kind):
        return values.cast(pa.duration("us"), safe=False).cast(pa.int64())
    if pa.types.is_time(kind):
        return pc.replace_substring_regex(values.cast(pa.time64("ns")).cast(pa.string()), r"\.0+$|(\.\d*?)0+$", r"\1")
    if pa.types.is_struct(kind) and not kind.num_fields:
        return pa.array(["{}"] * len(values), pa.string(), mask=null_mask(values))
    if pa.types.is_struct(kind):
        # To Spark, one of MLlib's Vectors is no struct, and it is hashed as it is stored.
        return values if is_vector(kind) and kind["type"].type == pa.int8() else _fingerprint(values.flatten())
    return _canonical_collections(values) if is_array(kind) or pa.types.is_map(kind) else values


def _canonical_decimals(values: pa.Array) -> pa.Array:
    wide = pa.array(xxhash64([values]))
    if values.type.scale:
        return wide
    narrow = values.cast(pa.int64(), safe=False)
    return pc.if_else(pc.equal(narrow.cast(values.type), values).fill_null(False), narrow, wide)


def _canonical_collections(values: pa.Array) -> pa.Array:
    """An array's items are hashed in their order, and a map's entries in the order of their fingerprints."""
    kind: Any = values.type
    is_map = pa.types.is_map(kind)
    if is_map:
        values = pa.concat_arrays([values]).view(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    items = _fingerprint(values.flatten().flatten() if is_map else [values.flatten()]).to_numpy()
    if is_map:
        items = items[np.lexsort((items, np.repeat(np.arange(len(values)), lengths)))]
    return pa.array(xxhash64([pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(lengths)], items)]))
