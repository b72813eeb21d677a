"""The work beside the rows that binary and multiclass tasks share: confusion counts and calibration."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from evalspark._kernels.aggregators import Aggregator, undefined_rows
from evalspark._kernels.columns import ChunkColumns, Coded
from evalspark._kernels.influences import InfluenceFunction
from evalspark._kernels.losses import Domain, Loss
from evalspark._kernels.reducer import Reducer, Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array, Model, Spec
from evalspark._kernels.state.base import State
from evalspark._kernels.state.cells import Cells, UnitCells
from evalspark._kernels.state.totals import Totals
from evalspark._kernels.wire import travels

NO_SCORE = np.empty(0)


@dataclass(frozen=True)
class ClassReducer(Reducer):
    classes: tuple[Any, ...] | None
    label_indexes: dict[str, tuple[Any, ...]]
    """Columns that may be the label after a StringIndexer, each with the class that every index stands for."""

    def read_outcome(self, columns: ChunkColumns, name: str) -> None:
        columns.read_classes(name)

    def read_others(self, columns: ChunkColumns, spec: Spec) -> None:
        for name in self.label_indexes:
            columns.read_unchecked(name)

    def count_unlike_label(self, columns: ChunkColumns) -> None:
        """For each of `label_indexes`, tally the rows in which it does not stand for the label."""
        label = columns.coded["label"]
        for name, order in self.label_indexes.items():
            expected = np.array([order.index(value) if value in order else len(order) for value in label.values])
            columns.facts.tallies[name] = int(np.count_nonzero(columns.numbers[name] != expected[label.codes]))

    def add_counts(self, totals: Totals, rows: Rows) -> None:
        for position, model in enumerate(rows.models):
            keys = [model.label, model.prediction]
            parts = [Cells.of([each.dense_codes(), *keys], rows.weight, rows.count) for each in rows.divided]
            if rows.overall_is_derived:
                one = parts[0]
                parts.append(Cells.of([np.zeros_like(one.slice), one.label, one.prediction], one.weight, one.rows))
            totals.model(position).cells = reduce(Cells.merged, parts)

    def add_unit_counts(self, totals: Totals, rows: Rows) -> None:
        partner, square = rows.models[0].prediction if rows.cluster is None else rows.cluster, rows.squared_weight()
        for position, model in enumerate(rows.models):
            keys = [model.label, model.prediction, partner]
            parts = [UnitCells.of([each.dense_codes(), *keys], rows.weight, square) for each in rows.slicings]
            totals.model(position).unit_cells = reduce(UnitCells.merged, parts)


def scores_of(columns: ChunkColumns, model: Model) -> Array:
    numbers = [columns.numbers[name] for name in model.scores]
    score = numbers[0] if len(numbers) == 1 else np.column_stack(numbers)
    if score.ndim == 2:
        columns.facts.widths[model.scores[0]] = Counter({score.shape[1]: len(score)})
    return score


def rows_by_value(coded: Coded) -> Counter[Any]:
    """The rows that have each value."""
    rows: Counter[Any] = Counter()
    for value, count in zip(coded.values, coded.counts().tolist(), strict=True):
        if count:
            rows[value] += count
    return rows


def by_class(score: Array, positive: Array, weight: Array | None) -> tuple[Unsorted, Unsorted]:
    keys = 0.0 - score
    return Unsorted(keys, np.flatnonzero(~positive), weight), Unsorted(keys, np.flatnonzero(positive), weight)


def _are_probabilities(rows: ModelRows) -> Array | bool:
    if rows.score.min() >= 0 and rows.score.max() <= 1:
        return True
    return np.asarray(((rows.score >= 0) & (rows.score <= 1)).reshape(len(rows.score), -1).all(axis=1))


PROBABILITIES = Domain(_are_probabilities, "a score outside [0, 1], so the scores are not probabilities")

_MOST_CLASSES_EXPECTED = 100


def expected_loss(loss: Loss, rows: ModelRows) -> Array:
    """Each row's mean loss if its label were drawn from its own scores. NaN where those are no probabilities."""
    chances = np.column_stack([1 - rows.score, rows.score]) if rows.score.ndim == 1 else rows.score
    # The work can grow with the square of the number of classes.
    if not len(chances) or chances.shape[1] > _MOST_CLASSES_EXPECTED:
        return np.full(len(rows.label), np.nan)
    losses = (loss.of(replace(rows, label=np.full_like(rows.label, label))) for label in range(chances.shape[1]))
    expected = sum(chance * each for chance, each in zip(chances.T, losses, strict=True))
    return np.where(PROBABILITIES.holds(rows) & (np.abs(chances.sum(axis=1) - 1) <= 1e-3), expected, np.nan)


CALIBRATION_BINS = 10
CALIBRATION_EDGES = np.linspace(0, 1, CALIBRATION_BINS + 1).tolist()


def calibration(rows: ModelRows) -> tuple[Array, Array, Array]:
    """Each row's bin, its probability, and whether the event that it gives the probability of happened."""
    if rows.score.ndim == 1:
        stated, happened = rows.score, rows.label
    else:
        stated, happened = rows.score.max(axis=1), rows.score.argmax(axis=1) == rows.label
    # A bin holds its upper edge, as in scikit-learn's calibration_curve.
    bins = np.zeros(len(stated), np.int8)
    for edge in CALIBRATION_EDGES[1:-1]:
        bins += (stated > edge).view(np.int8)
    defined = PROBABILITIES.holds(rows)
    return (
        bins.astype(np.intp),
        stated if defined is True else np.where(defined, stated, np.nan),
        happened.astype(np.float64),
    )


@travels
@dataclass
class CalibrationSums(State):
    """The first three are weighted sums by slice and bin."""

    weight: Array
    stated: Array
    happened: Array
    undefined_rows: Array


class Calibration(Aggregator[CalibrationSums]):
    def state(self, model: ModelRows, rows: Rows) -> CalibrationSums:
        bins, stated, happened = calibration(model)
        sums = rows.sum_by(bins, CALIBRATION_BINS, rows.weight, rows.weighted(stated), rows.weighted(happened))
        return CalibrationSums(sums[0], sums[1], sums[2], undefined_rows(stated, sums[1], rows))


CALIBRATION_SUMS = Calibration("calibration")


@dataclass(frozen=True)
class CalibrationInfluence(InfluenceFunction):
    gaps: Array
    """By slice and bin, what happened less what was stated."""

    def influences(self, model: ModelRows, slicings: list[Slicing]) -> Iterator[Array]:
        bins, stated, happened = calibration(model)
        signs, ece = np.sign(self.gaps).ravel(), np.abs(self.gaps).sum(axis=1)
        for each in slicings:
            yield signs[each.cells(bins, CALIBRATION_BINS)] * (happened - stated) - each.of_rows(ece)
