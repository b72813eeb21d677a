"""Put numbers in bins, and count them finely enough to find the edges of equally full bins."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from evalspark._kernels.arrow import chunks, decoded, floats, joined, null_mask
from evalspark._kernels.spec import Array, Sizes
from evalspark._kernels.state.base import State
from evalspark._kernels.wire import travels

MOST_CELLS = 1 << 14


def bin_numbers(column: pa.Array, edges: Sequence[float]) -> pa.Array:
    """How many of the edges each value is at or above. Null for null and NaN."""
    column = decoded(column)
    if pa.types.is_integer(column.type):
        # As floats, integers past 2^53 would be rounded across an edge.
        values, missing = column.fill_null(0).to_numpy(), null_mask(column)
        limits = np.iinfo(values.dtype)
        cuts = np.array([max(math.ceil(edge), limits.min) for edge in edges if edge <= limits.max], values.dtype)
    else:
        values, cuts = floats(column), np.array(edges, np.float64)
        missing = np.isnan(values)
    return pa.array(np.searchsorted(cuts, values, side="right").astype(np.int32), mask=missing)


@travels
@dataclass
class ValueCounts(State):
    """A column's finite values as cells in rising order, each with its least value, its greatest and its rows.

    A cell holds the values whose bits agree but for the last `shift`, which is the least that leaves no more than
    MOST_CELLS of them. So the cells depend on the values alone, and not on how the rows were divided or merged.
    """

    low: Array
    high: Array
    rows: Array
    shift: int = 0

    @classmethod
    def of(cls, values: Array, rows: Array | None = None) -> ValueCounts:
        """`rows` says how many rows each value stands for."""
        if rows is None:
            values = np.sort(values[np.isfinite(values)]) + 0.0  # minus zero is zero
            return cls(values, values, np.ones(len(values)))._coarsened()
        kept = np.isfinite(values) & np.isfinite(rows) & (rows > 0)
        return cls(values[kept] + 0.0, values[kept] + 0.0, rows[kept])._sorted()._coarsened()

    def merged(self, other: ValueCounts) -> ValueCounts:
        return self._beside(other)._coarsened()

    def cells(self, picked: Array) -> ValueCounts:
        return ValueCounts(self.low[picked], self.high[picked], self.rows[picked], self.shift)

    def covers(self, values: Array) -> Array:
        cell = np.searchsorted(self.low, values, side="right") - 1
        return np.asarray((cell >= 0) & (values <= self.high[cell]))

    def refined(self, finer: ValueCounts) -> ValueCounts:
        """With the finer cells in place of those that they were counted in. The result is never merged again."""
        return self.cells(~finer.covers(self.low))._beside(finer)

    def _beside(self, other: ValueCounts) -> ValueCounts:
        low, high, rows = (np.concatenate([vars(self)[name], vars(other)[name]]) for name in ("low", "high", "rows"))
        return ValueCounts(low, high, rows, max(self.shift, other.shift))._sorted()

    def _sorted(self) -> ValueCounts:
        return self.cells(np.argsort(self.low, kind="stable"))

    def _coarsened(self) -> ValueCounts:
        if not len(self.low):
            return self
        bits = self.low.view(np.uint64)
        changes, shift = bits[1:] ^ bits[:-1], self.shift
        if len(changes) >= MOST_CELLS:
            shift = max(shift, int(np.partition(changes, -MOST_CELLS)[-MOST_CELLS]).bit_length())
        starts = np.append(0, np.flatnonzero(changes >> np.uint64(shift)) + 1)
        high, rows = np.maximum.reduceat(self.high, starts), np.add.reduceat(self.rows, starts)
        return ValueCounts(self.low[starts], high, rows, shift)


@travels
@dataclass
class ColumnCounts(State):
    by_column: dict[str, ValueCounts]


def count_values(
    sizes: Sizes, within: Mapping[str, ValueCounts], batches: Iterable[pa.RecordBatch], task: int
) -> ColumnCounts:
    """Count the values of each column but `count`, which says how many rows each row stands for.

    Of a column in `within`, only the values in those cells are counted.
    """
    by_chunk = (_counts_of(table, within) for table in chunks(batches, sizes.small_chunk_rows, sizes.chunk_bytes))
    return reduce(ColumnCounts.merged, by_chunk, ColumnCounts({}))


def _counts_of(table: pa.Table, within: Mapping[str, ValueCounts]) -> ColumnCounts:
    columns = {name: floats(joined(table[name])) for name in table.column_names}
    rows = columns.pop("count", None)
    columns |= {name: np.where(cells.covers(columns[name]), columns[name], np.nan) for name, cells in within.items()}
    return ColumnCounts({name: ValueCounts.of(values, rows) for name, values in columns.items()})
