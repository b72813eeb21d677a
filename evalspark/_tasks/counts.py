"""Confusion counts as quantities that carry their own derivative.

A formula written with these gives a metric's value and, with no further work, how much one row in each cell of the
confusion matrix moves it. Intervals are built from that.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evalspark._kernels.spec import Array


@dataclass(frozen=True)
class Quantity:
    """A number for each slice, or for each slice and class. The two shapes do not mix: `sum` first."""

    counts: Counts
    value: Array
    slope: Callable[[], Array]
    """The derivative by each cell's weight, in two rows: through the cell's label and through its prediction."""

    def _with(self, other: Quantity | Array | float, op: Callable[[Array, Array], Array]) -> Quantity:
        if not isinstance(other, Quantity):
            other = Quantity(self.counts, np.broadcast_to(other, self.value.shape), lambda: np.zeros(1))
        value, at = op(self.value, other.value), self.counts.at_cells

        def slope() -> Array:
            if op is operator.mul:
                return op(self.slope(), at(other.value)) + op(at(self.value), other.slope())
            if op is operator.truediv:
                return op(self.slope() - at(value) * other.slope(), at(other.value))
            return op(self.slope(), other.slope())

        return Quantity(self.counts, value, slope)

    def __add__(self, other: Quantity | Array | float) -> Quantity:
        return self._with(other, operator.add)

    def __sub__(self, other: Quantity | Array | float) -> Quantity:
        return self._with(other, operator.sub)

    def __rsub__(self, other: float) -> Quantity:
        return self * -1 + other

    def __mul__(self, other: Quantity | Array | float) -> Quantity:
        return self._with(other, operator.mul)

    def __truediv__(self, other: Quantity | Array | float) -> Quantity:
        return self._with(other, operator.truediv)

    def sqrt(self) -> Quantity:
        root = np.sqrt(self.value)
        return Quantity(self.counts, root, lambda: self.slope() / (2 * self.counts.at_cells(root)))

    def sum(self) -> Quantity:
        """Over the classes."""
        return Quantity(self.counts, self.value.sum(axis=1), self.slope)

    def or_zero(self) -> Quantity:
        undefined = np.isnan(self.value)
        return Quantity(
            self.counts,
            np.where(undefined, 0, self.value),
            lambda: np.where(self.counts.at_cells(undefined), 0, self.slope()),
        )


class Counts:
    """One model's confusion matrix for every slice, as the cells that are in use."""

    nouns = "class", "classes"
    exclusive = True
    """Whether every row has exactly one class, so that the rows without a class are those of the others."""
    listed = False
    """Whether all the classes were known beforehand, and so count even in a slice that lacks them."""

    def __init__(self, keys: list[Array], weight: Array, rows: Array, shape: tuple[int, int]) -> None:
        self.shape = shape
        order = np.argsort(self.flat(*keys))
        self.slice, self.label, self.prediction = (key[order].astype(np.intp) for key in keys)
        self.weight, self.rows = weight[order], rows[order]
        self._add_up()

    def _add_up(self) -> None:
        self.right = self.label == self.prediction
        self.class_cells = self.slice * self.shape[1] + np.array([self.label, self.prediction])

        self.total = self.linear(np.ones(len(self.slice)))
        self.correct, self.wrong = self.linear(self.right), self.linear(~self.right)
        self.hits = self._by_class(self.label, [self.right, False])
        self.actual = self._by_class(self.label, [True, False])
        # A diagonal cell has one class, so its whole derivative goes in the first row.
        self.predicted = self._by_class(self.prediction, [self.right, ~self.right])

    def flat(self, slices: Array, label: Array, prediction: Array) -> Array:
        """One sortable number for each cell."""
        return (slices.astype(np.int64) * self.shape[1] + label) * self.shape[1] + prediction

    @cached_property
    def numbers(self) -> Array:
        """Those of the cells that are in use, in order."""
        return self.flat(self.slice, self.label, self.prediction)

    def cell_of(self, slices: Array, label: Array, prediction: Array) -> Array:
        """The positions of cells that are in use."""
        return np.searchsorted(self.numbers, self.flat(slices, label, prediction))

    def at_cells(self, values: Array) -> Array:
        return values[self.slice] if values.ndim == 1 else values.ravel()[self.class_cells]

    def linear(self, per_cell: Array) -> Quantity:
        """The sum of the cells' weights, each multiplied by its entry in `per_cell`."""
        value = np.bincount(self.slice, self.weight * per_cell, self.shape[0])
        return Quantity(self, value, lambda: np.array([per_cell, np.zeros(len(per_cell))]))

    def sum_by_class(self, classes: Array, values: Array) -> Array:
        return np.bincount(self.slice * self.shape[1] + classes, values, self.shape[0] * self.shape[1]).reshape(
            self.shape
        )

    def _by_class(self, classes: Array, members: list[Array | bool]) -> Quantity:
        slope = np.array([np.broadcast_to(each, classes.shape) for each in members])
        return Quantity(self, self.sum_by_class(classes, self.weight * slope.any(axis=0)), lambda: slope * 1.0)

    def bilinear(self, x: Quantity, y: Quantity, times: Callable[[Array], Array]) -> Quantity:
        """x'Dy for a symmetric matrix D between classes, which `times` multiplies by."""
        dx, dy = times(x.value), times(y.value)
        return Quantity(
            self,
            (x.value * dy).sum(axis=1),
            lambda: x.slope() * self.at_cells(dy) + y.slope() * self.at_cells(dx),
        )

    @property
    def sides(self) -> tuple[Quantity, ...]:
        """The positive rows and the negative rows, if there is a positive class. An interval needs enough of both."""
        return ()

    @property
    def shares(self) -> Array:
        """By slice, each class's share of the labels."""
        return np.asarray(self.actual.value / self.total.value[:, None])

    @property
    def constant_scores(self) -> list[Any]:
        """For each slice, the score of a model that knows only the classes' shares."""
        return list(self.shares.tolist())

    @cached_property
    def present(self) -> Array:
        """The classes among each slice's labels or predictions."""
        return (self.actual.value > 0) | (self.predicted.value > 0)

    @cached_property
    def label_rows(self) -> Array:
        return self.sum_by_class(self.label, self.rows)
