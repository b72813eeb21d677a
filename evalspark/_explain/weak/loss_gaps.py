"""Whether some rows' mean loss is above that of the other rows, when very many such sets of rows are tried.

The test is Welch's, with a floor under each side's variance. Among thousands of small slices, some happen to lack the
rare rows that would balance them, and their own spread then understates their error.
"""

from dataclasses import dataclass, replace

import numpy as np

from evalspark._explain.weak.kernel import SliceSums
from evalspark._inference.bounds import FEWEST_UNITS, under
from evalspark._inference.quantiles import student_quantile, two_sided_p
from evalspark._inference.wilson import wilson
from evalspark._kernels.spec import Array

ROUNDING = 1e-11
"""Losses are in units of their mean, so a smaller gap is only rounding."""


@dataclass(frozen=True)
class MeanLoss:
    value: Array
    variance: Array
    units: Array
    """The effective number of independent rows, or of groups of clusters."""

    @classmethod
    def of_rows(cls, sums: SliceSums) -> "MeanLoss":
        mean, units = sums.loss / sums.weight, np.square(sums.weight) / sums.weight_squared
        squares = sums.loss_squared - 2 * mean * sums.weight_by_loss + np.square(mean) * sums.weight_squared
        return cls(mean, np.maximum(squares, 0) / np.square(sums.weight) * units / (units - 1), units)

    @classmethod
    def of_groups(cls, weight: Array, loss: Array) -> "MeanLoss":
        """The last axis of both is the group."""
        total = weight.sum(axis=-1)
        units = np.square(total) / np.square(weight).sum(axis=-1)
        squares = np.square(_influences(weight, loss)).sum(axis=-1)
        return cls(loss.sum(axis=-1) / total, squares * units / (units - 1), units)


def _influences(weight: Array, loss: Array) -> Array:
    total = weight.sum(axis=-1, keepdims=True)
    return np.asarray((loss - weight * loss.sum(axis=-1, keepdims=True) / total) / total)


@dataclass(frozen=True)
class LossGap:
    """Each slice beside the rest of the rows. `best` is the least loss that any row has."""

    inside: MeanLoss
    rest: MeanLoss
    whole: MeanLoss
    best: float
    covariance: Array | float = 0.0
    """Of the two means, where a cluster has rows on both sides."""

    @classmethod
    def of_rows(cls, inside: SliceSums, whole: SliceSums, best: float) -> "LossGap":
        return cls(MeanLoss.of_rows(inside), MeanLoss.of_rows(whole - inside), MeanLoss.of_rows(whole), best)

    @classmethod
    def of_groups(cls, weight: Array, loss: Array, best: float) -> "LossGap":
        """Both are by slice and group, with all rows as the first slice."""
        whole, inside, rest = (weight[0], loss[0]), (weight[1:], loss[1:]), (weight[0] - weight[1:], loss[0] - loss[1:])
        covariance = (_influences(*inside) * _influences(*rest)).sum(axis=-1)
        return cls(MeanLoss.of_groups(*inside), MeanLoss.of_groups(*rest), MeanLoss.of_groups(*whole), best, covariance)

    @property
    def size(self) -> Array:
        return np.asarray(self.inside.value - self.rest.value)

    @property
    def units(self) -> Array:
        return np.asarray(np.minimum(self.inside.units, self.rest.units))

    @property
    def can_be_tested(self) -> Array:
        return np.isfinite(self.units) & ~under(self.units, FEWEST_UNITS)

    @property
    def error(self) -> Array:
        inside, whole = self.inside, self.whole
        # An ordinary slice may have missed some of the best rows by chance. This is its variance with just enough of
        # them put back to make it average. For a loss of 0 or 1, it is the score test's.
        reach, excess = inside.value - self.best, inside.value - whole.value
        if_ordinary = (1 - excess / reach) * inside.variance + excess * (reach - excess) / inside.units
        # The rest may have missed some of the worst, so its rows are taken to vary no less than all rows do.
        of_rest = np.maximum(self.rest.variance, whole.variance * whole.units / self.rest.units)
        return np.asarray(np.sqrt(np.maximum(inside.variance, if_ordinary) + of_rest - 2 * self.covariance))

    def p_value(self, size: Array | None = None) -> Array:
        """Two-sided, for this gap or one of another size. It is 1 where the slice is no worse, or cannot be tested."""
        size = self.size if size is None else size
        p_value = two_sided_p(size / self.error, self.units)
        return np.where(self.can_be_tested & (size > ROUNDING) & np.isfinite(p_value), p_value, 1.0)

    def interval(self, confidence: float) -> tuple[Array, Array]:
        """For each slice's own mean. Losses are skewed, so it reaches further up than down."""
        mean, variance, units = self.inside.value, self.inside.variance, self.inside.units
        quantile, reach = student_quantile(confidence, units), mean - self.best
        margin = quantile * np.sqrt(variance)
        # The distance d at which d^2 = quantile^2 * if_ordinary, with d as the excess. This is Wilson's lower bound.
        a, b = 1 + np.square(quantile) / units, np.square(quantile) * (reach / units - variance / reach)
        if_ordinary = (b + np.sqrt(np.square(b) + 4 * a * np.square(margin))) / (2 * a)
        lower = np.maximum(mean - np.maximum(margin, if_ordinary), self.best)
        return lower, self.best + reach * np.exp(margin / reach)


@dataclass(frozen=True)
class ScoreGap:
    """Each slice's share of events less the share that its scores predict. A gap in either direction counts."""

    size: Array
    error: Array
    units: Array
    trials: Array
    """The independent rows that the slice is worth."""

    @classmethod
    def of_rows(cls, inside: SliceSums) -> "ScoreGap":
        units = np.square(inside.weight) / inside.weight_squared
        return cls(inside.loss / inside.weight, np.sqrt(inside.loss_squared) / inside.weight, units, units)

    def clustered(self, groups: MeanLoss, share: Array) -> "ScoreGap":
        """Events that did not happen show no variance, though they might have come in lumps as those seen did.

        One more group, all of events, is imagined among those seen. `share` is that of the rows with an event.
        """
        group = 1 / groups.units
        lump = (groups.variance + np.square(group)) / (np.minimum(share, 1 - share) + group)
        error = np.maximum(self.error, np.sqrt(groups.variance + lump * np.abs(self.size)))
        return replace(self, error=error, units=groups.units, trials=self.trials * np.square(self.error / error))

    @property
    def can_be_tested(self) -> Array:
        return np.isfinite(self.units) & ~under(self.units, FEWEST_UNITS)

    def p_value(self, size: Array | None = None) -> Array:
        """For this gap, or one of another size. It is 1 for a gap in the other direction."""
        size = self.size if size is None else size
        p_value = two_sided_p(size / self.error, self.units)
        return np.where(
            self.can_be_tested & (size * np.sign(self.size) > ROUNDING) & np.isfinite(p_value), p_value, 1.0
        )

    def p_value_beyond(self, other: "ScoreGap") -> Array:
        """For how much further the gap goes than that of other rows."""
        return replace(self, error=np.hypot(self.error, other.error)).p_value(self.size - other.size)

    def interval(self, share: Array, confidence: float) -> tuple[Array, Array]:
        return wilson(share, self.trials, student_quantile(confidence, self.units))
