"""The stages that compare columns in two tables: a profile of each, and then one sort of both tables' numbers.

In the sort, the reference takes the side of the negative rows, and the current table that of the positive rows.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import chunks, decoded, encode, floats, is_exact, joined, missing_mask, plain_values
from evalspark._kernels.columns import PAST_FLOATS
from evalspark._kernels.ranks.curves import DECILES
from evalspark._kernels.ranks.runs import Parcel, Run, Track, parcels, sorted_runs
from evalspark._kernels.ranks.segments import NEGATIVE, POSITIVE, Segment, Side, segments
from evalspark._kernels.reducer import Unsorted
from evalspark._kernels.slicing import Slicing, check_slice_count, slice_rows
from evalspark._kernels.spec import CHANGED, MAX_CELLS, Array, Refusal, SliceKey, Spec
from evalspark._kernels.stages import TOTALS, Batches, Mail
from evalspark._kernels.state.base import State, merged
from evalspark._kernels.state.sums import Sample
from evalspark._kernels.wire import travels

REFERENCE, CURRENT = NEGATIVE, POSITIVE
MOST_CATEGORIES, MOST_CHARACTERS = 50_000, 4_000_000
OVERALL_KEY = (0,)
_FEWEST_FLOATS = 10_000
# As shares of a number. The most slack keeps whole numbers and times apart.
_LAST_DIGITS, _MOST_SLACK = {64: 1e-11, 32: 2.5e-7, 16: 0.0}, 0.25
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class DriftColumn:
    """How one table's column is read."""

    alias: str
    name: str
    as_categories: bool
    float_bits: int
    """Numbers are rounded to this precision, which is the coarser of the two tables'."""

    def slack(self, numbers: Array) -> Array:
        """How far a number can be from each of these and still be the same one, but for its last digits."""
        return np.asarray(np.minimum(np.abs(numbers) * _LAST_DIGITS[self.float_bits], _MOST_SLACK))


@travels
@dataclass
class CategoryCounts(State):
    rows: dict[SliceKey, Counter[str]] | None
    """None past the limits. Merging only adds categories, so partitioning cannot change whether they are passed."""

    @classmethod
    def within_limits(cls, rows: dict[SliceKey, Counter[str]]) -> CategoryCounts:
        if _are_too_many(rows.get(OVERALL_KEY, ())):
            return cls(None)
        if sum(map(len, rows.values())) > MAX_CELLS:
            raise Refusal(f"A column has over {MAX_CELLS:,} categories in all its slices together. Use fewer slices.")
        return cls(rows)

    def merged(self, other: CategoryCounts) -> CategoryCounts:
        if self.rows is None or other.rows is None:
            return CategoryCounts(None)
        return self.within_limits(merged(self.rows, other.rows))


@travels
@dataclass
class Profile(State):
    """What the first scan finds in one table. Columns go by their aliases."""

    rows: dict[SliceKey, int] = field(default_factory=dict)
    present: dict[str, dict[SliceKey, int]] = field(default_factory=dict)
    """Rows that are neither null nor NaN."""
    categories: dict[str, CategoryCounts] = field(default_factory=dict)
    samples: list[tuple[list[SliceKey], Sample]] = field(default_factory=list)
    """Of each chunk, the slices as it numbers them and a few rows. They have every column, with NaN for categories."""


@travels
@dataclass
class Decile:
    """One of the reference's deciles. The lists have the rows of each side."""

    value: float
    below: list[int]
    through: list[int]


@travels
@dataclass
class RangeGap:
    """What one range of one column's sort finds in one slice."""

    source: int
    slice: int
    rows: list[int]
    widest: float
    """The largest gap here between the two sides' cumulative shares."""
    deciles: list[Decile]
    distinct: int
    """How many different values the reference has here."""


def profile_rows(columns: Sequence[DriftColumn], spec: Spec, batches: Batches, task: int) -> Profile:
    profile, random = Profile(), np.random.default_rng(task)
    for table in chunks(batches, spec.sizes.small_chunk_rows, spec.sizes.chunk_bytes):
        ids: dict[SliceKey, int] = {}
        slicings, keys = slice_rows(table, spec, ids), list(ids)
        picked = random.integers(0, len(table), random.binomial(len(table), spec.sizes.sample_rate))
        slices = np.column_stack([slicing.dense_codes()[picked] for slicing in slicings])
        sample = Sample(slices, np.full((len(picked), len(columns)), np.nan))
        part = Profile(_rows_by_slice(keys, slicings, np.zeros(len(table), bool)), samples=[(keys, sample)])
        for position, column in enumerate(columns):
            values = joined(table[column.alias])
            if not column.as_categories:
                numbers = _numbers(values, column)
                sample.keys[:, position] = numbers[picked]
                part.present[column.alias] = _rows_by_slice(keys, slicings, np.isnan(numbers))
                continue
            had_too_many = profile.categories.get(column.alias, CategoryCounts({})).rows is None
            counts = CategoryCounts(None) if had_too_many else _counted(values, column, keys, slicings)
            part.categories[column.alias] = counts
            if counts.rows is None:
                part.present[column.alias] = _rows_by_slice(keys, slicings, missing_mask(decoded(values)))
            else:
                part.present[column.alias] = {key: rows.total() for key, rows in counts.rows.items()}
        profile = profile.merged(part)
        check_slice_count(len(profile.rows), spec.slicings[-1], spec)
    return profile


def sort_side(
    side: int,
    columns: Sequence[DriftColumn],
    spec: Spec,
    numbering: Mapping[SliceKey, int],
    slices: int,
    tracks: Sequence[Track],
    partitions: Sequence[int],
    batches: Batches,
    task: int,
) -> Mail:
    """Send one table's sorted numbers to the ranges, each of which has one of `partitions`.

    There is a track for each column and slicing. `numbering` says which of both tables' `slices` each key stands for.
    """
    for table in chunks(batches, spec.sizes.chunk_rows, spec.sizes.chunk_bytes):
        ids: dict[SliceKey, int] = {}
        own = slice_rows(table, spec, ids)
        if ids.keys() - numbering.keys():
            raise Refusal(CHANGED)
        common = np.array([numbering[key] for key in ids])
        slicings = [Slicing(None if each.codes is None else common[each.codes], slices, each.rows) for each in own]
        for source, column in enumerate(columns):
            numbers = _numbers(joined(table[column.alias]), column)
            sides = [_runs(numbers if each == side else numbers[:0], slicings) for each in (REFERENCE, CURRENT)]
            for track, *runs in zip((each for each in tracks if each.source == source), *sides, strict=True):
                for parcel in parcels(runs, track, None):
                    yield partitions[parcel.range], parcel


def compare_ranges(columns: Sequence[DriftColumn], arrived: Iterable[Parcel]) -> Mail:
    by_range: dict[int, list[Parcel]] = defaultdict(list)
    for parcel in arrived:
        by_range[parcel.range].append(parcel)
    while by_range:
        _, own = by_range.popitem()
        source, column = own[0].source, columns[own[0].source]
        for segment in segments(own, squares=False, traced=False):
            before, now = segment.sides
            widest = max(_widest_lead(before, now, column), _widest_lead(now, before, column))
            distinct = int(np.count_nonzero(before.key[1:] != before.key[:-1])) + bool(len(before.key))
            rows = [int(before.own), int(now.own)]
            yield TOTALS, RangeGap(source, segment.slice, rows, widest, _deciles(segment, column), distinct)


def _widest_lead(side: Side, other: Side, column: DriftColumn) -> float:
    """The most by which one side's cumulative share is ahead of the other's."""
    if not len(side.key) or not other.total:
        return 0.0
    ours = side.weight_before(np.arange(1, len(side.key) + 1))
    theirs = other.weight_before(np.searchsorted(other.key, side.key + column.slack(side.key), "right"))
    return float(np.max(ours / side.total - theirs / other.total))


def _deciles(segment: Segment, column: DriftColumn) -> list[Decile]:
    """Those that fall in this range. The k-th is the least value that has k tenths of the reference at or below it."""
    reference = segment.sides[REFERENCE]
    reached = reference.reaching(np.ceil(np.arange(1, DECILES) * reference.total / DECILES))
    values = reference.key[reached[(reached >= 0) & (reached < len(reference.key))]]
    slack = column.slack(values)
    for at in np.flatnonzero(values[1:] - slack[1:] <= values[:-1] + slack[:-1]):
        values[at + 1], slack[at + 1] = values[at], slack[at]
    below = [side.weight_before(np.searchsorted(side.key, values - slack, "left")) for side in segment.sides]
    through = [side.weight_before(np.searchsorted(side.key, values + slack, "right")) for side in segment.sides]
    return [
        Decile(float(value) + 0.0, [int(rows[at]) for rows in below], [int(rows[at]) for rows in through])
        for at, value in enumerate(values)
    ]


def _runs(numbers: Array, slicings: list[Slicing]) -> Iterable[Run]:
    unsorted = Unsorted(numbers, np.flatnonzero(~np.isnan(numbers)), None)
    return sorted_runs(unsorted, slicings, None, None, squares=False, traced=False)


def _rows_by_slice(keys: Sequence[SliceKey], slicings: Sequence[Slicing], missing: Array) -> dict[SliceKey, int]:
    rows = np.sum([slicing.sum(~missing) for slicing in slicings], axis=0)
    return dict(zip(keys, rows.astype(int).tolist(), strict=True))


def _numbers(values: pa.Array, column: DriftColumn) -> Array:
    """NaN where there is none. A time is its microseconds since 1970, and an infinity the largest float."""
    values = decoded(values)
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.timestamp("us", getattr(values.type, "tz", None)), safe=False).cast(pa.int64())
    elif is_exact(values.type):
        _require_told_apart(values, column)
    rounded = floats(values).astype(f"float{column.float_bits}", copy=False).astype(np.float64, copy=False)
    return np.asarray(np.clip(rounded, -_LARGEST, _LARGEST))


def _require_told_apart(values: pa.Array, column: DriftColumn) -> None:
    """Past 2^53, neighbouring integers share a float. That does no harm to hashes or nanoseconds that lie far apart."""
    low, high = (each.as_py() for each in pc.min_max(values).values())
    if max(abs(low), abs(high)) >= 2**53 and 0 < high - low < _FEWEST_FLOATS * np.spacing(float(max(-low, high))):
        raise Refusal(PAST_FLOATS.format(column.name))


def _counted(
    values: pa.Array, column: DriftColumn, keys: Sequence[SliceKey], slicings: Sequence[Slicing]
) -> CategoryCounts:
    codes, distinct = encode(values)
    names = [None if value is None or value != value else spelt(value) for value in plain_values(distinct, column.name)]
    if _are_too_many({name for name in names if name is not None}):
        return CategoryCounts(None)
    rows: dict[SliceKey, Counter[str]] = {key: Counter() for key in keys}
    for slicing in slicings:
        if slicing.codes is None:
            cells, counts = np.arange(len(names)), np.bincount(codes)
        else:
            cells, counts = np.unique(slicing.cells(codes, len(names)), return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            if (name := names[cell % len(names)]) is not None:
                rows[keys[cell // len(names)]][name] += count
    return CategoryCounts.within_limits(rows)


def _are_too_many(categories: Collection[str]) -> bool:
    return len(categories) > MOST_CATEGORIES or sum(map(len, categories)) > MOST_CHARACTERS


def spelt(value: object) -> str:
    """The same for 7 and for 7.0, which is what pandas makes of it in a column with a gap. Last digits do not count."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and abs(value) < 1e11:
        value = float(f"{value:.12g}")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
