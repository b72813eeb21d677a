"""State with a row for each slice."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evalspark._kernels.spec import Array
from evalspark._kernels.state.base import Moves, State
from evalspark._kernels.wire import travels


@travels
@dataclass
class LossSums(State):
    total: Array
    undefined_rows: Array


@travels
@dataclass
class Influences(State):
    """Sums over the rows. Where they are clustered, `groups` takes the place of the cubes and the products."""

    squares: Array | None = None
    squares_per_weight: Array | None = None
    """With each square divided by its row's weight, where there are weights."""
    cubes: Array | None = None
    products: Array | None = None
    """Of this model's influence and the champion's."""
    cubed_differences: Array | None = None
    """Between the same two."""
    groups: Array | None = None
    """The influence of each hashed group of clusters."""


@travels
@dataclass
class Sample(State):
    """A few rows, from which the ranges of a sort are chosen."""

    slices: Array
    """A column for each slicing."""
    keys: Array
    """A column for each source."""

    def merged(self, other: Sample) -> Sample:
        return Sample(np.concatenate([self.slices, other.slices]), np.concatenate([self.keys, other.keys]))

    def moved(self, moves: Moves) -> Sample:
        return Sample(moves.slices[self.slices], self.keys)
