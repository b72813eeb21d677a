"""The distributions behind intervals and tests. SciPy is slow to load, so it waits until one is asked for."""

import numpy as np

from evalspark._kernels.spec import Array


def normal_quantile(confidence: float) -> float:
    """The standard errors on each side of a two-sided interval: 1.96 for 0.95."""
    from scipy import special

    return float(special.ndtri((1 + confidence) / 2))


def student_quantile(confidence: float, units: Array) -> Array:
    """The same, where the standard error is itself estimated from so many rows or clusters."""
    from scipy import special

    return np.asarray(special.stdtrit(np.maximum(units - 1, 1), (1 + confidence) / 2))


def kolmogorov_quantile(confidence: float) -> float:
    from scipy import special

    return float(special.kolmogi(1 - confidence))


def errors_of(p_value: Array | float) -> Array:
    """The number of normal standard errors that has this two-sided p-value."""
    from scipy import special

    return np.asarray(-special.ndtri(np.maximum(p_value, 1e-300) / 2))


def two_sided_p(statistic: Array, units: Array | None = None) -> Array:
    """By Student's distribution for so many units, or else by the normal one."""
    from scipy import special

    tail = special.ndtr(-np.abs(statistic)) if units is None else special.stdtr(units - 1, -np.abs(statistic))
    return np.asarray(2 * tail)
