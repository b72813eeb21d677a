"""The stages that compare columns in two tables: a profile of each, and then one sort of both tables' numbers.

In the sort, the reference takes the side of the negative rows, and the current table that of the positive rows.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import chunks, decoded, encode, floats, is_exact, joined, plain_values
from evalspark._kernels.columns import PAST_FLOATS
from evalspark._kernels.ranks.curves import DECILES
from evalspark._kernels.ranks.cuts import KS
from evalspark._kernels.ranks.runs import Parcel, Run, Track, parcels, sorted_runs
from evalspark._kernels.ranks.segments import NEGATIVE, POSITIVE, Segment, Steps, segments
from evalspark._kernels.reducer import Unsorted
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array, Refusal, Sizes
from evalspark._kernels.stages import TOTALS, Batches, Mail
from evalspark._kernels.state.base import State
from evalspark._kernels.state.sums import Sample
from evalspark._kernels.wire import travels

REFERENCE, CURRENT = NEGATIVE, POSITIVE
MOST_CATEGORIES, MOST_CHARACTERS = 50_000, 4_000_000
_FEWEST_FLOATS = 10_000
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class DriftColumn:
    """How one table's column is read."""

    alias: str
    name: str
    as_categories: bool
    float_bits: int
    """Numbers are rounded to this precision, which is the coarser of the two tables'."""


@travels
@dataclass
class CategoryCounts(State):
    rows: Counter[str] | None
    """None past the limits. Merging only adds categories, so partitioning cannot change whether they are passed."""

    @classmethod
    def within_limits(cls, rows: Counter[str]) -> CategoryCounts:
        return cls(rows if len(rows) <= MOST_CATEGORIES and sum(map(len, rows)) <= MOST_CHARACTERS else None)

    def merged(self, other: CategoryCounts) -> CategoryCounts:
        if self.rows is None or other.rows is None:
            return CategoryCounts(None)
        return self.within_limits(self.rows + other.rows)


@travels
@dataclass
class Profile(State):
    """What the first scan finds in one table. Columns go by their aliases."""

    rows: int = 0
    present: dict[str, int] = field(default_factory=dict)
    """Rows that are neither null nor NaN."""
    categories: dict[str, CategoryCounts] = field(default_factory=dict)
    sample: Sample | None = None
    """It has every column, with NaN for categories."""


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
    """What one range of one column's sort finds."""

    source: int
    rows: list[int]
    widest: float
    """The largest gap here between the two sides' cumulative shares."""
    deciles: list[Decile]
    distinct: int
    """How many different values the reference has here."""


def profile_rows(columns: Sequence[DriftColumn], sizes: Sizes, batches: Batches, task: int) -> Profile:
    profile, random = Profile(), np.random.default_rng(task)
    for table in chunks(batches, sizes.small_chunk_rows, sizes.chunk_bytes):
        picked = random.integers(0, len(table), random.binomial(len(table), sizes.sample_rate))
        sampled = np.full((len(picked), len(columns)), np.nan)
        part = Profile(len(table), sample=Sample(np.zeros((len(picked), 1), int), sampled))
        for position, column in enumerate(columns):
            values = joined(table[column.alias])
            if not column.as_categories:
                numbers = _numbers(values, column)
                sampled[:, position] = numbers[picked]
                part.present[column.alias] = len(numbers) - int(np.count_nonzero(np.isnan(numbers)))
            elif column.alias in profile.categories and profile.categories[column.alias].rows is None:
                part.present[column.alias] = _is_present(decoded(values)).true_count
            else:
                part.present[column.alias], part.categories[column.alias] = _counted(values, column)
        profile = profile.merged(part)
    return profile


def sort_side(
    side: int,
    columns: Sequence[DriftColumn],
    tracks: Sequence[Track],
    partitions: Sequence[int],
    sizes: Sizes,
    batches: Batches,
    task: int,
) -> Mail:
    """Send one table's sorted numbers to the ranges. Each column has a track, and each range one of `partitions`."""
    for table in chunks(batches, sizes.chunk_rows, sizes.chunk_bytes):
        for column, track in zip(columns, tracks, strict=True):
            numbers = _numbers(joined(table[column.alias]), column)
            runs = [_run(numbers if each == side else numbers[:0]) for each in (REFERENCE, CURRENT)]
            for parcel in parcels(runs, track, None):
                yield partitions[parcel.range], parcel


def compare_ranges(arrived: Iterable[Parcel]) -> Mail:
    by_range: dict[int, list[Parcel]] = defaultdict(list)
    for parcel in arrived:
        by_range[parcel.range].append(parcel)
    while by_range:
        _, own = by_range.popitem()
        for segment in segments(own, squares=False, traced=False):
            widest = float(KS.measure(Steps(segment)).numbers["merit"])
            rows, keys = [int(side.own) for side in segment.sides], segment.sides[REFERENCE].key
            distinct = int(np.count_nonzero(keys[1:] != keys[:-1])) + bool(len(keys))
            yield TOTALS, RangeGap(own[0].source, rows, widest, _deciles(segment), distinct)


def _deciles(segment: Segment) -> list[Decile]:
    """Those that fall in this range. The k-th is the least value that has k tenths of the reference at or below it."""
    reference = segment.sides[REFERENCE]
    reached = reference.reaching(np.ceil(np.arange(1, DECILES) * reference.total / DECILES))
    values = reference.key[reached[(reached >= 0) & (reached < len(reference.key))]]
    below = [side.weight_before(np.searchsorted(side.key, values, "left")) for side in segment.sides]
    through = [side.weight_before(np.searchsorted(side.key, values, "right")) for side in segment.sides]
    return [
        Decile(float(value) + 0.0, [int(rows[at]) for rows in below], [int(rows[at]) for rows in through])
        for at, value in enumerate(values)
    ]


def _run(numbers: Array) -> Run:
    unsorted = Unsorted(numbers, np.flatnonzero(~np.isnan(numbers)), None)
    return next(sorted_runs(unsorted, [Slicing(None, 1, len(numbers))], None, None, squares=False, traced=False))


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


def _counted(values: pa.Array, column: DriftColumn) -> tuple[int, CategoryCounts]:
    """The rows that have a value, and the rows of each category."""
    codes, distinct = encode(values)
    is_present = _is_present(distinct)
    counts = np.bincount(codes, minlength=len(distinct))[is_present.to_numpy(zero_copy_only=False)]
    rows: Counter[str] = Counter()
    for value, count in zip(plain_values(distinct.filter(is_present), column.name), counts.tolist(), strict=True):
        rows[spelt(value)] += count
    return int(counts.sum()), CategoryCounts.within_limits(rows)


def spelt(value: object) -> str:
    """The same for 7 and for 7.0, which is what pandas makes of it in a column with a gap."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _is_present(values: pa.Array) -> pa.Array:
    return pa.array(~np.isnan(floats(values))) if pa.types.is_floating(values.type) else values.is_valid()
