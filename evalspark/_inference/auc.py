"""A score interval for an AUC, which holds with few positives and near 1.

DeLong's variance comes from the pairs that were ranked wrongly. A lucky sample has few of them, so it looks both better
and surer than it is. As in Wilson's interval, each candidate AUC is therefore tested with the variance that it would
have if it were true. On large samples the result is DeLong's interval.

The three constants were chosen by simulation. docs/methods/intervals.md has the coverage that they give.
"""

import numpy as np

from evalspark._inference.variance import Spread
from evalspark._kernels.spec import Array

_GROWTH = 1.25
"""An AUC's variance grows about as this power of AUC (1 - AUC)."""
_SHARE_OF_WORST_CASE = 0.5
"""No AUC has a variance above AUC (1 - AUC) / the smaller class. With no mistake seen, this much of that is assumed."""
_MISTAKES_FOR_HALF_TRUST = 4.0

_BISECTIONS = 60


def auc_bounds(auc: Array, variance: Array, smaller_class: Array, quantile: Array) -> tuple[Array, Array]:
    """`variance` is DeLong's, and `smaller_class` the effective number of rows or clusters in the rarer class."""
    lower = _lower_bound(auc, variance, smaller_class, quantile)
    lower_if_reversed = _lower_bound(1 - auc, variance, smaller_class, quantile)
    return lower, 1 - lower_if_reversed


def _lower_bound(auc: Array, variance: Array, smaller_class: Array, quantile: Array) -> Array:
    # A proportion with this variance would come from so many trials, and so many of them would be mistakes.
    trials = np.where((variance > 0) & (auc > 0) & (auc < 1), auc * (1 - auc) / variance, np.nan)
    mistakes = np.nan_to_num((1 - auc) * trials)
    doubt = 1 / (1 + np.square(mistakes / _MISTAKES_FOR_HALF_TRUST))

    def is_accepted(candidate: Array) -> Array:
        room = candidate * (1 - candidate)
        measured = np.where(np.isnan(trials), 0, variance * (room / (auc * (1 - auc))) ** _GROWTH)
        assumed = doubt * _SHARE_OF_WORST_CASE * room / smaller_class
        return np.asarray(np.square(auc - candidate) <= np.square(quantile) * (measured + assumed))

    rejected, accepted = np.zeros_like(auc), auc
    for _ in range(_BISECTIONS):
        middle = (rejected + accepted) / 2
        holds = is_accepted(middle)
        rejected, accepted = np.where(holds, rejected, middle), np.where(holds, middle, accepted)
    return accepted


def smaller_sides(spread: Spread) -> Array:
    """For each slice and class, the effective units of the class or of all the others, whichever are fewer."""
    if not spread.evidence.counts.exclusive:
        # The rows without a tag are not those of the other tags.
        return np.asarray(spread.units_of_sides.min(axis=-1))
    actual = spread.evidence.counts.actual
    weight, square = actual.value, spread.variance(actual)
    rest_weight, rest_square = (each.sum(axis=1, keepdims=True) - each for each in (weight, square))
    fewer = np.fmin(np.square(weight) / square, np.square(rest_weight) / rest_square)
    return np.asarray(np.minimum(fewer, spread.all_units[:, None]))


def smaller_side_of_average(spread: Spread, weights: Array) -> Array:
    """The size of class at which one AUC would be as uncertain as this average of the classes' AUCs."""
    sides = smaller_sides(spread)
    weights = np.where(np.isnan(sides), 0, weights)
    shares = weights / weights.sum(axis=1, keepdims=True)
    size = 1 / np.nansum(np.square(shares) / sides, axis=1)
    return np.asarray(np.minimum(size, spread.all_units))
