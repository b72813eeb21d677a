"""Sort a chunk, fold its ties and cut it into the parcels that travel to each range.

A track is one sort order: by slice within one slicing, then by a key. Each track has two sides, which are sorted
apart: the negative and the positive rows, or for medians the labels under two weightings.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalspark._kernels.ranks.sorting import sort_keys, sorted_order
from evalspark._kernels.reducer import Unsorted
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array
from evalspark._kernels.wire import travels

LONG_TIE = 128

ChunkId = tuple[int, int, int]
"""The task that read a chunk, the chunk's number in that task, and a checksum of its rows."""


@dataclass(frozen=True)
class Track:
    source: int
    """Which values are sorted, as the reducer numbers them."""
    slicing: int
    first_range: int
    slices: Array
    keys: Array
    """Range r runs from (slices[r], keys[r]) up to the next pair. It holds whole slices, or a part of just one."""
    per_row: int = 1
    """How many entries each row has. Where the scores of all tags are pooled, it has one for each."""

    def has(self, number: int) -> bool:
        return self.first_range <= number < self.first_range + len(self.slices) - 1


@travels
@dataclass
class Entries:
    """Parallel arrays. An entry is a row, or several tied rows folded into one."""

    key: Array
    weight: Array | None = None
    """None where every weight is one."""
    square: Array | None = None
    """The sum of the rows' squared weights. None where that is the square of `weight`, or is not needed."""
    group: Array | None = None
    origin: Array | None = None
    """In a range, each entry's position in the parcels laid end to end."""

    def __getitem__(self, index: slice | Array) -> Entries:
        return Entries(**{name: values[index] for name, values in vars(self).items() if values is not None})

    @property
    def only_keys(self) -> bool:
        return self.weight is None and self.group is None and self.origin is None


@dataclass
class Run:
    """One side of a chunk, sorted."""

    entries: Entries
    starts: Array
    """Where each slice begins, and where the last one ends."""
    rows: Array | None = None
    """The chunk's rows in sorted order, and the entry that each was folded into."""
    folded_into: Array | None = None


@travels
@dataclass
class Parcel:
    """The part of a sorted chunk that falls in one range. The lists have an item for each side."""

    range: int
    source: int
    chunk: ChunkId | None
    first_slice: int
    entries: list[Entries]
    counts: list[Array]
    """How many of the entries are in each slice, from `first_slice` on."""
    before: list[float]
    after: list[float]
    """The weight that the chunk has in the same slice, in earlier and in later ranges."""


def sorted_runs(
    side: Unsorted, slicings: list[Slicing], group: Array | None, count: Array | None, *, squares: bool, traced: bool
) -> Iterator[Run]:
    """The side's run in each slicing. It is sorted by key once, and then only regrouped by slice.

    `traced` keeps the way back from entries to rows.
    """
    key, rows = side.keys.take(side.picked, mode="clip"), side.picked
    if side.weight is None and group is None and not traced and all(each.codes is None for each in slicings):
        sort_keys(key)
    else:
        order, key = sorted_order(key)
        rows = rows[order]
    entries = Entries(key)
    entries.weight = None if side.weight is None else side.weight[rows]
    if squares and count is not None:
        entries.square = np.square(np.asarray(entries.weight)) / count[rows]
    entries.group = None if group is None else group[rows].astype(np.int16)
    has_long_ties = (key[LONG_TIE:] == key[:-LONG_TIE]).any()
    for slicing in slicings:
        by_slice, starts = _by_slice(rows, slicing)
        run = Run(entries[by_slice], starts, rows[by_slice] if traced else None)
        yield _folded(run, squares) if has_long_ties else run


def _by_slice(rows: Array, slicing: Slicing) -> tuple[Array | slice, Array]:
    """The order that groups the rows by slice and otherwise leaves them as they are, and where each slice starts."""
    if slicing.codes is None:
        return slice(None), np.append(0, np.full(slicing.slices, len(rows)))
    # NumPy sorts 8-bit and 16-bit integers by radix, and the limit on slices fits in the latter.
    codes = slicing.codes.astype(np.uint8 if slicing.slices <= 256 else np.uint16)[rows]
    return np.argsort(codes, kind="stable"), np.append(0, np.cumsum(np.bincount(codes, minlength=slicing.slices)))


def _folded(run: Run, squares: bool) -> Run:
    """Make one entry of the rows that share a slice, key and group, so that a giant tie cannot flood its range."""
    key, weight, group = run.entries.key, run.entries.weight, run.entries.group
    fresh = np.append(True, key[1:] != key[:-1])
    fresh[run.starts[run.starts < len(key)]] = True
    entry = np.cumsum(fresh) - 1
    first = np.flatnonzero(fresh)
    if group is not None:
        width = int(group.max()) + 1
        pairs, entry = np.unique(entry * width + group, return_inverse=True)
        first, group = first[pairs // width], (pairs % width).astype(np.int16)
    entries = Entries(key[first], np.bincount(entry, weight).astype(np.float64), group=group)
    if run.entries.square is not None:
        entries.square = np.bincount(entry, run.entries.square)
    elif squares:
        entries.square = entries.weight if weight is None else np.bincount(entry, weight * weight)
    return Run(entries, np.searchsorted(first, run.starts), run.rows, entry if run.rows is not None else None)


def parcels(runs: list[Run], track: Track, chunk: ChunkId | None, *, to_all: bool = False) -> Iterator[Parcel]:
    """A range gets an empty parcel too, if the chunk has weight elsewhere in its slice, or with `to_all`."""
    ends = np.array([_positions(run, track) for run in runs])
    weights = np.array([_weights(run, each) for run, each in zip(runs, ends, strict=True)]).T
    before, after = np.zeros_like(weights), np.zeros_like(weights)
    for number in np.unique(track.slices[track.keys > -np.inf]):
        parts = np.flatnonzero(track.slices[:-1] == number)
        before[parts[1:]] = np.cumsum(weights[parts], axis=0)[:-1]
        after[parts[:-1]] = np.cumsum(weights[parts[::-1]], axis=0)[::-1][1:]
    for index in np.flatnonzero((weights + before + after).any(axis=1) | to_all).tolist():
        first = int(track.slices[index])
        last = max(int(track.slices[index + 1]), first + 1)
        spans = list(zip(runs, ends[:, index].tolist(), ends[:, index + 1].tolist(), strict=True))
        yield Parcel(
            range=track.first_range + index,
            source=track.source,
            chunk=chunk,
            first_slice=first,
            entries=[_without_unit_weights(run.entries[start:end]) for run, start, end in spans],
            counts=[_counts(run.starts[first : last + 1], start, end) for run, start, end in spans],
            before=before[index].tolist(),
            after=after[index].tolist(),
        )


def _counts(starts: Array, start: int, end: int) -> Array:
    """How many of the entries from `start` to `end` are in each of these slices."""
    return np.array([end - start]) if len(starts) == 2 else np.diff(np.clip(starts, start, end))


def _without_unit_weights(entries: Entries) -> Entries:
    """Without weights, the range can take the quickest sort."""
    if all(values is None or (values == 1).all() for values in (entries.weight, entries.square)):
        return Entries(entries.key, group=entries.group)
    return entries


def _positions(run: Run, track: Track) -> Array:
    """Where each of the track's ranges starts in the run."""
    positions: Array = run.starts[track.slices]
    inner = track.keys > -np.inf
    for number in np.unique(track.slices[inner]):
        cuts = inner & (track.slices == number)
        keys = run.entries.key[run.starts[number] : run.starts[number + 1]]
        positions[cuts] += np.searchsorted(keys, track.keys[cuts])
    return positions


def _weights(run: Run, ends: Array) -> Array:
    weights = np.diff(ends).astype(np.float64)
    if run.entries.weight is not None and (filled := weights > 0).any():
        weights[filled] = np.add.reduceat(run.entries.weight, ends[:-1][filled])
    return weights
