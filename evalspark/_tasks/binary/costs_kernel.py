"""Costs beside the rows, where each may be a number or a column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from evalspark._kernels.aggregators import Aggregator
from evalspark._kernels.influences import InfluenceFunction
from evalspark._kernels.rows import ModelRows, Rows, of_one
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array
from evalspark._kernels.state.base import State
from evalspark._kernels.wire import travels


@dataclass
class PricedRows(ModelRows):
    costs: dict[str, Array | float] = field(default_factory=dict)
    """Of fp, fn, tp and tn."""


def cost_of(rows: ModelRows, called_positive: Array | bool) -> Array:
    costs = cast(PricedRows, rows).costs
    if_positive = np.where(called_positive, costs["tp"], costs["fn"])
    return np.where(rows.label, if_positive, np.where(called_positive, costs["fp"], costs["tn"]))


def stake_of(rows: ModelRows) -> Array:
    """How much more a row costs if it is called wrongly than if it is called rightly."""
    return np.asarray(cost_of(rows, 1 - rows.label) - cost_of(rows, rows.label))


@dataclass(frozen=True)
class CostInfluence(InfluenceFunction):
    """For the mean cost, or that less the cost of a constant. The arrays have an entry for each slice."""

    mean: Array
    weight: Array
    threshold: Array | None
    """None takes the model's own classes."""
    constant: Array | None = None

    def influences(self, model: ModelRows, slicings: list[Slicing]) -> Iterator[Array]:
        for each in slicings:
            rival = 0 if self.constant is None else cost_of(model, each.of_rows(self.constant))
            called = model.prediction if self.threshold is None else model.score >= each.of_rows(self.threshold)
            yield (cost_of(model, called) - rival - each.of_rows(self.mean)) / each.of_rows(self.weight)


@travels
@dataclass
class ThresholdSums(State):
    """By slice and label: the weight that is called positive, and the squares of the weighted stakes."""

    called_positive: Array
    squared_stakes: Array


@dataclass(frozen=True)
class AtThresholds(Aggregator[ThresholdSums]):
    name: str = "at thresholds"
    thresholds: tuple[Array, ...] = ()
    """By model and slice."""
    weight_scale: float = 1.0

    def state(self, model: ModelRows, rows: Rows) -> ThresholdSums:
        threshold = next(own for own, each in zip(self.thresholds, rows.models, strict=True) if each is model)
        weight = rows.weighted(np.full(rows.size, self.weight_scale))
        passing = (weight * (model.score >= each.of_rows(threshold)) for each in rows.slicings)
        sums = [
            each.sum_cells(each.cells(rows.label, 2), 2, own) for each, own in zip(rows.slicings, passing, strict=True)
        ]
        stakes = weight * stake_of(model)
        return ThresholdSums(np.sum(sums, axis=0), *rows.sum_by(rows.label, 2, stakes * of_one(stakes, rows.count)))
