"""How much worse tonight is than earlier runs, allowing for sampling error and for how much nights differ.

Tables have a row for each check and a column for each night, oldest first and tonight last. NaN is unknown.
"""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from evalspark._core.custom import IDEALS
from evalspark._nightly.gates import noise
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.evidence import LEVEL_RUNS, SPANS, SPREAD_RUNS, GateEvidence, check_keys
from evalspark._nightly.gates.scale import Estimate, Figures, Flags, Floats
from evalspark._nightly.gates.seasonality import weekday_effects
from evalspark._nightly.history.records import OVERALL

_SUSPECT = 2.5
"""A night that is this many standard errors beyond the limit looks bad, and stays out of later references."""
_LEAST_SHARE = 0.4
"""Nights are added up only if each shows this share of their mean fall."""
_RECOVERED = 3.5
"""A night that is this many standard errors worse than tonight shows a fault that has ended, and is not added."""
_GUESSED_SPREAD = 0.02
"""How much nights are taken to differ until history shows it: 2% of a loss, or 0.01 of a share near one half."""
_INDEPENDENT_TESTS = 2
"""The tests of all the spans share most of their data, so they raise about as many false alarms as this many would."""


class ControlChart:
    """A gate's figures over the nights, on the stabilised scale and adjusted to tonight's day of the week."""

    def __init__(self, gate: Gate, evidence: GateEvidence, rows: pd.DataFrame, tonight: Figures) -> None:
        self._gate, self._scale = gate, tonight.scale
        self._spans = [span for span in SPANS if span <= len(evidence.recent_dates) + 1]
        stored = evidence.stored(gate, evidence.final_dates)
        self._dates = sorted({*pd.DatetimeIndex(stored["run_date"].unique()).date, *evidence.recent_dates})
        values, errors, sizes = _tabulate(stored, self._dates, rows, tonight, gate.min_rows)
        days = np.array([day.toordinal() for day in [*self._dates, evidence.date]])

        known = ~np.isnan(values)
        earlier = known & (days < days[-1])
        trusted = earlier & ~_looked_bad(gate, evidence, self._dates, rows)
        candidates = earlier & np.isin(days, [day.toordinal() for day in evidence.candidates(gate)])
        # A figure that has failed some limit on every night must still be able to fall.
        self._may_set_level = _or_else(candidates & trusted, candidates)

        usual = _last(_or_else(trusted, earlier), SPREAD_RUNS)
        sampling = noise.sampling_variances(errors, sizes, usual)
        has_units = self._scale.origin is None and not self._scale.bounded
        size = np.abs(noise.medians(values[:, :-1])) if has_units and self._dates else np.ones(len(rows))
        guess, is_slice = _GUESSED_SPREAD * size, rows["slice"].to_numpy() != OVERALL
        stabilised = self._scale.stabilised(values)
        spread = noise.between_nights(stabilised, sampling, usual, is_slice, guess)

        deviation = np.sqrt(noise.medians(sampling) + spread.variance)
        since = max(evidence.accepted.toordinal(), days[0])
        effects, doubt = weekday_effects(stabilised, days, np.where(np.isnan(deviation), guess, deviation), since)
        adjustment = effects[:, -1:] - effects
        self._stabilised = stabilised + adjustment
        self._values = np.where(adjustment == 0, values, self._scale.restored(self._stabilised))
        if effects.any():
            spread = noise.between_nights(self._stabilised, sampling, usual, is_slice, guess)
        self._variances = np.where(known, sampling + spread.variance[:, None] + doubt, np.nan)
        # With no interval tonight, there are too few rows to judge.
        self._variances[np.isnan(tonight.error), -1] = np.nan
        self._degrees = spread.degrees

    def regression(self, tail: float) -> Estimate:
        """Test tonight alone, and then its mean with the last few runs, so that evidence adds up."""
        allowed, spans = self._gate.allowed, self._spans if self._gate.judge == "interval" else [1]
        found, *longer = (self._over(span, tail / min(len(spans), _INDEPENDENT_TESTS)) for span in spans)
        for test in longer:
            # A check shows tonight's own figures, unless only a longer span fails it.
            decides = (test.lower > allowed(test.reference)) & (found.lower <= allowed(found.reference))
            shown = ("amount", "lower", "upper", "reference", "nights")
            picked = {name: np.where(decides, getattr(test, name), getattr(found, name)) for name in shown}
            found = replace(found, **picked, suspect=found.suspect | test.suspect)
        return found

    def reference_dates(self, check: int, span: int) -> list[dt.date]:
        return [self._dates[night] for night in np.flatnonzero(self._in_reference(span)[check])]

    def _in_reference(self, span: int) -> Flags:
        """The nights of the accepted level or the recent nights, whichever are better. Both precede the span."""
        before = self._may_set_level.copy()
        before[:, -span:] = False
        accepted, recent = before & (np.cumsum(before, axis=1) <= LEVEL_RUNS), _last(before, self._gate.runs)
        has_slid = self._scale.badness(self._level(accepted)) < self._scale.badness(self._level(recent))
        return np.where(has_slid[:, None], accepted, recent)

    def _level(self, nights: Flags) -> Floats:
        return noise.medians(np.where(nights, self._values, np.nan))

    def _over(self, span: int, tail: float) -> Estimate:
        """The mean of the last `span` nights against the reference."""
        scale, in_reference = self._scale, self._in_reference(span)
        reference = self._level(in_reference)
        of_reference = noise.variance_of_median(np.where(in_reference, self._variances, np.nan))
        error = np.sqrt(self._variances[:, -span:].mean(axis=1) / span + of_reference)

        lasting = (span == 1) | self._show_one_fall(span, reference)
        mean = np.where(lasting, self._stabilised[:, -span:].mean(axis=1), np.nan)

        def regression_within(reach: Floats | float) -> tuple[Floats, Floats]:
            best, worst = scale.best_and_worst(*(scale.restored(mean + side * reach * error) for side in (-1, 1)))
            return best - scale.badness(reference), worst - scale.badness(reference)

        reach = -special.stdtrit(self._degrees, tail)
        value = self._values[:, -1] if span == 1 else scale.restored(mean)
        return Estimate(
            scale.badness(value) - scale.badness(reference),
            *regression_within(reach),
            reference=reference,
            detectable=self._least_failing(reference, reach * error),
            nights=span,
            suspect=regression_within(_SUSPECT)[0] > self._gate.allowed(reference),
        )

    def _show_one_fall(self, span: int, reference: Floats) -> Flags:
        """Whether the last nights may be added up. One bad night must not fail the healthy nights after it."""
        scale, variances = self._scale, self._variances[:, -span:]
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


def _tabulate(stored: pd.DataFrame, dates: list[dt.date], rows: pd.DataFrame, tonight: Figures, fewest: int) -> Floats:
    """Three tables, of values, errors and numbers of rows. Stored figures of under `fewest` rows are left out."""
    earlier = Figures.read(stored, tonight.scale)
    check = check_keys(rows).get_indexer(check_keys(stored))
    night = pd.DatetimeIndex(dates).get_indexer(stored["run_date"])
    used = (check >= 0) & (earlier.rows >= fewest)
    tables = np.full((3, len(rows), len(dates) + 1), np.nan)
    tables[:, check[used], night[used]] = earlier.value[used], earlier.error[used], earlier.rows[used]
    tables[:, :, -1] = tonight.value, tonight.error, tonight.rows
    return tables


def _looked_bad(gate: Gate, evidence: GateEvidence, dates: list[dt.date], rows: pd.DataFrame) -> Flags:
    flags = np.zeros((len(rows), len(dates) + 1), bool)
    slices, models = rows["slice"].to_numpy(), rows["model"].to_numpy()
    nights = {day: night for night, day in enumerate(dates)}
    for suspect in evidence.suspects_of(gate):
        if suspect.date in nights:
            of_slice = (slices == suspect.slice) | (suspect.slice is None)
            flags[of_slice & ((models == suspect.model) | (suspect.model is None)), nights[suspect.date]] = True
    return flags
