"""Which slices a search tries: bins for numbers, codes for values, and the crossings of the columns."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from evalspark._core.bins import Bins
from evalspark._core.errors import InputError, listing
from evalspark._core.names import name_key
from evalspark._engine.quantile_edges import edges_of, value_counts
from evalspark._engine.table import Table
from evalspark._explain.weak.kernel import Conditions, Crossing
from evalspark._kernels.spec import Array
from evalspark._tasks.columns import find_column
from evalspark._tasks.summaries import Summaries
from evalspark._tasks.task import Options

MOST_UNBINNED = 31
"""The days of a month are still values of their own."""
DEFAULT_BINS = 5
MOST_CROSSINGS = 2000
MOST_CELLS = 1 << 18


def require_few_crossings(columns: int, depth: int) -> None:
    sizes = range(2, min(depth, columns) + 1)
    crossings = sum(math.comb(columns, size) for size in sizes)
    # The narrowest crossing has two values of each column, and the others.
    if crossings > MOST_CROSSINGS or sum(math.comb(columns, size) * 3**size for size in sizes) > MOST_CELLS:
        raise InputError(
            f"{columns:,} columns at depth {depth} make {crossings:,} crossings, which is too many. The limits are "
            f"{MOST_CROSSINGS:,} crossings and {MOST_CELLS:,} slices of them. Name fewer columns, or lower depth."
        )


def with_bins(table: Table, options: Options, categories: Collection[str]) -> Options:
    """The options with edges for quantile bins, and with bins for numbers of many values. One scan serves both."""
    columns = {name: find_column(table.columns, name, "slice") for (name,) in options.slices}
    as_they_are = {name_key(name) for name in categories}
    if strays := [name for name in categories if name_key(name) not in map(name_key, columns)]:
        raise InputError(f"categories has {listing(strays)}, but columns does not. Add them to columns.")
    numbers = [name for name, column in columns.items() if column.value_type in (int, float)]
    undecided = [name for name in numbers if name not in options.bins and name_key(name) not in as_they_are]
    wanted = {name: each.quantiles for name, each in options.bins.items() if each.quantiles and each.edges is None}
    if not (undecided or wanted):
        return options
    counts = value_counts(table, dict.fromkeys(undecided, DEFAULT_BINS) | wanted, options.count)
    wanted |= {name: DEFAULT_BINS for name in undecided if len(counts[name].rows) > MOST_UNBINNED}
    found = {name: Bins(name, edges_of(counts[name], bins, columns[name]), bins) for name, bins in wanted.items()}
    return replace(options, bins=options.bins | found)


@dataclass(frozen=True)
class Candidates:
    """Within a column, values are coded from 0 with the commonest first. Those with too few rows are never tried."""

    slices: list[Array]
    """For each column and each code that is tried, the position of its slice in the first scan."""
    codes: Array
    """The reverse: for each slice of the first scan, its code."""
    crossings: list[Crossing]
    """All rows come first, as the crossing of no column, and then each column alone."""
    most_crossed: int
    """Only so many of a column's values are crossed with other columns."""

    @classmethod
    def of(cls, found: Summaries, depth: int, min_rows: int) -> "Candidates":
        slicing_of = np.array([key[0] for key in found.first.slices])
        codes, tried = np.zeros(len(slicing_of), np.intp), []
        for slicing in range(1, len(found.spec.slicings)):
            members = np.flatnonzero(slicing_of == slicing)
            members = members[np.argsort(-found.rows[members], kind="stable")]
            codes[members] = np.arange(len(members))
            tried.append(members[found.rows[members] >= min_rows])
        values = [len(each) for each in tried]
        alone = [Crossing((column,), (count + 1,)) for column, count in enumerate(values)]
        most = max(values)
        while sum(each.size for each in _crossings(values, depth, most)) > MOST_CELLS:
            most = most * 9 // 10
        return cls(tried, codes, [Crossing((), ()), *alone, *_crossings(values, depth, most)], most)

    def positions(self, conditions: Conditions) -> list[int]:
        """Those of the slices of the first scan that these conditions cross."""
        return [int(self.slices[column][code]) for column, code in conditions.items()]


def _crossings(values: list[int], depth: int, most: int) -> list[Crossing]:
    sizes = range(2, min(depth, len(values)) + 1)
    crossed = [columns for size in sizes for columns in combinations(range(len(values)), size)]
    return [Crossing(columns, tuple(min(values[column], most) + 1 for column in columns)) for columns in crossed]
