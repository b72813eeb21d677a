"""The constant prediction that does best on a metric in each slice, and the value that it reaches."""

from collections.abc import Callable

import numpy as np

from evalspark._kernels.spec import Array
from evalspark._tasks.evidence import Evidence
from evalspark._tasks.metric import Best, BestConstant


def commonest(value: Callable[[Array, Array], Array]) -> BestConstant:
    """`value` takes the commonest class's share and the number of classes among the labels."""

    def best(e: Evidence) -> Best:
        shares = e.counts.shares
        # Rounding in weighted sums must not decide a tie.
        winners = np.argmax(shares >= shares.max(axis=1, keepdims=True) - 1e-12, axis=1)
        return [e.classes[i] for i in winners], value(shares.max(axis=1), np.count_nonzero(shares, axis=1) * 1.0)

    return best


def frequencies(value: Callable[[Array], Array]) -> BestConstant:
    """Scores equal to the classes' shares, which `value` takes. For rank metrics, any constant does as well."""
    return lambda e: (e.counts.constant_scores, value(e.counts.shares))


def chance_level(value: float) -> BestConstant:
    """For a metric on which every constant score has this value, provided that the labels have two classes."""
    return frequencies(lambda shares: np.where(np.count_nonzero(shares, axis=1) > 1, value, np.nan))


def cheapest(e: Evidence) -> Best:
    assert e.costs is not None
    expected = e.counts.shares @ e.costs
    least = expected.min(axis=1, keepdims=True)
    return [e.classes[i] for i in np.argmax(expected <= least + 1e-12 * np.abs(least), axis=1)], least[:, 0]
