"""Spark's `xxhash64` in NumPy, so that every engine puts a cluster in the same group and a key in the same fold."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import decoded, encode, floats, is_array, null_mask
from evalspark._kernels.spec import Array

GROUP_MASK = 2**15 - 1

SPARK_SEED = 42
_PRIME_1, _PRIME_2, _PRIME_3, _PRIME_4, _PRIME_5 = np.array(
    [0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5], np.uint64
)
_MOST_DIGITS_IN_A_LONG = 18


def cluster_groups(columns: Sequence[pa.Array], seed: int) -> pa.Array:
    """Each row's group, or null where all its cluster columns are. `DataFrameTable` has the same in SQL."""
    start = hash_numbers(np.array([seed], np.int64), np.array([SPARK_SEED], np.uint64))
    if len(columns) == 1 and pa.types.is_dictionary(columns[0].type) and len(columns[0].dictionary) < len(columns[0]):
        return cluster_groups([columns[0].dictionary], seed).take(columns[0].indices)
    columns = list(map(decoded, columns))
    hashes = np.repeat(start, len(columns[0]))
    nulls = [null_mask(column) for column in columns]
    for column, null in zip(columns, nulls, strict=True):
        if not null.all():
            hashes[~null] = _hash_values(column.drop_null(), hashes[~null])
    for null in nulls if len(columns) > 1 else []:
        hashes = hash_numbers(null.astype(np.int32), hashes)
    return pa.array(hashes.astype(np.int16) & GROUP_MASK, mask=np.logical_and.reduce(nulls))


def xxhash64(columns: Sequence[pa.Array]) -> Array:
    """What Spark's function of this name gives for these columns."""
    hashes = np.full(len(columns[0]), SPARK_SEED, np.uint64)
    for column in columns:
        hashes = _hash_column(column, hashes)
    return hashes.view(np.int64)


def _hash_column(values: pa.Array, seeds: Array) -> Array:
    """Each field of a struct, and each item of an array, seeds the next one's hash. A null changes nothing."""
    hashes = seeds.copy()
    if values.null_count == len(values):
        return hashes
    if values.null_count:
        present = ~null_mask(values)
        hashes[present] = _hash_column(values.drop_null(), seeds[present])
    elif pa.types.is_struct(values.type):
        for field in values.flatten():
            hashes = _hash_column(field, hashes)
    elif is_array(values.type):
        lengths, items = pc.list_value_length(values).to_numpy(), values.flatten()
        starts, rows = np.cumsum(lengths) - lengths, np.arange(len(values))
        for position in range(lengths.max()):
            rows = rows[lengths[rows] > position]
            hashes[rows] = _hash_column(items.take(starts[rows] + position), hashes[rows])
    elif pa.types.is_signed_integer(values.type) and values.type.bit_width < 64:
        hashes = hash_numbers(values.to_numpy().astype(np.int32), seeds)
    else:
        hashes = _hash_values(values, seeds)
    return hashes


def _hash_values(values: pa.Array, seeds: Array) -> Array:
    """Each value is hashed as the bytes that Spark holds it in, with every integer as a bigint."""
    kind = values.type
    if pa.types.is_uint64(kind):
        return _hash_values(values.cast(pa.decimal128(20)), seeds)
    if pa.types.is_decimal(kind):
        return _hash_decimals(values, seeds)
    if pa.types.is_floating(kind):
        numbers = floats(values) + 0.0
        numbers[np.isnan(numbers)] = np.nan
        return hash_numbers(numbers.astype(np.float32) if pa.types.is_float32(kind) else numbers, seeds)
    if pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp("us", kind.tz), safe=False).cast(pa.int64())
    elif pa.types.is_date(kind):
        values = values.cast(pa.date32()).cast(pa.int32())
    elif pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        values = values.cast(pa.int32() if pa.types.is_boolean(kind) else pa.int64())
    else:
        return _hash_binary(values.cast(pa.large_binary()), seeds)
    return hash_numbers(values.to_numpy(), seeds)


def _hash_decimals(values: pa.Array, seeds: Array) -> Array:
    codes, distinct = encode(values)
    ratios = [value.as_integer_ratio() for value in distinct.to_pylist()]
    unscaled = [above * 10**values.type.scale // below for above, below in ratios]
    if values.type.precision <= _MOST_DIGITS_IN_A_LONG:
        return hash_numbers(np.array(unscaled, np.int64)[codes], seeds)
    # Java's BigInteger.toByteArray
    written = [n.to_bytes((~n if n < 0 else n).bit_length() // 8 + 1, "big", signed=True) for n in unscaled]
    return _hash_binary(pa.array(written, pa.large_binary()).take(codes), seeds)


def hash_numbers(numbers: Array, seeds: Array) -> Array:
    return _xxh64(np.ascontiguousarray(numbers).view(np.uint8).reshape(len(numbers), -1), seeds)


def _hash_binary(values: pa.LargeBinaryArray, seeds: Array) -> Array:
    """Values of one length are hashed together, as the rows of a matrix."""
    _, offset_buffer, data_buffer = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[values.offset : values.offset + len(values) + 1]
    data, lengths = np.frombuffer(data_buffer or b"", np.uint8), np.diff(offsets)
    hashes = np.empty_like(seeds)
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        hashes[rows] = _xxh64(np.lib.stride_tricks.sliding_window_view(data, length)[offsets[rows]], seeds[rows])
    return hashes


def _xxh64(data: Array, seeds: Array) -> Array:
    """The XXH64 algorithm, on each row of a matrix of bytes."""
    length = data.shape[1]

    def word(start: int, size: int) -> Array:
        return np.ascontiguousarray(data[:, start : start + size]).view(f"<u{size}")[:, 0].astype(np.uint64)

    hashes, at = seeds + _PRIME_5, length - length % 32
    if at:
        lanes = [seeds + _PRIME_1 + _PRIME_2, seeds + _PRIME_2, seeds, seeds - _PRIME_1]
        for stripe in range(0, at, 32):
            lanes = [_round(lane, word(stripe + 8 * number, 8)) for number, lane in enumerate(lanes)]
        hashes = np.add.reduce([_rotated(lane, bits) for lane, bits in zip(lanes, (1, 7, 12, 18), strict=True)])
        for lane in lanes:
            hashes = (hashes ^ _round(np.uint64(0), lane)) * _PRIME_1 + _PRIME_4
    hashes = hashes + np.uint64(length)
    while length - at >= 8:
        hashes, at = _rotated(hashes ^ _round(np.uint64(0), word(at, 8)), 27) * _PRIME_1 + _PRIME_4, at + 8
    if length - at >= 4:
        hashes, at = _rotated(hashes ^ word(at, 4) * _PRIME_1, 23) * _PRIME_2 + _PRIME_3, at + 4
    for last in range(at, length):
        hashes = _rotated(hashes ^ word(last, 1) * _PRIME_5, 11) * _PRIME_1
    for bits, factor in ((33, _PRIME_2), (29, _PRIME_3), (32, np.uint64(1))):
        hashes = (hashes ^ hashes >> np.uint64(bits)) * factor
    return np.asarray(hashes)


def _round(total: Array | np.uint64, word: Array) -> Array:
    return _rotated(total + word * _PRIME_2, 31) * _PRIME_1  # type: ignore[no-any-return]


def _rotated(values: Array, bits: int) -> Array:
    return values << np.uint64(bits) | values >> np.uint64(64 - bits)
