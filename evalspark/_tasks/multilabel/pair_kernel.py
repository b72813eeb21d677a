"""A chunk's rows where each has a set of tags. Only the tags that a row has, or is given, take memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evalspark._kernels.influences import InfluenceFunction
from evalspark._kernels.rows import ModelRows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import CHANGED, MAX_TAGS, Array, Refusal
from evalspark._kernels.state.base import Moves
from evalspark._kernels.state.cells import Cells
from evalspark._kernels.state.facts import marks_of
from evalspark._kernels.wire import travels

# What became of a tag in a row. The first bit says that the label has it, and the second that it is predicted.
MISS, FALSE_ALARM, HIT = 1, 2, 3
OUTCOMES = 4


@travels
@dataclass
class TagCells(Cells):
    """`label` is the tag and `prediction` the outcome. A tag that is on neither side of a row takes no memory."""

    def moved(self, moves: Moves) -> TagCells:
        return replace(self, slice=moves.slices[self.slice], label=moves.classes[self.label])

    def require_few(self, classes: int) -> None:
        require_few_tags(classes)


def require_few_tags(count: int) -> None:
    if count > MAX_TAGS:
        raise Refusal(
            f"The arrays hold more than {MAX_TAGS:,} distinct tags, which is the limit. Take out the rarest, or if "
            "they are items to recommend, use task='ranking'."
        )


def cell_numbers(slices: Array, tag: Array, outcome: Array, tags: int) -> Array:
    """One sortable number for each cell, where there are so many tags."""
    return (slices.astype(np.int64) * tags + tag) * OUTCOMES + outcome


@dataclass
class TagPairs:
    """An entry for each tag that is in a row's label or prediction. `tag` is a position in `tags`."""

    tags: list[Any]
    row: Array
    tag: Array
    outcome: Array

    def of_rows(self, values: Array | None) -> Array | None:
        return None if values is None else values[self.row]

    def keys(self, slicing: Slicing) -> tuple[Array, Array, Array]:
        """Each pair's slice, tag and outcome, which name its cell."""
        slices = np.zeros(len(self.row), np.int8) if slicing.codes is None else slicing.codes[self.row]
        return slices, self.tag, self.outcome


@dataclass
class TagRows(ModelRows):
    """`label` and `prediction` count each row's tags, and `hits` those that are in both."""

    hits: Array
    pairs: TagPairs
    truth: Array
    """Where `score` has a column for each tag, the labels as a matrix of that shape."""
    _found: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, pairs: TagPairs, size: int, custom: dict[str, Array]) -> TagRows:
        counts = np.bincount(pairs.row * OUTCOMES + pairs.outcome, minlength=size * OUTCOMES).reshape(size, OUTCOMES)
        hits, no_score = counts[:, HIT].astype(np.float64), np.empty(0)
        return cls(hits + counts[:, MISS], hits + counts[:, FALSE_ALARM], no_score, custom, hits, pairs, no_score)

    def checksum(self, marks: Array) -> tuple[float, float]:
        pairs = self.pairs
        total = float((marks_of(pairs.tags)[pairs.tag] * pairs.outcome * marks[pairs.row]).sum())
        return total, total

    def cell_of_pairs(self, cells: Array, slicings: list[Slicing], position: int) -> Array:
        """Where each pair's cell is among the model's `cells`, in one slicing. All its metrics share this work."""
        if position not in self._found:
            slicing, tags = slicings[position], len(self.pairs.tags)
            place_of = np.full(slicing.slices * tags * OUTCOMES, -1, np.int32)
            place_of[cells] = np.arange(len(cells))
            found = place_of[cell_numbers(*self.pairs.keys(slicing), tags)].astype(np.intp)
            if (found < 0).any():
                raise Refusal(CHANGED)
            self._found[position] = found
        return self._found[position]


@dataclass(frozen=True)
class TagInfluence(InfluenceFunction):
    """A row's influence is the sum of its tags', which is how an interval allows for tags that go together."""

    cells: Array
    """The numbers of the cells that are in use, in order."""
    slopes: Array
    """How far a unit of weight in each cell moves the quantity."""
    base: Array
    """By slice, how far a unit of weight in a row with no tags moves it."""

    def influences(self, model: ModelRows, slicings: list[Slicing]) -> Iterator[Array]:
        assert isinstance(model, TagRows)
        for position, slicing in enumerate(slicings):
            slopes = self.slopes[model.cell_of_pairs(self.cells, slicings, position)]
            yield np.bincount(model.pairs.row, slopes, slicing.rows) + slicing.of_rows(self.base)
