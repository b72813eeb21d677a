"""Sort a chunk, fold its ties and cut it into the pieces that travel to each range.

A track is one sort order: by slice within one slicing, then by a key. Keys ascend, so a score's key is its negative.
Each track has two sides: negative and positive rows, or for medians the labels under two weightings.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalspark._kernels.rows import Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.sorting import sort_keys, sorted_order
from evalspark._kernels.spec import Array

Entries = dict[str, Array]
"""Parallel arrays: `key`, and where they are not all one or all zero, `weight`, `square` (of weights) and `group`."""

LONG_TIE = 128


@dataclass(frozen=True)
class Track:
    source: int
    """Which values are sorted: model * classes + class for scores, and 0 for labels."""
    slicing: int
    first_range: int
    slices: Array
    keys: Array
    """Range r runs from (slices[r], keys[r]) up to the next pair. It holds whole slices, or a part of just one."""


@dataclass
class Run:
    """One side of a chunk, sorted."""

    entries: Entries
    starts: Array
    """Where each slice begins, and where the last one ends."""
    rows: Array | None = None
    """The chunk's rows in sorted order, and the entry that each was folded into."""
    folded_into: Array | None = None


def sort_chunk(rows: Rows, track: Track, *, squares: bool, traced: bool) -> list[Run]:
    """Both sides of a track. `traced` keeps the way back from entries to rows."""
    slicing = rows.slicings[track.slicing]
    if not rows.classes:
        relative = rows.weighted(np.where(rows.label != 0, 1 / np.abs(rows.label), 0))
        everything = np.arange(rows.size)
        return [
            _sort(rows.label, everything, slicing, weight, None, False, False) for weight in (rows.weight, relative)
        ]
    if rows.scores[0].ndim == 1:
        score, positive = rows.scores[track.source], rows.label.view(bool)
    else:
        model, position = divmod(track.source, len(rows.classes))
        score, positive = rows.scores[model][:, position], rows.label == position
    keys = 0.0 - score
    sides = np.flatnonzero(~positive), np.flatnonzero(positive)
    return [_sort(keys, side, slicing, rows.weight, rows.cluster, squares, traced) for side in sides]


def _sort(
    keys: Array, picked: Array, slicing: Slicing, weight: Array | None, group: Array | None, squares: bool, traced: bool
) -> Run:
    starts = np.full(slicing.slices + 1, len(picked))
    starts[0] = 0
    if slicing.codes is not None:
        codes = slicing.codes[picked]
        starts[1:] = np.cumsum(np.bincount(codes, minlength=slicing.slices))
        # NumPy sorts 16-bit integers by radix, and the limit on slices fits in them.
        picked = picked[np.argsort(codes.astype(np.uint16), kind="stable")]
    key = keys[picked]
    long = np.flatnonzero(np.diff(starts) > 1)
    spans = zip(starts[long].tolist(), starts[long + 1].tolist(), strict=True)
    entries = {"key": key}
    if weight is None and group is None and not traced:
        for start, end in spans:
            sort_keys(key[start:end])
    else:
        for start, end in spans:
            order, key[start:end] = sorted_order(key[start:end])
            picked[start:end] = picked[start:end][order]
        if weight is not None:
            entries["weight"] = weight[picked]
        if group is not None:
            entries["group"] = group[picked].astype(np.int16)
    run = Run(entries, starts, picked if traced else None)
    return _fold(run, squares) if (key[LONG_TIE:] == key[:-LONG_TIE]).any() else run


def _fold(run: Run, squares: bool) -> Run:
    """Make one entry of the rows that share a slice, key and group, so that a giant tie cannot flood its range."""
    key, weight, group = run.entries["key"], run.entries.get("weight"), run.entries.get("group")
    fresh = np.append(True, key[1:] != key[:-1])
    fresh[run.starts[run.starts < len(key)]] = True
    entry = np.cumsum(fresh) - 1
    first = np.flatnonzero(fresh)
    entries: Entries = {}
    if group is not None:
        width = int(group.max()) + 1
        pairs, entry = np.unique(entry * width + group, return_inverse=True)
        first, entries["group"] = first[pairs // width], (pairs % width).astype(np.int16)
    entries["key"], entries["weight"] = key[first], np.bincount(entry, weight).astype(np.float64)
    if squares:
        entries["square"] = entries["weight"] if weight is None else np.bincount(entry, weight * weight)
    return Run(entries, np.searchsorted(first, run.starts), run.rows, entry if run.rows is not None else None)


def cut(runs: list[Run], track: Track) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each range's piece, with the weight that the chunk has before and after it in the same slice."""
    ends = np.array([_positions(run, track) for run in runs])
    weights = np.array([_weights(run, each) for run, each in zip(runs, ends, strict=True)]).T
    before, after = np.zeros_like(weights), np.zeros_like(weights)
    for number in np.unique(track.slices[track.keys > -np.inf]):
        parts = np.flatnonzero(track.slices[:-1] == number)
        before[parts[1:]] = np.cumsum(weights[parts], axis=0)[:-1]
        after[parts[:-1]] = np.cumsum(weights[parts[::-1]], axis=0)[::-1][1:]
    for index in np.flatnonzero((weights + before + after).any(axis=1)).tolist():
        first = int(track.slices[index])
        last = max(int(track.slices[index + 1]), first + 1)
        sides = []
        for run, (start, end) in zip(runs, ends[:, index : index + 2].tolist(), strict=True):
            entries = {name: values[start:end] for name, values in run.entries.items()}
            if "weight" in entries and all(
                (entries.get(name, entries["weight"]) == 1).all() for name in ("weight", "square")
            ):
                # Without weights, the range can take the quickest sort.
                entries = {name: values for name, values in entries.items() if name in ("key", "group")}
            sides.append((entries, np.diff(np.clip(run.starts[first : last + 1], start, end))))
        piece = {"first_slice": first, "sides": sides, "before": before[index].tolist(), "after": after[index].tolist()}
        yield track.first_range + index, piece


def _positions(run: Run, track: Track) -> Array:
    positions: Array = run.starts[track.slices]
    inner = track.keys > -np.inf
    for number in np.unique(track.slices[inner]):
        cuts = inner & (track.slices == number)
        positions[cuts] += np.searchsorted(
            run.entries["key"][run.starts[number] : run.starts[number + 1]], track.keys[cuts]
        )
    return positions


def _weights(run: Run, ends: Array) -> Array:
    weights = np.diff(ends).astype(np.float64)
    if "weight" in run.entries:
        filled = weights > 0
        weights[filled] = np.add.reduceat(run.entries["weight"], ends[:-1][filled]) if filled.any() else 0
    return weights
