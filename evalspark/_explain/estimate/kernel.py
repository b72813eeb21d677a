"""An estimate's work beside the rows: give rows the labels that their scores lead one to expect, and count by score."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evalspark._kernels.aggregators import Aggregator
from evalspark._kernels.columns import ChunkColumns, Coded
from evalspark._kernels.reducer import Reducer, Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import MAX_CELLS, Array, Refusal, Spec
from evalspark._kernels.state.base import Moves, State
from evalspark._kernels.state.cells import tally
from evalspark._kernels.state.totals import Totals
from evalspark._kernels.wire import travels


def step_of(starts: Array, score: Array) -> Array:
    """How many of the starts each score reaches, in their precision."""
    return np.searchsorted(starts, score.astype(starts.dtype, copy=False), side="right")


@dataclass(frozen=True)
class ExpectedLabels(Reducer):
    """Reads no label. A row with a probability of 0.3 becomes 0.3 of a positive row and 0.7 of a negative one."""

    binary: Reducer
    positive: Any
    """This class stands in for every label, until `units` replaces it."""
    starts: Array
    """The score at which each of the probabilities after the first starts."""
    probabilities: Array

    def read_outcome(self, columns: ChunkColumns, name: str) -> None:
        self.binary.read_outcome(columns, name)

    def read_others(self, columns: ChunkColumns, spec: Spec) -> None:
        self.binary.read_others(columns, spec)

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        columns.coded["label"] = Coded(np.zeros(columns.size, np.intp), [self.positive])
        return self.binary.models(columns, spec)

    def units(self, rows: Rows, columns: ChunkColumns) -> Rows:
        [model] = rows.models
        probability = self.probabilities[step_of(self.starts, model.score)]
        shares = np.stack([1 - probability, probability])
        label, row = np.nonzero(shares)
        share, label = shares[label, row], label.astype(np.int8)
        weight, count = (share if each is None else share * each[row] for each in (rows.weight, rows.count))
        slicings = [
            Slicing(each.codes if each.codes is None else each.codes[row], each.slices, len(row))
            for each in rows.slicings
        ]
        models = [ModelRows(label, model.prediction[row], model.score[row], {})]
        return Rows(label, weight, None, models, rows.classes, slicings, count)

    def add_counts(self, totals: Totals, rows: Rows) -> None:
        self.binary.add_counts(totals, rows)

    def sides(self, rows: Rows, source: int) -> tuple[Unsorted, Unsorted]:
        return self.binary.sides(rows, source)


@travels
@dataclass
class CellSums(State):
    """Parallel arrays. A cell is twice a score's bin, plus 1 if the row is predicted positive."""

    slice: Array
    label: Array
    cell: Array
    weight: Array
    squared_weight: Array
    weighted_score: Array

    @classmethod
    def of(cls, *parts: list[Array]) -> CellSums:
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        keys, sums = tally(columns[:3], columns[3:])
        if len(sums[0]) > MAX_CELLS:
            raise Refusal(f"These slices and parts have over {MAX_CELLS:,} cells of scores. Use fewer of either.")
        return cls(*keys, *sums)

    def merged(self, other: CellSums) -> CellSums:
        return self.of(list(vars(self).values()), list(vars(other).values()))

    def moved(self, moves: Moves) -> CellSums:
        return replace(self, slice=moves.slices[self.slice])


@dataclass(frozen=True)
class ScoreCells(Aggregator[CellSums]):
    edges: Array = field(compare=False)

    def state(self, model: ModelRows, rows: Rows) -> CellSums:
        cell, ones = 2 * step_of(self.edges, model.score) + model.prediction, np.ones(rows.size)
        squares = rows.squared_weight()
        sums = [rows.weighted(ones), ones if squares is None else squares, rows.weighted(model.score)]
        return CellSums.of(*([each.dense_codes(), model.label, cell, *sums] for each in rows.slicings))
