"""Edges that cut a column into equally full bins. They are the same on every engine, however the rows are divided."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from evalspark._core.bins import Bins, plain_edge
from evalspark._core.errors import InputError
from evalspark._engine.table import Table
from evalspark._kernels.binning import ColumnCounts, ValueCounts, count_values
from evalspark._kernels.spec import CHANGED, Sizes
from evalspark._tasks.columns import DataColumn, find_column
from evalspark._tasks.projection import Projection

# The share of a bin's rows by which an edge may move to reach a rounder number.
_SLACK = 0.001
# An edge can only go between cells, so a cell in its way may hold no more than this share of a bin's rows.
_LARGEST_CELL = 0.05


def with_edges(table: Table, bins: Mapping[str, Bins], count: str | None = None) -> dict[str, Bins]:
    """The same bins, all with edges. It takes a scan to find those that are lacking, if any are."""
    wanted = {name: each.quantiles for name, each in bins.items() if each.edges is None and each.quantiles}
    complete = dict(bins)
    for name, counts in value_counts(table, wanted, count).items():
        edges = edges_of(counts, wanted[name], find_column(table.columns, name, "binned"))
        complete[name] = replace(bins[name], edges=edges)
    return complete


def value_counts(table: Table, bins: Mapping[str, int], count: str | None = None) -> dict[str, ValueCounts]:
    """Count each of these columns finely enough for its number of bins. `count` says how many rows a row stands for.

    One scan nearly always does. Where many rows crowd into one cell, as confident scores do near 1, another scan counts
    that cell alone.
    """
    counts = _scan(table, dict.fromkeys(bins), count) if bins else {}
    while crowded := {name: cells for name in bins if len((cells := _crowded(counts[name], bins[name])).rows)}:
        for name, finer in _scan(table, crowded, count).items():
            rows_before, counts[name] = counts[name].rows.sum(), counts[name].refined(finer)
            if not len(finer.rows) or not math.isclose(counts[name].rows.sum(), rows_before):
                raise InputError(CHANGED)
    return counts


def _crowded(counts: ValueCounts, bins: int) -> ValueCounts:
    """The cells in which a quantile falls, and which hold several values and too many rows."""
    in_a_bin = counts.rows.sum() / bins
    at_quantiles = np.searchsorted(np.cumsum(counts.rows), np.arange(1, bins) * in_a_bin)
    cells = counts.cells(np.unique(at_quantiles[at_quantiles < len(counts.rows)]))
    return cells.cells((cells.low < cells.high) & (cells.rows > _LARGEST_CELL * in_a_bin))


def _scan(table: Table, within: Mapping[str, ValueCounts | None], count: str | None) -> dict[str, ValueCounts]:
    """Each column's values, or only those in the given cells."""
    aliases = {name: f"c{position}" for position, name in enumerate(within)}
    read = {alias: find_column(table.columns, name, "binned") for name, alias in aliases.items()}
    only = {aliases[name]: cells for name, cells in within.items() if cells}
    if count is not None:
        read["count"] = find_column(table.columns, count, "count")
    total = table.reduce(Projection(read, {}, (), 0), partial(count_values, Sizes(), only), ColumnCounts({}))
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
