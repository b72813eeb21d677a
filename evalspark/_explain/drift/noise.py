"""How large a shift chance alone gives, when both tables' rows are drawn independently from one population."""

import math

import numpy as np
from scipy.special import gammaln, softmax

from evalspark._inference.stability import psi_terms
from evalspark._kernels.spec import Array

FALSE_ALARMS = 0.01
"""The chance that anything in a whole table is above its noise."""
LEAST_SHARE = 0.0001
"""Without a floor, an empty bin's half row would make the same shift larger in a larger table."""

_OUTCOMES = np.linspace(0, 1, 64)
_TILTS = np.geomspace(0.02, 1, 32)


def psi_noise(totals: Array, clumping: Array, rows: tuple[int, int], chance: float) -> float:
    """The PSI that is passed with no more than this chance. `totals` has each bin's rows in both tables together.

    With no shift, a binomial share of a bin's rows is in the current table, which gives the distribution of the bin's
    term. Chernoff's bound on the terms' sum then holds for thin bins too, where a chi-square limit is far too low.
    A bin whose rows come in clumps has its term multiplied by its `clumping`.
    """
    before, now, chances = _divisions(totals[:, None], rows[1] / sum(rows))
    # Outcomes that are far rarer than the chance itself would only loosen the bound.
    is_likely = chances > chance / len(totals) / 100

    unit = 1 / rows[0] + 1 / rows[1]
    terms = is_likely * clumping[:, None] * psi_terms(before, now, rows, LEAST_SHARE) / unit
    largest = terms.max(axis=1, keepdims=True)
    moments = (chances * is_likely * np.exp(_TILTS[:, None, None] * (terms - largest))).sum(axis=2)
    return unit * float(largest.sum() + np.min((np.log(moments).sum(axis=1) - math.log(chance)) / _TILTS))


def _divisions(total: Array, share: float) -> tuple[Array, Array, Array]:
    """Evenly spaced ways to divide each bin's rows between the reference and the current table, and their chances."""
    reach = 8 * np.sqrt(total * share * (1 - share)) + 8
    low, high = np.maximum(total * share - reach, 0), np.minimum(total * share + reach, total)
    now = np.round(low + np.maximum(high - low, len(_OUTCOMES) - 1) * _OUTCOMES)
    before = total - now
    # Where `before` is negative, gammaln is infinite and the chance is 0.
    log_odds = now * math.log(share / (1 - share)) - gammaln(now + 1) - gammaln(before + 1)
    return before, now, softmax(log_odds, axis=1)


def ks_noise(values: tuple[float, float], chance: float) -> float:
    """Smirnov's limit, from how many values each table has."""
    return math.sqrt(math.log(2 / chance) / 2 * (1 / values[0] + 1 / values[1]))
