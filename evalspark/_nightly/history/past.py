"""What history has to say about a run: the figures for its gates."""

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from evalspark._core.ledger import Ledger
from evalspark._nightly.gates.config import COUNT_METRICS, Gate
from evalspark._nightly.gates.evidence import SPREAD_RUNS, GateEvidence, Suspect, reference_dates
from evalspark._nightly.gates.verdicts import is_sound
from evalspark._nightly.history import records
from evalspark._nightly.history.api import runs_of
from evalspark._results.slice_lookup import SliceNames, find_value

TREND_RUNS = 30
_RUNS_ADDED_UP = 3


class StoredRun(NamedTuple):
    start: dt.datetime
    end: dt.datetime
    gates: list[dict[str, Any]]
    has_metrics: bool
    """False for a provisional run, which is no reference."""
    settings: dict[str, Any] | None
    """Those that decided its metrics. None for a run of release 0.2 or earlier."""
    rows: int
    labelled: int
    ledger: Ledger
    tags: dict[str, str]


def stored_runs(rows: pd.DataFrame) -> dict[dt.date, StoredRun]:
    """The runs among one job's stored rows."""
    return {
        run.run_date.date(): StoredRun(
            run.window_start,
            run.window_end,
            json.loads(run.gates),
            run.state == records.FINAL,
            json.loads(run.settings) if isinstance(run.settings, str) else None,
            run.window_rows,
            run.labelled_rows,
            Ledger._from_dict(json.loads(run.ledger)),
            json.loads(run.tags),
        )
        for run in runs_of(rows).itertuples()
    }


class Past:
    """One job's stored runs, as the run of `date` sees them."""

    def __init__(
        self,
        store: records.Store,
        runs: Mapping[dt.date, StoredRun],
        name: str,
        date: dt.date,
        window: tuple[dt.datetime, dt.datetime],
    ) -> None:
        self._store, self._name, self._date = store, name, date
        self._start, self._end = (bound.astimezone(dt.timezone.utc) for bound in window)
        self._runs = {day: runs[day] for day in sorted(runs) if day < date and runs[day].has_metrics}

    def evidence(self, gates: Sequence[Gate], tonight: pd.DataFrame, headline: str) -> GateEvidence:
        """Tonight's figures beside the stored ones that its gates and its trends need."""
        sound = [day for day, run in self._runs.items() if is_sound(run.gates)]
        references = [day for gate in gates for day in reference_dates(gate, self._date, sound)]
        dates = sorted({*list(self._runs)[-TREND_RUNS:], *sound[-SPREAD_RUNS:], *references})
        metrics = sorted({headline, *(gate.metric for gate in gates)})
        earlier = self._store.read(records.Query(self._name, dates=dates, metrics=metrics))
        names = _tonights_names(earlier, tonight)
        suspects = [
            Suspect(day, gate["metric"], gate["rule"].get("class"), model, names.get(name, name))
            for day in sound[-SPREAD_RUNS:]
            for gate in self._runs[day].gates
            for model, name in gate.get("suspects", ())
        ]
        return GateEvidence(self._date, tonight, _renamed(earlier, tonight, names), sound, self._recent(), suspects)

    def _recent(self) -> list[dt.date]:
        """The last runs, as far back as their windows do not overlap. Rows that two runs share are evidence once."""
        dates: list[dt.date] = []
        start = self._start
        for day, run in reversed(self._runs.items()):
            if run.end > start or len(dates) == _RUNS_ADDED_UP - 1:
                break
            dates.insert(0, day)
            start = run.start
        return dates


def _tonights_names(earlier: pd.DataFrame, tonight: pd.DataFrame) -> dict[str, str]:
    """Tonight's name for each stored slice that had another, as when one null turns a column's 1 into 1.0."""
    now, gone = SliceNames(tonight), SliceNames(earlier[~earlier["slice"].isin(tonight["slice"])])
    return {name: found[0] for name, values in gone.values.items() if len(found := now.find(values)) == 1}


def _renamed(earlier: pd.DataFrame, tonight: pd.DataFrame, slices: dict[str, str]) -> pd.DataFrame:
    """Stored rows under tonight's names for their slices, classes and model."""
    now = tonight["class"].dropna().unique()
    before = earlier["class"].dropna().unique()
    classes = {name: found[0] for name in before if len(found := find_value(name, now)) == 1}
    for column, names in (("slice", slices), ("class", classes)):
        for old, new in names.items():
            # A run that has both spellings had two different values.
            has_both = earlier["run_date"].isin(earlier.loc[earlier[column] == new, "run_date"])
            earlier.loc[(earlier[column] == old) & ~has_both, column] = new
    models = tonight["model"].dropna().unique()
    if len(models) <= 1:
        # A job's one model is the same series even if its column is renamed.
        alone = earlier.groupby("run_date")["model"].transform("nunique") <= 1
        earlier.loc[alone & ~earlier["metric"].isin(COUNT_METRICS), "model"] = models[0] if len(models) else None
    return earlier
