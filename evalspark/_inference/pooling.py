"""Whether a group stands out only because it lacks the rare large values that other rows have."""

from dataclasses import dataclass

import numpy as np

from evalspark._inference.quantiles import two_sided_p
from evalspark._kernels.spec import Array

_LONG_TAIL = 4.0
"""The skewness of single rows from which the groups' own intervals are not enough. Squared normal errors have 2.8."""


@dataclass(frozen=True)
class SkewedMeans:
    """The means of groups of rows, each with its standard error and its skewness."""

    mean: Array
    error: Array
    skewness: Array
    rows: Array

    def __getitem__(self, groups: int | slice | list[int]) -> "SkewedMeans":
        return SkewedMeans(*(values[groups] for values in vars(self).values()))

    @property
    def sums(self) -> Array:
        """The sums of the rows' squared and cubed deviations."""
        spread = self.error * self.rows
        return np.array([spread**2, self.skewness * spread**3])

    def p_against(self, other: "SkewedMeans", correlation: Array) -> Array:
        """For the gap to another group, if the rows of both came from one pool."""
        pairs = zip(self.sums, other.sums, strict=True)
        second, third = ((mine + theirs) / (self.rows + other.rows) for mine, theirs in pairs)
        own = self.error**2 + other.error**2
        gap = (self.mean - other.mean) / np.sqrt(1 - 2 * correlation * self.error * other.error / own)
        return _pooled_p(gap, own, (second, third), (1 / self.rows + 1 / other.rows, self.rows**-2 - other.rows**-2))

    @np.errstate(all="ignore")
    def p_within(self, whole: "SkewedMeans") -> Array:
        """For the gap to all the rows, if the group were drawn from them at random."""
        (second, third), rest = whole.sums / whole.rows, 1 - self.rows / whole.rows
        factors = rest / self.rows, rest * (2 * rest - 1) / self.rows**2
        return _pooled_p(self.mean - whole.mean, self.error**2 * rest, (second, third), factors)


def _pooled_p(gap: Array, own_variance: Array, moments: tuple[Array, Array], factors: tuple[Array, Array]) -> Array:
    """The two-sided p-value of a gap that a lack of the pool's rare large values could explain. For any other, 0.

    `factors` turn the second and third central `moments` of the pool's rows into those of the gap. Small groups are too
    skewed for Hall's correction, so the gap is taken to be a shifted lognormal.
    """
    pooled_variance, pooled_third = np.multiply(moments[0], factors[0]), np.multiply(moments[1], factors[1])
    shortfall, slope = -gap * np.sign(pooled_third), np.abs(pooled_third) / pooled_variance
    # The variance with just enough large values put back to close the gap. A group that only varies less keeps its own.
    variance = np.maximum(np.minimum(own_variance + slope * shortfall, pooled_variance), own_variance)
    # A lognormal whose coefficient of variation is c has a skewness of 3c + c³.
    variation = 2 * np.sinh(np.arcsinh(slope / np.sqrt(pooled_variance) / 2) / 3)
    # The rarest values decide the skewness, but have little say in how far a gap falls short, so it is damped.
    variation = variation / (1 + variation / 2)
    sigma = np.sqrt(np.log1p(variation**2))
    statistic = np.log1p(-variation * shortfall / np.sqrt(variance)) / sigma + sigma / 2
    has_long_tail = np.abs(moments[1]) > _LONG_TAIL * moments[0] ** 1.5
    return np.where(has_long_tail & (shortfall > 0), np.nan_to_num(two_sided_p(np.minimum(statistic, 0))), 0)
