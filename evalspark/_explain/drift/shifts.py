"""From what the scans counted in one column to its bins and figures. Pairs of numbers have the reference first."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalspark._explain.drift.kernel import CURRENT, MOST_CATEGORIES, REFERENCE, Decile, RangeGap
from evalspark._explain.drift.result import CATEGORY, TIME, Bin, ColumnDrift
from evalspark._inference.stability import psi
from evalspark._kernels.spec import Array

RARE_VALUES, MISSING = "(rare values)", "(missing)"
_RARE = 0.001
# Without a floor, an empty bin's half row would make the same shift larger in a larger table.
_LEAST_SHARE = 0.0001
_NEW_VALUES_NAMED = 5


@dataclass(frozen=True)
class Presence:
    """Each side's rows, and those of them that have a value."""

    rows: Array
    present: Array


def of_numbers(name: str, kind: str, presence: Presence, gaps: Sequence[RangeGap]) -> ColumnDrift:
    deciles = sorted((decile for gap in gaps for decile in gap.deciles), key=lambda decile: decile.value)
    shift = _binned(name, kind, presence, _decile_bins(deciles, presence.present, kind))
    if presence.present.all():
        return replace(shift, ks=max(0.0, *(gap.widest for gap in gaps)))
    lacking = "current data" if presence.present[REFERENCE] else "reference"
    return replace(shift, note=shift.note or f"The {lacking} has only nulls here, so there is no KS.")


def of_categories(name: str, presence: Presence, counted: Sequence[Counter[str] | None]) -> ColumnDrift:
    """A side has None if it has too many categories."""
    before, now = counted
    if before is None or now is None:
        side = "reference" if before is None else "current data"
        note = f"The {side} has over {MOST_CATEGORIES:,} values, or very long ones, as ids and free text do."
        return replace(_binned(name, CATEGORY, presence, []), psi=math.nan, bins=[], note=note)

    # A value that one row has says nothing about a share, however small the table.
    least = np.maximum(_RARE * presence.rows, 2).tolist()
    common = [
        Bin(value, before[value], now[value])
        for value in before.keys() | now.keys()
        if before[value] >= least[REFERENCE] or now[value] >= least[CURRENT]
    ]
    common.sort(key=lambda each: (-each.reference, -each.current, each.name))
    rare = presence.present - [sum(each.reference for each in common), sum(each.current for each in common)]
    shift = _binned(name, CATEGORY, presence, [*common, Bin(RARE_VALUES, *rare.tolist())])
    if not presence.rows.all():
        return shift
    if not common and presence.present.all():
        shift = replace(shift, psi=math.nan, note="Every value is rare, as ids are, so there are no shares to compare.")
    elif (rare > presence.present / 2).all():
        shift = replace(shift, note="Most rows have rare values, which share one bin, so PSI misses shifts among them.")
    new = sorted(now.keys() - before.keys(), key=lambda value: (-now[value], value))
    rate = sum(now[value] for value in new) / int(presence.rows[CURRENT])
    return replace(shift, new_values=len(new), new_value_rate=rate, commonest_new=new[:_NEW_VALUES_NAMED])


def _binned(name: str, kind: str, presence: Presence, bins: Sequence[Bin]) -> ColumnDrift:
    """The figures that every kind of column has. Missing values get a bin, and bins with no rows at all are dropped."""
    nulls = (presence.rows - presence.present).tolist()
    rates = [missing / rows if rows else math.nan for missing, rows in zip(nulls, presence.rows.tolist(), strict=True)]
    shift = ColumnDrift(name, kind, null_rate=rates[CURRENT], reference_null_rate=rates[REFERENCE])
    if not presence.rows.all():
        return replace(shift, note="The reference has no rows.")
    if not (bins := [each for each in (*bins, Bin(MISSING, *nulls)) if each.reference or each.current]):
        return shift
    before, now = np.array([[each.reference, each.current] for each in bins]).T
    return replace(
        shift, psi=psi(before, now, least_share=_LEAST_SHARE) if before.any() and now.any() else math.nan, bins=bins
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
