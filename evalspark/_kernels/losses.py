"""A loss: a number for each row, whose weighted mean is a metric."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from evalspark._kernels.rows import ModelRows
from evalspark._kernels.spec import Array


@dataclass(frozen=True)
class Domain:
    holds: Callable[[ModelRows], Array | bool]
    """The rows for which a loss is defined, or True for all."""
    outside: str
    """What the other rows have. It completes "3 rows have ..."."""


_ANY_ROW = Domain(lambda rows: True, "an error too large for 64-bit floats")


@dataclass(frozen=True)
class Loss:
    """Its formula is sent to the executors by value, so it may be defined in any module, and may use only NumPy."""

    name: str
    formula: Callable[[ModelRows], Array] = field(compare=False)
    domain: Domain = field(default=_ANY_ROW, compare=False)
    per: Loss | None = None
    """Makes the mean a ratio of sums: the weighted sum is divided by that of `per`, and not by the weight.

    A `per` of 0 or 1, with a loss of 0 wherever it is 0, leaves rows out of the mean.
    """

    def less_mean(self, rows: ModelRows, values: Array, mean: Array) -> Array:
        """Each row's value less its part in the mean. Their weighted sum is zero."""
        return np.asarray(values - (mean * self.per.of(rows) if self.per else mean))

    def of(self, rows: ModelRows) -> Array:
        """NaN for a row outside the domain."""
        values, defined = np.asarray(self.formula(rows), np.float64), self.domain.holds(rows)
        return values if np.all(defined) else np.where(defined, values, np.nan)


PREDICTION = Loss("prediction", lambda rows: rows.prediction)


def _are_probabilities(rows: ModelRows) -> Array | bool:
    if rows.score.min() >= 0 and rows.score.max() <= 1:
        return True
    return np.asarray(((rows.score >= 0) & (rows.score <= 1)).reshape(len(rows.score), -1).all(axis=1))


PROBABILITIES = Domain(_are_probabilities, "a score outside [0, 1], so the scores are not probabilities")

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
