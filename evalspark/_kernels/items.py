"""Columns that hold an array of items in each row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import UUID, decoded, encode, floats, is_array, missing_mask, null_mask
from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.spec import Array, Refusal
from evalspark._kernels.state.facts import ListProfile

# The whole numbers that flags, grades and percentages take.
_SMALL = np.arange(-2, 101)


@dataclass
class Items:
    """The items of all rows, laid end to end."""

    values: pa.Array
    lengths: Array
    """How many of them each row has."""
    _row: Array | None = field(default=None, init=False)

    @property
    def row(self) -> Array:
        """Each item's row. A `cached_property` holds a lock, and so cannot be sent to executors."""
        if self._row is None:
            self._row = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return self._row

    @classmethod
    def of(cls, column: pa.Array, kept: Array | None = None) -> Items:
        """With `kept`, only those rows are taken, and they are numbered anew. A plain value is a row's only item."""
        if kept is not None:
            column = column.filter(pa.array(kept))
        values = decoded(column.flatten() if is_array(column.type) else column.filter(pa.array(~missing_mask(column))))
        if pa.types.is_floating(values.type):
            # Minus zero is zero, and NaN is no item.
            values = pa.array(floats(values) + 0.0, from_pandas=True)
        return cls(values, _lengths(column))


def read_items(columns: ChunkColumns, name: str, *, ranked: bool = False) -> Items:
    """A null array, or a null in one, makes its row invalid. An empty array does not.

    Recommendations, which are `ranked`, are never invalid: a null array has no results, and a null item is a miss.
    """
    column = columns.arrow(name)
    items = Items.of(column)
    if not ranked:
        columns.fault(name, "null", missing_mask(column))
    if items.values.null_count and not ranked:
        nulls = np.bincount(items.row[null_mask(items.values)], minlength=len(column))
        columns.fault(name, "an array with a null", nulls > 0)
    if pa.types.is_floating(items.values.type) or pa.types.is_decimal(items.values.type):
        numbers = floats(items.values.drop_null())
        if len(fractions := numbers[np.isinf(numbers) | (numbers != np.floor(numbers))]):
            raise Refusal(
                f"Column {columns.spec.names[name]!r} holds {fractions[0]:g}, but an item or a tag is text or a whole "
                "number. If its arrays hold scores, give each tag a column, or each candidate of a ranking a row."
            )
    other = columns.arrow(columns.spec.outcomes[-1] if name == "label" else "label")
    columns.facts.lists[name] = _profile(items, _lengths(other), ranked)
    return items


def _lengths(column: pa.Array) -> Array:
    if not is_array(column.type):
        return (~missing_mask(column)).astype(np.intp)
    return np.asarray(pc.list_value_length(column).fill_null(0))


def _profile(items: Items, other_lengths: Array, ranked: bool) -> ListProfile:
    values, lengths = items.values, items.lengths
    types = Counter({"text" if "string" in str(values.type) else "numbers": len(values) - values.null_count})
    unaligned = np.count_nonzero((lengths != other_lengths) & (lengths > 0) & (other_lengths > 0))
    profile = ListProfile(types, _counts(lengths[lengths > 0]), int(unaligned))
    if not types.total() or pa.types.is_temporal(values.type) or values.type == UUID:
        return profile
    # Recommendations, and arrays with no shape, are refused only as flags. Their first items nearly always settle that.
    if (ranked or not profile.has_shape) and not np.isin(_numbers(values[:100].drop_null()), (0, 1)).all():
        return profile
    numbers = _numbers(values)
    is_small = (numbers >= _SMALL[0]) & (numbers <= _SMALL[-1])
    small, row = numbers[is_small].astype(np.intp), items.row[is_small]
    keys = np.sort(row * len(_SMALL) + small - _SMALL[0])
    profile.small = _counts(small)
    if not ranked:
        profile.first = _counts(small[np.diff(row, prepend=-1) > 0])
    if profile.holds_only_flags or not ranked:
        profile.repeated = _counts(np.unique(keys[1:][keys[1:] == keys[:-1]]) % len(_SMALL) + _SMALL[0])
    return profile


def _numbers(values: pa.Array) -> Array:
    """Text is NaN, unless it spells one of the small numbers."""
    if "string" not in str(values.type):
        return floats(values)
    spellings = pa.array([f"{each}{end}" for each in _SMALL for end in ("", ".0")], values.type)
    return np.asarray(floats(pc.index_in(values, spellings)) // 2 + _SMALL[0])


def _counts(numbers: Array) -> Counter[int]:
    counts = np.bincount(numbers - _SMALL[0])
    return Counter({int(each + _SMALL[0]): int(counts[each]) for each in np.flatnonzero(counts)})


def pair_keys(columns: Sequence[Items]) -> list[Array]:
    """For each column, a number for each item. It is equal for the same item in the same row, and ascends by row."""
    filled = [each.values for each in columns if len(each.values)]
    if not filled:
        return [each.row for each in columns]
    codes, _ = encode(pa.concat_arrays(_of_one_type(filled)))
    ends = np.cumsum([len(each.row) for each in columns])
    return [each.row << 32 | own for each, own in zip(columns, np.split(codes, ends[:-1]), strict=True)]


def row_of(keys: Array) -> Array:
    return keys >> 32


def _of_one_type(columns: list[pa.Array]) -> list[pa.Array]:
    kinds = [column.type for column in columns if not pa.types.is_null(column.type)] or [pa.int64()]
    if len(set(kinds)) == 1:
        return [column.cast(kinds[0]) for column in columns]
    # As text, an int and a bigint of any size are equal when their values are.
    as_text = all(pa.types.is_integer(kind) for kind in kinds) or any("string" in str(kind) for kind in kinds)
    common = pa.int64() if all(map(pa.types.is_signed_integer, kinds)) else pa.large_string() if as_text else "float64"
    try:
        return [column.cast(common) for column in columns]
    except pa.ArrowException:
        named = " and ".join(dict.fromkeys(map(str, kinds)))
        raise Refusal(f"Items of the types {named} cannot be compared exactly. Cast the arrays to one type.") from None
