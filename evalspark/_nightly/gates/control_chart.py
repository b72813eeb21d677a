"""How much worse tonight is than earlier runs, allowing for sampling error and for how much nights differ.

Tables are laid out as in a `TimeSeries`.
"""

import datetime as dt
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from evalspark._core.custom import IDEALS
from evalspark._nightly.gates import noise
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.evidence import LEVEL_RUNS, SPANS, SPREAD_RUNS
from evalspark._nightly.gates.scale import Figure, Flags, Floats, Scale
from evalspark._nightly.gates.seasonality import weekday_effects
from evalspark._nightly.gates.series import TimeSeries

_SUSPECT = 2.5
"""A night that is this many standard errors beyond the limit looks bad, and stays out of later references."""
_LEAST_SHARE = 0.4
"""Nights are added up only if each shows this share of their mean fall."""
_RECOVERED = 3.5
"""A night that is this many standard errors worse than tonight shows a fault that has ended, and is not added."""
_GUESSED_SPREAD = 0.02
"""How much nights are taken to differ until history shows it: 2% of a loss, or 0.01 of a share near one half."""
_SHARES = dict(zip(SPANS, (0.25, 0.5, 0.25, 1), strict=True))
"""Each span's share of the chance of a false alarm. Two nights get most, as their test overlaps both its neighbours'.
A week shares with none: it has a reference only if it passed the far stricter test for a slide."""
_CAUTION = 30
"""A lucky first week would fail a job again and again, so a fall from it must be this many times less likely."""


class _Level(NamedTuple):
    nights: Flags
    median: Floats
    error: Floats
    """The standard error of the difference between the median and the nights that are tested."""


class ControlChart:
    """A gate's figures over the nights, on the stabilised scale and adjusted to tonight's day of the week."""

    def __init__(self, gate: Gate, scale: Scale, series: TimeSeries) -> None:
        self._gate, self._scale, self._days = gate, scale, series.days
        self._spans = [span for span in SPANS if span <= series.longest_span]
        values, days, is_slice = series.values, series.days, series.is_slice

        known = ~np.isnan(values)
        earlier = known & (days < days[-1])
        trusted, candidates = earlier & ~series.looked_bad, earlier & series.is_candidate
        # A figure that has failed some limit on every night must still be able to fall.
        self._may_set_level = _or_else(candidates & trusted, candidates)

        usual = _last(_or_else(trusted, earlier), SPREAD_RUNS)
        sampling = noise.sampling_variances(series.errors, series.rows, usual)
        has_units = scale.origin is None and not scale.bounded
        size = np.abs(noise.medians(values[:, :-1])) if has_units and len(days) > 1 else np.ones(len(values))
        guess = _GUESSED_SPREAD * size
        stabilised = self._scale.stabilised(values)
        spread = noise.between_nights(stabilised, sampling, usual, is_slice, guess)

        deviation = np.sqrt(noise.medians(sampling) + spread.variance)
        since = days[series.is_candidate.argmax()]
        effects, doubt = weekday_effects(stabilised, days, np.where(np.isnan(deviation), guess, deviation), since)
        adjustment = effects[:, -1:] - effects
        self._stabilised = stabilised + adjustment
        self._values = np.where(adjustment == 0, values, self._scale.restored(self._stabilised))
        if effects.any():
            spread = noise.between_nights(self._stabilised, sampling, usual, is_slice, guess)
        self._variances = np.where(known, sampling + spread.variance[:, None], np.nan)
        # With no interval tonight, there are too few rows to judge.
        self._variances[np.isnan(series.errors[:, -1]), -1] = np.nan
        self._degrees, self._doubt = spread.degrees, doubt
        self._in_reference: dict[int, Flags] = {}

    def regression(self, tail: float) -> Figure:
        """Test tonight alone, and then its mean with the last few runs, so that evidence adds up."""
        allowed, spans = self._gate.allowed, self._spans if self._gate.judge == "interval" else [1]
        in_use = min(sum(_SHARES[span] for span in spans), 1)
        found, *longer = (self._over(span, tail * _SHARES[span] / in_use) for span in spans)
        for test in longer:
            # A check shows tonight's own figures, unless only a longer span fails it.
            decides = (test.lower > allowed(test.reference)) & (found.lower <= allowed(found.reference))
            shown = ("amount", "lower", "upper", "reference", "nights")
            picked = {name: np.where(decides, getattr(test, name), getattr(found, name)) for name in shown}
            found = replace(found, **picked, suspect=found.suspect | test.suspect)
        return found

    def reference_dates(self, check: int, span: int) -> list[dt.date]:
        return [dt.date.fromordinal(day) for day in self._days[self._in_reference[span][check]]]

    def _reference(self, span: int, tail: float) -> _Level:
        """The recent level or, if that has slid and the last `span` nights are clearly below it, the accepted one."""
        before = self._may_set_level.copy()
        before[:, -span:] = False
        accepted = self._level(before & (np.cumsum(before, axis=1) <= LEVEL_RUNS), span)
        # A whole week is added up only to find a slide, so it has no recent level.
        recent = self._level(_last(before, self._gate.runs) & (span < LEVEL_RUNS), span)
        badness = self._scale.badness
        has_slid = np.isfinite(accepted.median) & ~(badness(recent.median) <= badness(accepted.median))
        if self._gate.judge == "interval":
            fall = badness(self._stabilised[:, -span:].mean(axis=1)) - badness(self._scale.stabilised(accepted.median))
            has_slid &= fall > -special.stdtrit(self._degrees, tail / _CAUTION) * accepted.error
        return _Level(
            np.where(has_slid[:, None], accepted.nights, recent.nights),
            np.where(has_slid, accepted.median, recent.median),
            np.where(has_slid, accepted.error, recent.error),
        )

    def _level(self, nights: Flags, span: int) -> _Level:
        # Over a whole week, any error in the weekly pattern cancels.
        variances = self._variances + (self._doubt if span < noise.WEEK else 0)
        of_median = noise.variance_of_median(np.where(nights, variances, np.nan))
        error = np.sqrt(variances[:, -span:].mean(axis=1) / span + of_median)
        return _Level(nights, noise.medians(np.where(nights, self._values, np.nan)), error)

    def _over(self, span: int, tail: float) -> Figure:
        """The mean of the last `span` nights against the reference."""
        scale = self._scale
        self._in_reference[span], reference, error = self._reference(span, tail)
        lasting = (span == 1) | self._show_one_fall(span, reference)
        mean = np.where(lasting, self._stabilised[:, -span:].mean(axis=1), np.nan)

        def regression_within(reach: Floats | float) -> tuple[Floats, Floats]:
            best, worst = scale.best_and_worst(*(scale.restored(mean + side * reach * error) for side in (-1, 1)))
            return best - scale.badness(reference), worst - scale.badness(reference)

        reach = -special.stdtrit(self._degrees, tail)
        value = self._values[:, -1] if span == 1 else scale.restored(mean)
        return Figure(
            scale.badness(value) - scale.badness(reference),
            *regression_within(reach),
            reference=reference,
            detectable=self._least_failing(reference, reach * error) if span == 1 else np.nan,
            nights=span,
            suspect=regression_within(_SUSPECT)[0] > self._gate.allowed(reference),
        )

    def _show_one_fall(self, span: int, reference: Floats) -> Flags:
        """Whether the last nights may be added up. One bad night must not fail the healthy nights after it."""
        scale, variances = self._scale, (self._variances + self._doubt)[:, -span:]
        falls = scale.badness(self._stabilised[:, -span:]) - scale.badness(scale.stabilised(reference))[:, None]
        each_fell = falls.min(axis=1) >= _LEAST_SHARE * falls.mean(axis=1)
        recovered = falls - falls[:, -1:] > _RECOVERED * np.sqrt(variances + variances[:, -1:])
        return np.asarray(each_fell & ~recovered.any(axis=1))

    def _least_failing(self, reference: Floats, margin: Floats) -> Floats:
        """The regression beyond which a check fails. NaN if the metric's range has no room for one so large."""
        scale = self._scale
        worse = -1 if scale.better == "higher" else 1
        limit = IDEALS.get(scale.better, 0) + worse * (scale.badness(reference) + self._gate.allowed(reference))
        failing = scale.restored(scale.stabilised(limit) + worse * margin)
        possible = (scale.low < failing) & (failing < scale.high)
        return np.where(possible, scale.badness(failing) - scale.badness(reference), np.nan)


def _or_else(nights: Flags, others: Flags) -> Flags:
    """Each check's flagged nights or, if it has none, the others."""
    return np.where(nights.any(axis=1, keepdims=True), nights, others)


def _last(nights: Flags, count: int) -> Flags:
    """The latest `count` of each check's flagged nights."""
    return np.asarray(nights & (np.cumsum(nights[:, ::-1], axis=1)[:, ::-1] <= count))
