"""Edges that cut a column into equally full bins. They are the same on every engine, however the rows are divided."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from evalspark._core.bins import Bins, plain_edge
from evalspark._engine.table import Table
from evalspark._kernels.binning import ColumnCounts, ValueCounts, count_values
from evalspark._kernels.spec import Sizes
from evalspark._tasks.columns import DataColumn, find_column
from evalspark._tasks.projection import Projection

# The share of a bin's rows by which an edge may move to reach a rounder number.
_SLACK = 0.001


def with_edges(table: Table, bins: Mapping[str, Bins], count: str | None = None) -> dict[str, Bins]:
    """The same bins, all with edges. One scan finds those that are lacking, if any are."""
    wanted = {name: each.quantiles for name, each in bins.items() if each.edges is None and each.quantiles}
    complete = dict(bins)
    for name, counts in value_counts(table, list(wanted), count).items() if wanted else ():
        edges = edges_of(counts, wanted[name], find_column(table.columns, name, "binned"))
        complete[name] = replace(bins[name], edges=edges)
    return complete


def value_counts(table: Table, columns: Sequence[str], count: str | None = None) -> dict[str, ValueCounts]:
    """Of columns that hold numbers. `count` names a column that says how many rows each row stands for."""
    aliases = {name: f"c{position}" for position, name in enumerate(columns)}
    read = {alias: find_column(table.columns, name, "binned") for name, alias in aliases.items()}
    if count is not None:
        read["count"] = find_column(table.columns, count, "count")
    total = table.reduce(Projection(read, {}, (), 0), partial(count_values, Sizes()), ColumnCounts({}))
    return {name: total.by_column.get(alias, ValueCounts.of(np.empty(0))) for name, alias in aliases.items()}


def edges_of(counts: ValueCounts, bins: int, column: DataColumn) -> tuple[float, ...]:
    """Each edge goes in the gap between two values that is nearest to its quantile. With ties, several share a gap."""
    rows_below_gap = np.cumsum(counts.rows)[:-1]
    if not len(rows_below_gap):
        return ()
    in_a_bin = counts.rows.sum() / bins
    edges = set()
    for target in np.arange(1, bins) * in_a_bin:
        nearest = rows_below_gap[np.abs(rows_below_gap - target).argmin()]
        gaps = np.flatnonzero(np.abs(rows_below_gap - nearest) <= _SLACK * in_a_bin)
        edges.add(_roundest(float(counts.high[gaps[0]]), float(counts.low[gaps[-1] + 1]), column))
    return tuple(sorted(edges))


def _roundest(low: float, high: float, column: DataColumn) -> float:
    """The number with the fewest digits that, in the column's precision, is above `low` and no more than `high`."""
    coarsest = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    # The multiple just above `high` may be `high` itself once it is rounded, as 0.3 is.
    candidates = (
        float(f"{Fraction(high) // Fraction(10) ** exponent + above}e{exponent}")
        for exponent in itertools.count(coarsest, -1)
        for above in (1, 0)
    )
    return plain_edge(next(each for each in candidates if low < column.rounded(each) <= high))
