"""The intervals of the calibration chart: Wilson's, for the share of positives in each tenth of a slice's scores."""

import numpy as np

from evalspark._inference.bounds import FEWEST_UNITS, under
from evalspark._inference.quantiles import normal_quantile, student_quantile
from evalspark._inference.variance import Spread
from evalspark._inference.wilson import wilson
from evalspark._kernels.spec import Array


def decile_interval(spread: Spread, observed: Array, share_of_weight: Array) -> tuple[Array, Array]:
    """The lowest scores come first. A tenth inside a tie stands for all its like, and has their `share_of_weight`."""
    if not spread.groups:
        return wilson(observed, share_of_weight * spread.all_units[:, None], normal_quantile(spread.confidence))
    from_the_top = spread.evidence.of_lanes(spread.found.sort.lanes.sum(spread.found.sort.segments.decile_groups))
    negatives, positives = np.diff(from_the_top, axis=2, prepend=0)[:, :, ::-1].swapaxes(0, 1)
    weight = negatives + positives
    total = weight.sum(axis=2)
    units = np.square(total) / np.square(weight).sum(axis=2)
    variance = np.square(positives - observed[..., None] * weight).sum(axis=2) / total**2 * units / (units - 1)

    # A tenth of one class shows no variation, so its clusters are taken to be like those of the other tenths.
    of_one_trial = observed * (1 - observed)
    varies = (of_one_trial > 1e-12) & ~under(units, FEWEST_UNITS)
    of_slice = (of_one_trial / share_of_weight).sum(axis=1, where=varies) / variance.sum(axis=1, where=varies)
    trials = np.where(varies, of_one_trial / variance, of_slice[:, None] * share_of_weight)
    # Where nothing can be measured, each cluster is one trial.
    trials = np.where(np.isnan(trials) | under(units, FEWEST_UNITS), units, trials)
    trials = np.minimum(trials, share_of_weight * spread.found.rows[:, None])
    return wilson(observed, trials, student_quantile(spread.confidence, np.maximum(units, FEWEST_UNITS)))
