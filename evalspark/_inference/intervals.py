"""Confidence intervals and paired tests from variances."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from evalspark._inference.unseen import unseen_shifts
from evalspark._inference.variance import Spread
from evalspark._kernels.spec import Array
from evalspark._metrics.counts import Quantity
from evalspark._metrics.evidence import Estimate, fill
from evalspark._metrics.metric import Metric

FEWEST_UNITS = 10
FEWEST_IN_SUPPORT = 5
NO_VARIATION = "these rows show no variation to measure"

_METHODS = {
    "wilson": "wilson",
    "delong": "delong",
    "score": "delta method, score",
    "normal": "delta method",
    "log": "delta method, log scale",
    "log complement": "delta method, log scale",
    "calibration": "delta method, widened for bias",
    "widest gap": "delta method, widened for bias",
}
_NO_MAXIMUM = "a maximum says nothing about rows that were not seen"


@dataclass
class Bounds:
    lower: Array
    upper: Array
    method: str
    missing: Array
    """Why an entry with a value has no interval, or None."""
    p_value: Array | None = None


def interval(metric: Metric, estimate: Estimate, spread: Spread, confidence: float) -> Bounds:
    value = estimate.value
    if metric.interval is None or estimate.influence is None:
        return _none(value)
    low, high = estimate.bounds or (metric.low, metric.high)
    variance, units = spread.variance(estimate.influence), spread.units(estimate)
    flat = variance * units <= 1e-24 * np.square(value)
    exact = not spread.groups and metric.interval in ("wilson", "delong")
    # Wilson's interval is honest for any number of independent rows.
    missing = (
        estimate.no_interval.copy() if exact and metric.interval == "wilson" else _too_few(estimate, spread, units)
    )
    quantile = special.ndtri((1 + confidence) / 2) if exact else _t_quantile(units, confidence)
    error = np.sqrt(variance if exact else variance * units / (units - 1))
    # A share of 0 or 1 shows no variation, but its number of rows still bounds it.
    counted = metric.interval == "wilson" or (metric.interval == "score" and metric.requires == "classes")
    at_end = (value <= low + 1e-14) | (value >= high - 1e-14)
    fill(missing, flat & ~(at_end & counted), NO_VARIATION)

    margin = quantile * error
    if metric.interval in ("wilson", "score"):
        share = (value - low) / np.float64(high - low)
        trials = np.where(flat | at_end, units, share * (1 - share) / np.square(error / np.float64(high - low)))
        lower, upper = (low + (high - low) * end for end in _wilson(share, trials, quantile))
    elif metric.interval == "log":
        lower, upper = value * np.exp(-margin / value), value * np.exp(margin / value)
    elif metric.interval == "log complement":
        lower, upper = (1 - (1 - value) * np.exp(sign * margin / (1 - value)) for sign in (1, -1))
    elif metric.interval == "calibration":
        # Noise in a bin adds to its absolute gap. Over B bins that adds at most sqrt(2B / pi) standard errors.
        bins = np.count_nonzero(spread.found.first["sums"][spread.evidence.model, "calibration", "weight"], axis=1)
        lower, upper = value - margin - np.sqrt(2 * bins / np.pi) * error, value + margin
    elif metric.interval == "widest gap":
        noise = _gap_noise(estimate, spread, error)
        lower, upper = value - np.maximum(margin, special.kolmogi(1 - confidence) * noise), value + margin
    else:
        lower, upper = value - margin, value + margin
    shifts = unseen_shifts(metric, estimate, spread.unseen)
    falls, rises = np.maximum(-shifts, 0), np.maximum(shifts, 0)
    # Wilson's interval already allows for unseen rows that weigh as much as the seen ones.
    allowed_for = at_end | (metric.interval == "wilson")
    below, above = (
        np.where(allowed_for, np.maximum(reach, moves.max(axis=0)), np.hypot(reach, np.linalg.norm(moves, axis=0)))
        for reach, moves in ((value - lower, falls), (upper - value, rises))
    )
    lower, upper = value - below, value + above
    bounds = Bounds(np.clip(lower, low, value), np.clip(upper, value, high), _method(metric.interval, spread), missing)
    return _finished(bounds, value)


def paired(
    metric: Metric, mine: tuple[Estimate, Spread], champion: tuple[Estimate, Spread], confidence: float
) -> Bounds:
    """The interval and two-sided p-value of one model's value minus the champion's."""
    (estimate, spread), (theirs, their_spread) = mine, champion
    difference = estimate.value - theirs.value
    if metric.interval is None or estimate.influence is None or theirs.influence is None:
        return _none(difference)
    variance = spread.paired_variance(estimate.influence, their_spread, theirs.influence)
    units = np.minimum(spread.units(estimate), their_spread.units(theirs))
    missing = _too_few(estimate, spread, units)
    missing = np.where(np.equal(missing, None), theirs.no_interval, missing)  # type: ignore[call-overload]
    size = np.abs(estimate.value) + np.abs(theirs.value)
    flat = variance * units <= 1e-24 * np.square(size)
    same = flat & (np.abs(difference) <= 1e-12 * size)
    # Models that agree on rows which do vary are alike. Two that are both perfect may only have had easy rows.
    perfect = spread.variance(estimate.influence) * units <= 1e-24 * np.square(size)
    fill(missing, flat & (perfect | ~same), NO_VARIATION)
    if not spread.groups and metric.interval == "delong":
        error = np.sqrt(variance)
        margin, tail = special.ndtri((1 + confidence) / 2) * error, special.ndtr(-np.abs(difference) / error)
    else:
        quantile = _t_quantile(units, confidence)
        if isinstance(estimate.influence, Quantity):
            moves = np.concatenate([unseen_shifts(metric, each, own.unseen) for each, own in (mine, champion)])
            variance = variance + np.square(np.abs(moves).max(axis=0) / special.ndtri((1 + confidence) / 2))
            # The test takes the variance about zero, as McNemar's does. The interval is all that it would accept.
            error, room = np.sqrt(variance + np.square(difference) / units), 1 - np.square(quantile) / units
            margin = np.where(room > 0, quantile * np.sqrt(variance / room), np.inf)
        else:
            error = np.sqrt(variance * units / (units - 1))
            margin = quantile * error
        tail = special.stdtr(units - 1, -np.abs(difference) / error)
    low, high = estimate.bounds or (metric.low, metric.high)
    lower, upper = (np.clip(difference + sign * margin, low - high, high - low) for sign in (-1, 1))
    method = "paired " + _method("delong" if metric.interval == "delong" else "normal", spread)
    return _finished(Bounds(lower, upper, method, missing, np.where(same, 1, 2 * tail)), difference)


def holm(p_values: Array) -> Array:
    """Holm's step-down adjustment. A NaN is no test, and stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def _gap_noise(estimate: Estimate, spread: Spread, error: Array) -> Array:
    """The scale of Kolmogorov's distribution, which bounds how far noise inflates the widest of many gaps.

    It is sqrt(1 / positives + 1 / negatives) if each unit moves as one. The rows of a cluster seldom do, and the
    standard error at the widest gap shows by how much less.
    """
    inverses = [spread.variance(rows) / np.square(rows.value) for rows in estimate.support]
    _, *counts = spread.evidence.of_lanes(spread.found.settled["ks"].cut).T
    rates = [count / rows.value for count, rows in zip(counts, estimate.support, strict=True)]
    as_one = sum(rate * (1 - rate) * inverse for rate, inverse in zip(rates, inverses, strict=True))
    return np.asarray(np.sqrt(sum(inverses) * np.fmin(np.square(error) / as_one, 1)))


def _method(kind: str, spread: Spread) -> str:
    return f"clustered {_METHODS[kind]}" if spread.groups else _METHODS[kind]


def _t_quantile(units: Array, confidence: float) -> Array:
    return special.stdtrit(np.maximum(units - 1, 1), (1 + confidence) / 2)  # type: ignore[no-any-return]


def _wilson(share: Array, trials: Array, quantile: Array) -> tuple[Array, Array]:
    pull = np.square(quantile) / trials
    half = np.sqrt(pull * share * (1 - share) + np.square(pull) / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def _too_few(estimate: Estimate, spread: Spread, units: Array) -> Array:
    noun = "clusters" if spread.groups else "rows"
    if spread.groups or "weight" in spread.found.spec.names:
        noun = f"effective {noun}"
    missing = np.full(units.shape, None, dtype=object)
    overall = spread.all_units if units.ndim == 1 else spread.all_units[:, None]
    fill(missing, np.broadcast_to(overall < FEWEST_UNITS - 1e-6, units.shape), f"too few {noun} (under {FEWEST_UNITS})")
    fill(missing, units < FEWEST_IN_SUPPORT - 1e-6, f"too few {noun} of a class (under {FEWEST_IN_SUPPORT})")
    return np.where(np.equal(missing, None), estimate.no_interval, missing)  # type: ignore[call-overload]


def _none(value: Array) -> Bounds:
    nothing = np.full(value.shape, np.nan)
    return _finished(Bounds(nothing, nothing, "", np.full(value.shape, _NO_MAXIMUM, dtype=object), nothing), value)


def _finished(bounds: Bounds, value: Array) -> Bounds:
    fill(bounds.missing, ~(np.isfinite(bounds.lower) & np.isfinite(bounds.upper)), "the variance is not finite")
    absent = np.not_equal(bounds.missing, None) | np.isnan(value)  # type: ignore[call-overload]
    bounds.lower, bounds.upper = np.where(absent, np.nan, bounds.lower), np.where(absent, np.nan, bounds.upper)
    bounds.p_value = None if bounds.p_value is None else np.where(absent, np.nan, bounds.p_value)
    bounds.missing[np.isnan(value)] = None
    return bounds
