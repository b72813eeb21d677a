"""Which slices each row of a chunk is in, and sums by slice."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark._kernels.arrow import encode, joined, plain_values
from evalspark._kernels.spec import MAX_SLICES, Array, Refusal, SliceKey, Spec


@dataclass(frozen=True)
class Slicing:
    """One way to slice a chunk. `codes` is each row's slice, or None where all rows are in slice 0."""

    codes: Array | None
    slices: int
    rows: int

    def sum(self, values: Array | None) -> Array:
        """The total of `values` in each slice, or its number of rows for None."""
        if self.codes is not None:
            return np.bincount(self.codes, values, self.slices).astype(np.float64)
        totals = np.zeros(self.slices)
        totals[0] = self.rows if values is None else values.sum()
        return totals

    def cells(self, bins: Array, width: int) -> Array:
        """One number for each row's slice and bin, of which there are `width`."""
        return bins if self.codes is None else self.codes * width + bins

    def sum_cells(self, cells: Array, width: int, values: Array | None) -> Array:
        return np.bincount(cells, values, self.slices * width).astype(np.float64).reshape(self.slices, width)

    def extreme(self, values: Array, choose: np.ufunc, empty: float) -> Array:
        """Each slice's greatest or least value, as `choose` is np.maximum or np.minimum."""
        found = np.full(self.slices, empty)
        if self.codes is None:
            found[0] = choose.reduce(values)
        else:
            choose.at(found, self.codes, values)
        return found

    def of_rows(self, by_slice: Array) -> Any:
        """Each row's entry in `by_slice`, in a form that broadcasts over the rows."""
        return by_slice[0] if self.codes is None else by_slice[self.codes]

    def dense_codes(self) -> Array:
        return np.zeros(self.rows, np.int8) if self.codes is None else self.codes

    def where(self, keep: Array) -> Slicing:
        return Slicing(None if self.codes is None else self.codes[keep], self.slices, int(keep.sum()))


def slice_rows(table: pa.Table, spec: Spec, ids: dict[SliceKey, int]) -> list[Slicing]:
    """Slice a chunk in each of the spec's ways. Slices that `ids` lacks are added to it."""
    columns = {name: encode(sliced_by(joined(table[name]), name, spec)) for names in spec.slicings for name in names}
    for name, (_, distinct) in columns.items():
        check_slice_count(len(distinct), (name,), spec)
    values = {
        name: [slice_value(value) for value in plain_values(distinct, spec.names[name])]
        for name, (_, distinct) in columns.items()
    }
    all_codes: list[Array | None] = []
    for position, names in enumerate(spec.slicings):
        codes = None
        keys: list[SliceKey] = [(position,)]
        for name in names:
            width = len(values[name])
            if codes is None:
                codes, pairs = columns[name][0], list(range(width))
            else:
                codes, distinct = encode(pa.array(codes * width + columns[name][0]))
                check_slice_count(len(distinct), names, spec)
                pairs = distinct.to_pylist()
            keys = [(*keys[pair // width], values[name][pair % width]) for pair in pairs]
        numbers = np.array([ids.setdefault(key, len(ids)) for key in keys], np.intp)
        all_codes.append(None if codes is None else numbers[codes])
    return [Slicing(codes, len(ids), table.num_rows) for codes in all_codes]


def sliced_by(column: pa.Array, name: str, spec: Spec) -> pa.Array:
    """A slice column's values, or the numbers of their bins."""
    return spec.bins[name](column) if name in spec.bins else column


def slice_value(value: Any) -> Any:
    """NaN is not equal to itself and JSON has no infinity, so as slice values they are text."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def check_slice_count(count: int, columns: tuple[str, ...], spec: Spec) -> None:
    if count > MAX_SLICES:
        named = " crossed with ".join(repr(spec.names[name]) for name in columns)
        raise Refusal(
            f"Slicing by {named} takes the number of slices past the limit of {MAX_SLICES:,}. If it is an id, pass it "
            "as cluster instead; if it is a number or a time, cut it into wider bins."
        )
