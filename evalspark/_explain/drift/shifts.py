"""From what the scans counted in one column to its bins and figures. Pairs of numbers have the reference first."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from evalspark._explain.drift.kernel import CURRENT, MOST_CATEGORIES, REFERENCE, Decile, RangeGap
from evalspark._explain.drift.noise import LEAST_SHARE
from evalspark._explain.drift.result import MISSING, NEW_VALUES, RARE_VALUES, TIME, Bin, ColumnDrift
from evalspark._inference.stability import psi
from evalspark._kernels.spec import Array

_RARE = 0.001
_BEYOND_CHANCE = 1e-9
_NEW_VALUES_NAMED = 5


def of_numbers(blank: ColumnDrift, present: Array, gaps: Sequence[RangeGap]) -> ColumnDrift:
    """`blank` has the column's name, slice and rows, and `present` each side's rows that have a value."""
    deciles = sorted((decile for gap in gaps for decile in gap.deciles), key=lambda decile: decile.value)
    shift = _binned(blank, present, _decile_bins(deciles, present, blank.kind))
    if present.all():
        return replace(shift, ks=max(0.0, *(gap.widest for gap in gaps)))
    lacking = "current data" if present[REFERENCE] else "reference"
    return replace(shift, note=shift.note or f"The {lacking} has only nulls here, so there is no KS.")


def of_categories(blank: ColumnDrift, present: Array, counted: Sequence[Counter[str] | None]) -> ColumnDrift:
    """A side has None if it has too many categories."""
    before, now = counted
    if before is None or now is None:
        side = "reference" if before is None else "current data"
        note = f"The {side} has over {MOST_CATEGORIES:,} values, or very long ones, as ids and free text do."
        return replace(_binned(blank, present, []), psi=math.nan, bins=[], note=note)
    if not (blank.rows and blank.reference_rows):
        return _binned(blank, present, [])

    common, rare = _common_and_rare(blank, before, now)
    pooled, clumping = _pooled(blank, rare)
    shift = replace(_binned(blank, present, [*common, *pooled]), clumping=clumping)
    if not common and present.all() and (rare[REFERENCE] == 1).sum() > present[REFERENCE] / 2:
        shift = replace(shift, psi=math.nan, note="Every value is rare, as ids are, so there are no shares to compare.")
    elif (rare.sum(axis=1) > present / 2).all():
        shift = replace(shift, note="Most rows have rare values, which share one bin, so PSI misses shifts among them.")
    new = sorted(now.keys() - before.keys(), key=lambda value: (-now[value], value))
    rate = sum(now[value] for value in new) / blank.rows
    return replace(shift, new_values=len(new), new_value_rate=rate, commonest_new=new[:_NEW_VALUES_NAMED])


def _common_and_rare(blank: ColumnDrift, before: Counter[str], now: Counter[str]) -> tuple[list[Bin], Array]:
    """The values that get a bin to themselves, and each side's rows of each other value.

    That goes by a value's rows in both tables together, as a choice by one table's would pick the values that chance
    had favoured there. A value also counts as common if it is so in one table, far beyond chance.
    """
    values = list(before.keys() | now.keys())
    counts = np.array([[side[value] for value in values] for side in (before, now)], int)
    rows, totals = np.array([[blank.reference_rows], [blank.rows]]), counts.sum(axis=0)
    is_crowded = (counts >= _RARE * rows) & (bdtr(totals - counts, totals, 1 - rows / rows.sum()) < _BEYOND_CHANCE)
    # A value that one row of each table has may be an id, however small the tables.
    is_common = (totals >= max(_RARE * rows.sum(), 3)) | is_crowded.any(axis=0)
    common = [Bin(values[at], *counts[:, at].tolist()) for at in np.flatnonzero(is_common)]
    return sorted(common, key=lambda each: (-each.reference, -each.current, each.name)), counts[:, ~is_common]


def _pooled(blank: ColumnDrift, rare: Array) -> tuple[list[Bin], float]:
    """A bin for the rare values that the reference lacks and one for the others, and their `clumping`.

    A long tail brings new values by chance, in as large a share of rows as the reference has in values that it holds
    just once (Good and Turing). Those rows are the reference's side of the bin, but no more of them than would
    divide both tables' rare rows alike.
    """
    before, now = rare
    new = now[before == 0]
    by_chance = min(int((before == 1).sum()), round(before.sum() / max(now.sum(), 1) * new.sum()))
    bins = [
        Bin(RARE_VALUES, int(before.sum()) - by_chance, int(now.sum() - new.sum())),
        Bin(NEW_VALUES, by_chance, int(new.sum())),
    ]
    further_rows = np.average(new - 1, weights=new) if len(new) else 0
    return bins, float(1 + further_rows * blank.reference_rows / (blank.rows + blank.reference_rows))


def _binned(blank: ColumnDrift, present: Array, bins: Sequence[Bin]) -> ColumnDrift:
    """The figures that every kind of column has. Missing values get a bin, and bins with no rows at all are dropped."""
    rows = [blank.reference_rows, blank.rows]
    nulls = (rows - present).tolist()
    rates = [missing / total if total else math.nan for missing, total in zip(nulls, rows, strict=True)]
    shift = replace(blank, null_rate=rates[CURRENT], reference_null_rate=rates[REFERENCE])
    if not all(rows):
        return replace(shift, note=f"The {'reference' if blank.rows else 'current data'} has no rows.")
    if not (bins := [each for each in (*bins, Bin(MISSING, *nulls)) if each.reference or each.current]):
        return shift
    before, now = np.array([[each.reference, each.current] for each in bins]).T
    return replace(
        shift, psi=psi(before, now, least_share=LEAST_SHARE) if before.any() and now.any() else math.nan, bins=bins
    )


def _decile_bins(deciles: Sequence[Decile], present: Array, kind: str) -> list[Bin]:
    """Each bin ends with a decile, and the last has what is above them all.

    A value that is several deciles gets a bin to itself. Otherwise a column that is nearly constant would hide any
    move below that value.
    """
    repeats = Counter(decile.value for decile in deciles)
    distinct = list({decile.value: decile for decile in deciles}.values())
    bins, passed, previous = [], np.zeros(2, int), None
    for decile, mark in zip(distinct, _marks(list(repeats), kind), strict=True):
        below, through = np.array(decile.below), np.array(decile.through)
        if repeats[decile.value] > 1 or (below == passed).all():
            under = f"< {mark}" if previous is None else f"({previous}, {mark})"
            bins += [Bin(under, *(below - passed).tolist()), Bin(mark, *(through - below).tolist())]
        else:
            bins.append(
                Bin(f"<= {mark}" if previous is None else f"({previous}, {mark}]", *(through - passed).tolist())
            )
        passed, previous = through, mark
    return [*bins, Bin("any value" if previous is None else f"> {previous}", *(present - passed).tolist())]


def _marks(values: Sequence[float], kind: str) -> list[str]:
    """The values, written with as few digits as tell them apart."""
    spellings: list[list[str]]
    if kind == TIME:
        times = np.array(values).astype(np.int64).astype("datetime64[us]")
        spellings = [np.datetime_as_string(times, unit).tolist() for unit in ("D", "m", "s", "us")]
    else:
        spellings = [[_written(value, digits) for value in values] for digits in (4, 7, 12, 17)]
    return next(marks for marks in spellings if len(set(marks)) == len(marks))


def _written(value: float, digits: int) -> str:
    if abs(value) == np.finfo(float).max:
        return "inf" if value > 0 else "-inf"
    return f"{value:.{max(digits, len(f'{abs(value):.0f}')) if abs(value) < 1e12 else digits}g}"
