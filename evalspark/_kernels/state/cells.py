"""Confusion matrices for every slice, as the cells that are in use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalspark._kernels.spec import Array
from evalspark._kernels.state.base import Moves, State
from evalspark._kernels.state.facts import require_few_classes
from evalspark._kernels.wire import travels

_FEW_CELLS = 9


@travels
@dataclass
class Cells(State):
    """Parallel arrays with an entry for each cell."""

    slice: Array
    label: Array
    prediction: Array
    weight: Array
    rows: Array

    @classmethod
    def of(cls, keys: Sequence[Array], weight: Array | None, rows: Array | None = None) -> Cells:
        (slices, label, prediction), (weights, counts) = tally(keys, [weight, rows])
        return cls(slices, label, prediction, weights, counts)

    def merged(self, other: Cells) -> Cells:
        *keys, weight, rows = _end_to_end(self, other)
        return self.of(keys, weight, rows)

    def moved(self, moves: Moves) -> Cells:
        label, prediction = moves.classes[self.label], moves.classes[self.prediction]
        return Cells(moves.slices[self.slice], label, prediction, self.weight, self.rows)

    def require_few(self, classes: int) -> None:
        require_few_classes(classes, "The labels and predictions have")


@travels
@dataclass
class UnitCells(State):
    """Cells that are divided further, for variances. Only the second scan has them, so they are never renumbered."""

    slice: Array
    label: Array
    prediction: Array
    partner: Array
    """For independent rows the champion's prediction, and for clustered rows their group."""
    weight: Array
    square: Array
    """The sum of the squared weights."""

    @classmethod
    def of(cls, keys: Sequence[Array], weight: Array | None, square: Array | None) -> UnitCells:
        (slices, label, prediction, partner), (weights, squares) = tally(keys, [weight, square])
        return cls(slices, label, prediction, partner, weights, squares)

    def merged(self, other: UnitCells) -> UnitCells:
        *keys, weight, square = _end_to_end(self, other)
        return UnitCells.of(keys, weight, square)


def _end_to_end(a: State, b: State) -> list[Array]:
    return [np.concatenate(pair) for pair in zip(vars(a).values(), vars(b).values(), strict=True)]


def tally(keys: Sequence[Array], values: Sequence[Array | None]) -> tuple[list[Array], list[Array]]:
    """The distinct keys in order, and the sum of each of `values` over the rows that have them. None counts rows."""
    shape = [int(key.max(initial=0)) + 1 for key in keys]
    cells = math.prod(shape)
    few = cells <= _FEW_CELLS and all(value is None for value in values)
    flat: Array = np.zeros(len(keys[0]), np.int8 if few else np.intp)
    for key, size in zip(keys, shape, strict=True):
        if size > 1:
            flat *= size
            flat += key.astype(np.int8, copy=False) if few else key
    if cells <= max(4 * len(flat), 1 << 16):
        # For a handful of cells, comparing bytes is several times quicker than `bincount`.
        counts = np.array([np.count_nonzero(flat == cell) for cell in range(cells)]) if few else np.bincount(flat)
        used = np.flatnonzero(counts)
        sums = [(counts if value is None else np.bincount(flat, value))[used] for value in values]
    else:
        used, inverse = np.unique(flat, return_inverse=True)
        sums = [np.bincount(inverse, value) for value in values]
    return [key.astype(np.int32) for key in np.unravel_index(used, shape)], [each.astype(np.float64) for each in sums]
