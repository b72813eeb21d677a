"""What a scan can be asked to add up beside the losses. A task's kernel may declare more kinds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from evalspark._kernels.losses import Loss
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array
from evalspark._kernels.state.base import Moves, State, merged
from evalspark._kernels.state.sums import LossSums
from evalspark._kernels.state.totals import Totals
from evalspark._kernels.wire import travels

_State = TypeVar("_State", bound=State)

# With more slices than this, only all rows together are charted.
_MOST_CHARTED_SLICES = 200
_CHART_BINS = 48


@dataclass(frozen=True)
class Aggregator(Generic[_State]):
    """Turns a chunk into state that merges itself. `Summaries.state` gives the state of the whole table."""

    name: str
    for_each_model: ClassVar[bool] = True
    """If not, the state describes the labels, and only the first model has it."""

    def state(self, model: ModelRows, rows: Rows) -> _State:
        raise NotImplementedError


def add_states(totals: Totals, rows: Rows, aggregators: Iterable[Aggregator[Any]]) -> None:
    for aggregator in aggregators:
        for position, model in enumerate(rows.models if aggregator.for_each_model else rows.models[:1]):
            totals.model(position).states[aggregator.name] = aggregator.state(model, rows)


def add_losses(totals: Totals, rows: Rows, losses: Sequence[Loss]) -> None:
    for position, model in enumerate(rows.models):
        own = totals.model(position)
        for loss in losses:
            values = loss.of(model)
            total = rows.sum(rows.weighted(values))
            own.losses[loss.name] = LossSums(total, undefined_rows(values, total, rows))


def undefined_rows(values: Array, total: Array, rows: Rows) -> Array:
    return rows.rows_where(np.isnan(values)) if np.isnan(total).any() else np.zeros(len(total))


@travels
@dataclass
class Span(State):
    low: Array
    high: Array

    def merged(self, other: Span) -> Span:
        return Span(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def moved(self, moves: Moves) -> Span:
        return Span(moves.of(self.low, np.inf), moves.of(self.high, -np.inf))


class Extremes(Aggregator[Span]):
    """The least and the greatest value of the member of `ModelRows` that it is named after."""

    def state(self, model: ModelRows, rows: Rows) -> Span:
        values = getattr(model, self.name)
        low = np.min([each.extreme(values, np.minimum, np.inf) for each in rows.slicings], axis=0)
        high = np.max([each.extreme(values, np.maximum, -np.inf) for each in rows.slicings], axis=0)
        return Span(low, high)


@travels
@dataclass
class Moments(State):
    """Deviations are taken from a pivot near the mean, so that a large offset costs no precision."""

    weight: Array
    pivot: Array
    deviations: Array
    squares: Array

    @property
    def mean(self) -> Array:
        return self.pivot + self.deviations / self.weight

    @property
    def variance(self) -> Array:
        return np.maximum(self.squares / self.weight - np.square(self.deviations / self.weight), 0)

    def merged(self, other: Moments) -> Moments:
        """Move both to a pivot near the joint mean. Nearby pivots subtract exactly."""
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        pivot = np.where(self.weight > 0, self.pivot + (other.pivot - self.pivot) * share, other.pivot)
        deviations, squares = np.zeros_like(weight), np.zeros_like(weight)
        for part in (self, other):
            shift = np.where(part.weight > 0, part.pivot - pivot, 0)
            deviations += part.deviations + part.weight * shift
            squares += part.squares + shift * (2 * part.deviations + part.weight * shift)
        return Moments(weight, pivot, deviations, squares)


@dataclass(frozen=True)
class LabelMoments(Aggregator[Moments]):
    """The mean and variance of a function of the label, with the weights multiplied by another if it is given."""

    values: Callable[[Array], Array] = field(compare=False)
    emphasis: Callable[[Array], Array] | None = field(default=None, compare=False)
    for_each_model = False

    def state(self, model: ModelRows, rows: Rows) -> Moments:
        values = self.values(rows.label)
        weight = rows.weighted(self.emphasis(rows.label)) if self.emphasis else rows.weight
        sums = None
        for slicing in rows.slicings:
            total = slicing.sum(weight)
            weighted = values if weight is None else values * weight
            pivot = np.divide(slicing.sum(weighted), total, out=np.zeros_like(total), where=total > 0)
            deviation = values - slicing.of_rows(pivot)
            weighted = deviation if weight is None else deviation * weight
            # Slicings share no slice, so plain addition puts each one's moments in their own places.
            sums = merged(sums, np.array([total, pivot, slicing.sum(weighted), slicing.sum(weighted * deviation)]))
        return Moments(*np.asarray(sums))


@dataclass(frozen=True)
class Grid:
    """`bins` bins of width `step` from `start`, and one more on each side for all that lies outside."""

    start: float
    step: float
    bins: int

    @classmethod
    def covering(cls, low: float, high: float) -> Grid:
        """Round steps, so that bins are easy to read and do not move with rounding in the sums."""
        width = (high - low) / _CHART_BINS
        if not 0 < width < math.inf:
            return cls(low - 0.5 if math.isfinite(low) else 0.0, 1.0, 1)
        unit = 10.0 ** math.floor(math.log10(width))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= width * (1 - 1e-6))
        first = math.floor(low / step + 1e-6)
        return cls(first * step, step, math.floor(high / step + 1e-6) - first + 1)

    @property
    def edges(self) -> tuple[Array, Array]:
        """Each bin's ends. The outer two run to infinity."""
        inner = [float(f"{self.start + self.step * index:.15g}") for index in range(self.bins + 1)]
        return np.array([-np.inf, *inner]), np.array([*inner, np.inf])

    @property
    def width(self) -> int:
        return self.bins + 2

    def locate(self, values: Array) -> Array:
        # The nudge keeps a value such as 0.3, which is a hair under 3 steps of 0.1, in the bin that it names.
        positions: Array = np.clip((values - self.start) / self.step + (1 + 1e-9), 0, self.bins + 1).astype(np.intp)
        return positions


def charted(rows: Rows) -> Rows:
    """The rows with the slices that get histograms."""
    if rows.slicings[0].slices <= _MOST_CHARTED_SLICES:
        return rows
    return replace(rows, slicings=[Slicing(None, 1, rows.size)])
