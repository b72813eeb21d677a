"""How much worse tonight is than a gate's reference: earlier runs, the champion or the best constant.

Arrays have an entry for each check. Each interval leaves a chance of `tail` beyond either end.
"""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from evalspark._core.custom import IDEALS
from evalspark._nightly.gates import noise
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.evidence import SPREAD_RUNS, GateEvidence, of_metric, reference_dates
from evalspark._nightly.gates.scale import Figures, Flags, Floats, Scale
from evalspark._nightly.history.records import OVERALL

_SUSPECT = 2.5
"""A night that is this many standard errors beyond the limit looks bad, and stays out of later references."""
_LEAST_SHARE = 0.4
"""Nights are added up only if each shows this share of their mean fall."""
_RECOVERED = 3.5
"""A night that is this many standard errors worse than tonight shows a fault that has ended, and is not added."""
_GUESSED_SPREAD = 0.02
"""How much nights are taken to differ until history shows it: 2% of a loss, or 0.01 of a share near one half."""


@dataclass(frozen=True)
class Tested:
    """What a gate holds against its limits: the regression or, with no reference, the value. See `Check`."""

    amount: Floats
    lower: Floats
    upper: Floats
    reference: Floats | float = np.nan
    detectable: Floats | float = np.nan
    nights: Floats | int = 1
    suspect: Flags | bool = False


def against_champion(gate: Gate, evidence: GateEvidence, rows: pd.DataFrame, tonight: Figures, tail: float) -> Tested:
    theirs = of_metric(evidence.tonight, gate)
    theirs = theirs[theirs["model"] == evidence.champion].set_index("slice").reindex(rows["slice"])
    pairs = _paired(evidence.differences, gate, rows)
    return _on_the_same_rows(tonight, Figures.read(theirs, tonight.scale), pairs, tail)


def against_constant(gate: Gate, evidence: GateEvidence, rows: pd.DataFrame, tonight: Figures, tail: float) -> Tested:
    # The constant has no interval of its own. For its size, it is at most as noisy as the model.
    constant = replace(tonight, value=rows["baseline"].to_numpy(float))
    return _on_the_same_rows(tonight, constant, _paired(evidence.against_constant, gate, rows), tail)


def _paired(differences: pd.DataFrame | None, gate: Gate, rows: pd.DataFrame) -> pd.DataFrame:
    """The paired interval of each row's value minus its reference. NaN where there is none."""
    if differences is None or gate.class_ is not None:
        return rows.assign(value=np.nan, lower=np.nan, upper=np.nan)
    pairs = differences[differences["metric"] == gate.metric]
    pairs = pairs.set_index(_keys(pairs)).reindex(_keys(rows))
    columns = {"value": pairs["difference"], "lower": pairs["lower"], "upper": pairs["upper"]}
    return rows[["rows", "confidence"]].assign(**{name: values.to_numpy() for name, values in columns.items()})


def _on_the_same_rows(tonight: Figures, reference: Figures, pairs: pd.DataFrame, tail: float) -> Tested:
    scale = tonight.scale
    regression = scale.badness(tonight.value) - scale.badness(reference.value)
    lower, upper = Figures.read(pairs, Scale(None)).interval(tail)
    if (ideal := IDEALS.get(scale.better)) is not None:
        # Distances from the ideal differ as the values do only where both are on one side of it.
        reach = np.where((tonight.value - ideal) * (reference.value - ideal) >= 0, (upper - lower) / 2, np.nan)
        lower, upper = regression - reach, regression + reach
    else:
        lower, upper = scale.best_and_worst(lower, upper)
    # The two figures' own intervals bound the regression too. They are the tighter where a few wild predictions make
    # the paired one very wide, and the only bound where there is no paired one.
    best, worst = scale.best_and_worst(*tonight.interval(tail))
    their_best, their_worst = scale.best_and_worst(*reference.interval(tail))
    return Tested(regression, np.fmax(lower, best - their_worst), np.fmin(upper, worst - their_best), reference.value)


def against_runs(gate: Gate, evidence: GateEvidence, rows: pd.DataFrame, tonight: Figures, tail: float) -> Tested:
    """Test tonight alone, and then its mean with the last run and with the last two, so that evidence adds up."""
    nights = _Nights(gate, evidence, rows, tonight)
    spans = range(1, len(evidence.recent_dates) + 2) if gate.judge == "interval" else [1]
    # The tests share most of their data, so three at half the chance each raise about as many false alarms as one.
    found, *longer = (nights.measure(span, tail / min(len(spans), 2)) for span in spans)
    for test in longer:
        # A check shows tonight's own figures, unless only a longer span fails it.
        decides = (test.lower > gate.allowed(test.reference)) & (found.lower <= gate.allowed(found.reference))
        shown = ("amount", "lower", "upper", "reference", "nights")
        picked = {name: np.where(decides, getattr(test, name), getattr(found, name)) for name in shown}
        found = replace(found, **picked, suspect=found.suspect | test.suspect)
    return found


class _Nights:
    """A gate's figures, with a row for each check and a column for each night. Tonight is the last."""

    def __init__(self, gate: Gate, evidence: GateEvidence, rows: pd.DataFrame, tonight: Figures) -> None:
        self._gate, self._scale = gate, tonight.scale
        references = reference_dates(gate, evidence.date, evidence.sound_dates)
        dates = sorted({*evidence.sound_dates[-SPREAD_RUNS:], *references, *evidence.recent_dates})
        self._values, errors, sizes = _tabulate(evidence.stored(gate, dates), dates, rows, tonight, gate.min_rows)
        self._stabilised = self._scale.stabilised(self._values)
        trusted = _trusted(gate, evidence, dates, rows)
        pinned = np.array([[day in references for day in [*dates, evidence.date]]])
        self._may_set_level = trusted if gate.reference == "history" else pinned

        sampling = noise.sampling_variances(errors, sizes, trusted)
        has_units = self._scale.origin is None and not self._scale.bounded
        size = np.abs(noise.medians(self._values[:, :-1])) if has_units and dates else np.ones(len(rows))
        is_slice = rows["slice"].to_numpy() != OVERALL
        spread = noise.between_nights(self._stabilised, sampling, trusted, is_slice, _GUESSED_SPREAD * size)
        self._variances = np.where(np.isnan(self._values), np.nan, sampling + spread.variance[:, None])
        # With no interval tonight, there are too few rows to judge.
        self._variances[np.isnan(tonight.error), -1] = np.nan
        self._degrees = spread.degrees

    def measure(self, span: int, tail: float) -> Tested:
        """The mean of the last `span` nights against the median of the runs before them."""
        scale = self._scale
        in_level = self._in_level(span)
        reference = noise.medians(np.where(in_level, self._values, np.nan))
        of_reference = noise.variance_of_median(np.where(in_level, self._variances, np.nan))
        error = np.sqrt(self._variances[:, -span:].mean(axis=1) / span + of_reference)

        lasting = (span == 1) | self._show_one_fall(span, reference)
        mean = np.where(lasting, self._stabilised[:, -span:].mean(axis=1), np.nan)

        def regression_within(reach: Floats | float) -> tuple[Floats, Floats]:
            best, worst = scale.best_and_worst(*(scale.restored(mean + side * reach * error) for side in (-1, 1)))
            return best - scale.badness(reference), worst - scale.badness(reference)

        reach = -special.stdtrit(self._degrees, tail)
        value = self._values[:, -1] if span == 1 else scale.restored(mean)
        return Tested(
            scale.badness(value) - scale.badness(reference),
            *regression_within(reach),
            reference=reference,
            detectable=self._least_failing(reference, reach * error),
            nights=span,
            suspect=regression_within(_SUSPECT)[0] > self._gate.allowed(reference),
        )

    def _show_one_fall(self, span: int, reference: Floats) -> Flags:
        """Whether the last nights may be added up. One bad night must not fail the healthy nights after it."""
        scale = self._scale
        badness, variances = scale.badness(self._stabilised[:, -span:]), self._variances[:, -span:]
        mean_fall = badness.mean(axis=1) - scale.badness(scale.stabilised(reference))
        latest_level = noise.medians(np.where(self._in_level(1), self._stabilised, np.nan))
        each_fell = badness.min(axis=1) - scale.badness(latest_level) >= _LEAST_SHARE * mean_fall
        recovered = badness - badness[:, -1:] > _RECOVERED * np.sqrt(variances + variances[:, -1:])
        return np.asarray(each_fell & ~recovered.any(axis=1))

    def _in_level(self, span: int) -> Flags:
        """Which nights the reference is the median of: the latest that may be, before the last `span`."""
        before = self._may_set_level.copy()
        before[:, -span:] = False
        place_from_last = np.cumsum(before[:, ::-1], axis=1)[:, ::-1]
        return before & (place_from_last <= self._gate.runs)

    def _least_failing(self, reference: Floats, margin: Floats) -> Floats:
        """The regression beyond which a check fails. NaN if the metric's range has no room for one so large."""
        scale = self._scale
        worse = -1 if scale.better == "higher" else 1
        limit = IDEALS.get(scale.better, 0) + worse * (scale.badness(reference) + self._gate.allowed(reference))
        failing = scale.restored(scale.stabilised(limit) + worse * margin)
        possible = (scale.low < failing) & (failing < scale.high)
        return np.where(possible, scale.badness(failing) - scale.badness(reference), np.nan)


def _tabulate(stored: pd.DataFrame, dates: list[dt.date], rows: pd.DataFrame, tonight: Figures, fewest: int) -> Floats:
    """Three tables, of values, errors and numbers of rows. Stored figures of under `fewest` rows are left out."""
    earlier = Figures.read(stored, tonight.scale)
    check, night = _keys(rows).get_indexer(_keys(stored)), pd.DatetimeIndex(dates).get_indexer(stored["run_date"])
    used = (check >= 0) & (earlier.rows >= fewest)
    tables = np.full((3, len(rows), len(dates) + 1), np.nan)
    tables[:, check[used], night[used]] = earlier.value[used], earlier.error[used], earlier.rows[used]
    tables[:, :, -1] = tonight.value, tonight.error, tonight.rows
    return tables


def _trusted(gate: Gate, evidence: GateEvidence, dates: list[dt.date], rows: pd.DataFrame) -> Flags:
    """Which nights show how each slice usually does: those that did not fail, and did not look bad there."""
    sound = set(evidence.sound_dates)
    trusted = np.tile([day in sound for day in [*dates, evidence.date]], (len(rows), 1))
    slices, models = rows["slice"].to_numpy(), rows["model"].to_numpy()
    for suspect in evidence.suspects if gate.judge == "interval" or gate.severity == "warn" else ():
        if (suspect.metric, suspect.of_class) == (gate.metric, gate.class_) and suspect.date in dates:
            own = (slices == suspect.slice) & ((models == suspect.model) | (suspect.model is None))
            trusted[own, dates.index(suspect.date)] = False
    return trusted


def _keys(rows: pd.DataFrame) -> pd.Index:
    models = [model if isinstance(model, str) else "" for model in rows["model"].to_numpy()]
    return pd.Index(list(zip(models, rows["slice"].to_numpy(), strict=True)), tupleize_cols=False, dtype=object)
