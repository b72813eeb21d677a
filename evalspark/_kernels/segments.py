"""Merge the pieces that reach a range into sorted segments: one for each slice that the range holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalspark._kernels.runs import Entries
from evalspark._kernels.sorting import merge_keys
from evalspark._kernels.spec import Array

NEGATIVE, POSITIVE = 0, 1


@dataclass
class Side:
    """One side of a segment, sorted by key. A missing weight or square is one."""

    key: Array
    weight: Array | None
    square: Array | None
    group: Array | None
    origin: Array | None
    """Each entry's position in the range's pieces laid end to end."""
    cumulative: Array
    """The slice's weight before each entry, and after the last."""
    own: float
    total: float
    """The weight of this segment, and of the whole slice."""


@dataclass
class Segment:
    slice: int
    sides: list[Side]
    is_first: bool
    is_last: bool


def segments(pieces: list[dict[str, Any]], *, squares: bool, traced: bool) -> Iterator[Segment]:
    before, after = (np.sum([piece[name] for piece in pieces], axis=0) for name in ("before", "after"))
    laid = [_lay_out([piece["sides"][side] for piece in pieces], squares, traced) for side in (NEGATIVE, POSITIVE)]
    for index in np.flatnonzero(sum(np.diff(starts) for _, starts in laid)).tolist():
        sides = [
            _side({name: values[starts[index] : starts[index + 1]] for name, values in entries.items()}, above, below)
            for (entries, starts), above, below in zip(laid, before, after, strict=True)
        ]
        yield Segment(pieces[0]["first_slice"] + index, sides, not before.any(), not after.any())


def _lay_out(parts: list[tuple[Entries, Array]], squares: bool, traced: bool) -> tuple[Entries, Array]:
    """One side of every piece, grouped by slice, and where each slice starts."""
    names = {name for entries, _ in parts for name in entries}
    if squares and "weight" in names:
        names.add("square")
    entries = {name: np.concatenate([_filled(each, name) for each, _ in parts]) for name in names}
    if traced:
        entries["origin"] = np.arange(len(entries["key"]))
    counts = np.array([count for _, count in parts])
    if len(parts) > 1 and counts.shape[1] > 1:
        slices = np.repeat(np.tile(np.arange(counts.shape[1], dtype=np.uint16), len(parts)), counts.ravel())
        order = np.argsort(slices, kind="stable")
        entries = {name: values[order] for name, values in entries.items()}
    return entries, np.append(0, np.cumsum(counts.sum(axis=0)))


def _filled(entries: Entries, name: str) -> Array:
    if name in entries:
        return entries[name]
    return np.square(entries["weight"]) if "weight" in entries else np.ones(len(entries["key"]))


def _side(entries: Entries, before: float, after: float) -> Side:
    key = entries.pop("key")
    if entries:
        # NumPy's stable sort finds the pieces' sorted runs and merges them.
        order = key.argsort(kind="stable")
        key, entries = key[order], {name: values[order] for name, values in entries.items()}
    else:
        merge_keys(key)
    weight, group = entries.get("weight"), entries.get("group")
    cumulative = np.arange(len(key) + 1, dtype=np.float64) if weight is None else np.append(0, np.cumsum(weight))
    own = float(cumulative[-1])
    cumulative += before
    group = None if group is None else group.astype(np.intp)
    return Side(
        key, weight, entries.get("square"), group, entries.get("origin"), cumulative, own, cumulative[-1] + after
    )


class Steps:
    """The confusion counts at each distinct score of a segment's positive rows.

    Every rank metric changes, or is at its best, only at these thresholds.
    """

    def __init__(self, segment: Segment) -> None:
        self.negative, self.positive = negative, positive = segment.sides
        self.negatives, self.positives = negative.total, positive.total
        fresh = positive.key[1:] != positive.key[:-1]
        self._bounds = None if fresh.all() else np.flatnonzero(np.concatenate([[True], fresh, [True]]))
        self.key = positive.key if self._bounds is None else positive.key[self._bounds[:-1]]
        counts = positive.cumulative if self._bounds is None else positive.cumulative[self._bounds]
        self.tp_steps, self.tp_before, self.tp = counts, counts[:-1], counts[1:]
        self.gained = self.tp - self.tp_before
        self.above = self.through = np.searchsorted(negative.key, self.key)
        """How many negative entries score above each threshold, and at or above it."""
        self.fp_before = self.fp = negative.cumulative[self.above]
        if len(negative.key):
            tied = np.flatnonzero(negative.key.take(self.above, mode="clip") == self.key)
            if len(tied):
                self.through = self.above.copy()
                self.through[tied] = np.searchsorted(negative.key, self.key[tied], side="right")
                self.fp = negative.cumulative[self.through]

    def of_positives(self, values: Array) -> Array:
        """Give each positive entry the value of its threshold."""
        return values if self._bounds is None else np.repeat(values, np.diff(self._bounds))

    def of_negatives(self, values: Array, *, count_ties: bool) -> Array:
        """Give each negative entry `values[k]`, where k thresholds are above its score (or also equal to it)."""
        ends = self.above if count_ties else self.through
        return np.repeat(values, np.diff(ends, prepend=0, append=len(self.negative.key)))
