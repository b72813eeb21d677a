"""The constant prediction that does best on a metric in each slice, and the value that it reaches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evalspark._kernels.losses import CLIP
from evalspark._kernels.spec import Array
from evalspark._metrics.evidence import Evidence

Best = tuple[list[Any], Array]
Baseline = Callable[[Evidence], Best]


def _shares(e: Evidence) -> Array:
    shares: Array = e.counts.actual.value / e.counts.total.value[:, None]
    return shares


def commonest(value: Callable[[Array, Array], Array]) -> Baseline:
    """`value` takes the commonest class's share and the number of classes among the labels."""

    def best(e: Evidence) -> Best:
        shares = _shares(e)
        # Rounding in weighted sums must not decide a tie.
        winners = np.argmax(shares >= shares.max(axis=1, keepdims=True) - 1e-12, axis=1)
        return [e.classes[i] for i in winners], value(shares.max(axis=1), np.count_nonzero(shares, axis=1) * 1.0)

    return best


def always_positive(value: Callable[[Array], Array]) -> Baseline:
    """`value` takes the share of positive labels."""
    return lambda e: ([e.classes[1]] * len(e.found.rows), value(_shares(e)[:, 1]))


def frequencies(value: Callable[[Array], Array]) -> Baseline:
    """Scores equal to the classes' shares, which `value` takes. For rank metrics, any constant does as well."""

    def best(e: Evidence) -> Best:
        shares = _shares(e)
        return (shares[:, 1] if e.found.spec.task == "binary" else shares).tolist(), value(shares)

    return best


def of_ranking(value: float) -> Baseline:
    return frequencies(lambda shares: np.where(np.count_nonzero(shares, axis=1) > 1, value, np.nan))


def entropy(shares: Array) -> Array:
    return -(shares * np.log(np.clip(shares, CLIP, 1 - CLIP))).sum(axis=1)  # type: ignore[no-any-return]


def impurity(shares: Array) -> Array:
    return (shares * (1 - shares)).sum(axis=1) / (2 if shares.shape[1] == 2 else 1)  # type: ignore[no-any-return]


def cheapest(e: Evidence) -> Best:
    assert e.costs is not None
    expected = _shares(e) @ e.costs
    least = expected.min(axis=1, keepdims=True)
    return [e.classes[i] for i in np.argmax(expected <= least + 1e-12 * np.abs(least), axis=1)], least[:, 0]


def mean(e: Evidence) -> Best:
    centre, variance = e.found.moments("label")
    return centre.tolist(), variance


def mean_for_r2(e: Evidence) -> Best:
    return mean(e)[0], np.where(np.equal(*e.found.span("label")), np.nan, 0.0)


def midrange(e: Evidence) -> Best:
    low, high = e.found.span("label")
    return (low + (high - low) / 2).tolist(), (high - low) / 2


def relative_mean(e: Evidence) -> Best:
    """The mean weighted by 1 / y²."""
    centre, variance = e.found.moments("relative label")
    return centre.tolist(), variance * e.found.first["moments"]["relative label"][:, 0] / e.found.weight


def log_mean(e: Evidence) -> Best:
    centre, variance = e.found.moments("log label")
    return np.expm1(centre).tolist(), variance


def median(e: Evidence) -> Best:
    centre, distance = e.found.median(0)
    return centre.tolist(), distance


def relative_median(e: Evidence) -> Best:
    """The median weighted by 1 / |y|."""
    centre, distance = e.found.median(1)
    return centre.tolist(), np.where(e.found.first["sums"]["zero labels"] > 0, np.nan, distance)


def root(baseline: Baseline) -> Baseline:
    def best(e: Evidence) -> Best:
        constants, values = baseline(e)
        return constants, np.sqrt(values)

    return best
