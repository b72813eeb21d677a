"""Columns that hold an array of items in each row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import decoded, encode, floats, null_mask, plain_values
from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.spec import Array, Refusal
from evalspark._kernels.state.facts import ListProfile

# The values that flags and grades take, by their spelling.
_GRADES = {spelling: grade for grade in range(-2, 11) for spelling in (str(grade), f"{grade}.0")}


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
        """With `kept`, only those rows are taken, and they are numbered anew."""
        if kept is not None:
            column = column.filter(pa.array(kept))
        if pa.types.is_null(column.type):
            return cls(pa.nulls(0), np.zeros(len(column), np.intp))
        values, lengths = decoded(column.flatten()), pc.list_value_length(column).fill_null(0).to_numpy()
        if pa.types.is_floating(values.type):
            # Minus zero is zero, and NaN is no item.
            values = pa.array(floats(values) + 0.0, from_pandas=True)
        return cls(values, lengths)


def read_items(columns: ChunkColumns, name: str, *, ranked: bool = False) -> Items:
    """A null array, or a null in one, makes its row invalid. An empty array does not."""
    column = columns.arrow(name)
    items = Items.of(column)
    columns.fault(name, "null", null_mask(column))
    if items.values.null_count:
        nulls = np.bincount(items.row[null_mask(items.values)], minlength=len(column))
        columns.fault(name, "an array with a null", nulls > 0)
    if pa.types.is_floating(items.values.type) or pa.types.is_decimal(items.values.type):
        numbers = floats(items.values.drop_null())
        if len(fractions := numbers[np.isinf(numbers) | (numbers != np.floor(numbers))]):
            raise Refusal(
                f"Column {columns.spec.names[name]!r} holds {fractions[0]:g}, but an item or a tag is text or a whole "
                "number. If its arrays hold scores, give each tag a column, or each candidate of a ranking a row."
            )
    columns.facts.lists[name] = _profile(items, columns.spec.names[name], columns.arrow("label"), ranked)
    return items


def _profile(items: Items, column: str, label: pa.Array, ranked: bool) -> ListProfile:
    lengths = items.lengths[items.lengths > 0]
    kind = "text" if "string" in str(items.values.type) else "numbers"
    profile = ListProfile(Counter({kind: len(items.values) - items.values.null_count}), len(lengths))
    if not profile.types.total():
        return profile
    # A look at the first items spares most lists the work of encoding them all.
    for values in (items.values[:100], items.values):
        codes, distinct = encode(values)
        grades = [_GRADES.get(str(each)) for each in plain_values(distinct[:100], column)]
        if grades.count(None) > distinct.null_count:
            profile.not_grades = 1
            return profile
    starts = np.cumsum(lengths) - lengths
    for counter, picked in ((profile.values, codes), (profile.first_values, codes[:0] if ranked else codes[starts])):
        counts = zip(grades, np.bincount(picked).tolist(), strict=False)
        counter.update({grade: count for grade, count in counts if count and grade is not None})
    # With a bit for each value, an array's sum differs from its union only if it has a value twice.
    bits = np.array([(grade is not None) << code for code, grade in enumerate(grades)])[codes]
    profile.with_repeats = int(np.count_nonzero(np.add.reduceat(bits, starts) != np.bitwise_or.reduceat(bits, starts)))
    profile.unlike_label = int(np.count_nonzero(items.lengths != Items.of(label).lengths))
    return profile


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
    kinds = [column.type for column in columns]
    if len(set(kinds)) == 1:
        return columns
    # As text, an int and a bigint of any size are equal when their values are.
    as_text = all(pa.types.is_integer(kind) for kind in kinds) or any("string" in str(kind) for kind in kinds)
    common = pa.int64() if all(map(pa.types.is_signed_integer, kinds)) else pa.large_string() if as_text else "float64"
    try:
        return [column.cast(common) for column in columns]
    except pa.ArrowException:
        named = " and ".join(dict.fromkeys(map(str, kinds)))
        raise Refusal(f"Items of the types {named} cannot be compared exactly. Cast the arrays to one type.") from None
