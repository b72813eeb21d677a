"""What the winner of a search should score on new rows. Its own score is too good, as it was chosen for that score."""

import math
from collections.abc import Sequence

import numpy as np

from evalspark._selection.scoring import Objective
from evalspark._selection.trials import Trial


def luck_of_choice(order: Sequence[Trial], objective: Objective, metric: str) -> float:
    """How much of the winner's score in `metric` comes from its having been chosen. `order` has the winner first.

    For each share of the test rows, the candidate that is best on the other shares is scored on this one. The luck is
    the winner's mean difference from those scores.
    """
    trials = sorted((trial for trial in order if trial.error is None), key=lambda trial: trial.number)
    if len(trials) == 1:
        return 0.0
    winner = trials.index(order[0])
    chosen_by, scores = (np.array([trial.by_share(name) for trial in trials]) for name in (objective.metric, metric))
    is_scored = np.isfinite(chosen_by[winner] + scores[winner])
    chosen_by, scores = chosen_by[:, is_scored], scores[:, is_scored]
    if (shares := int(is_scored.sum())) < 2:
        return math.nan
    with np.errstate(invalid="ignore"):
        elsewhere = (chosen_by.sum(axis=1, keepdims=True) - chosen_by) / (shares - 1)
    elsewhere[~np.isfinite(scores)] = np.nan
    chosen = [np.argmin([objective.loss(mean) for mean in means]) for means in elsewhere.T]
    return float(np.mean(scores[winner] - scores[chosen, range(shares)]))


def expected_score(order: Sequence[Trial], objective: Objective, pooling: bool) -> float:
    """It is never better than the winner's own score, and NaN if the test rows cannot be divided."""
    best = order[0].score(objective.metric, pooling)
    return max(best - luck_of_choice(order, objective, objective.metric), best, key=objective.loss)
