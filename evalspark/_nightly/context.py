"""Set a run beside earlier ones: the evidence for its gates, and the trends and movements for its report."""

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from evalspark._nightly import records
from evalspark._nightly.gate_config import COUNT_METRICS, Gate
from evalspark._nightly.gates import Evidence, Scale, judge, reference_dates
from evalspark._nightly.history import runs_of
from evalspark._nightly.verdicts import FAIL, INCONCLUSIVE, PASS, GateOutcome, is_sound

TREND_RUNS = 30
_HEADLINES = ("roc_auc", "accuracy", "rmse")
_FAILED_SLICES_TRACED = 3


@dataclass(frozen=True)
class Context:
    trend: pd.DataFrame
    """Stored rows, and tonight's, of the metrics and slices that are worth a chart."""
    movement: GateOutcome | None
    """Every slice against its recent history, on the metric of most concern."""
    confidence: float


def headline(metrics: pd.DataFrame) -> str:
    """The metric to follow where no gate names one."""
    names = metrics.loc[metrics["class"].isna(), "metric"].unique().tolist()
    return str(next((name for name in _HEADLINES if name in names), names[0]))


def read_earlier(
    store: records.Store, name: str, date: dt.date, gates: Sequence[Gate], tonight: pd.DataFrame
) -> tuple[pd.DataFrame, list[dt.date]]:
    """The stored rows that a run needs, and the dates of all earlier runs that did not fail."""
    runs = runs_of(store.read(records.Query(name, last=date - dt.timedelta(days=1), overall_only=True)))
    dates = [day.date() for day in runs["run_date"]]
    sound = [day for day, stored in zip(dates, runs["gates"], strict=True) if is_sound(json.loads(stored))]
    references = [day for gate in gates for day in reference_dates(gate, date, sound)]
    wanted = {*dates[-TREND_RUNS:], *sound[-1:], *references}
    metrics = sorted({headline(tonight), *(gate.metric for gate in gates)})
    earlier = store.read(records.Query(name, dates=sorted(wanted), metrics=metrics))
    models = tonight["model"].dropna().unique()
    if len(models) <= 1:
        # A job's one model is the same series even if its column is renamed.
        alone = earlier.groupby("run_date")["model"].transform("nunique") <= 1
        earlier.loc[alone & ~earlier["metric"].isin(COUNT_METRICS), "model"] = models[0] if len(models) else None
    return earlier, sound


def context_of(
    evidence: Evidence, outcomes: Sequence[GateOutcome], scales: Mapping[str, Scale], verdict: str
) -> Context:
    concerns = sorted(outcomes, key=lambda outcome: [FAIL, INCONCLUSIVE, PASS].index(outcome.status))
    main = headline(evidence.tonight)
    traced: list[tuple[str, str | None, str]] = []
    for outcome in concerns:
        failed = [check.slice for check in outcome.checks if check.status == FAIL][:_FAILED_SLICES_TRACED]
        traced += [(outcome.gate.metric, outcome.gate.class_, name) for name in [records.OVERALL, *failed]]
    traced = list(dict.fromkeys([*traced, (main, None, records.OVERALL)]))

    columns = ["run_date", "verdict", *records.METRIC_COLUMNS]
    recent = evidence.earlier["run_date"].drop_duplicates().nlargest(TREND_RUNS)
    tables = (
        evidence.earlier[evidence.earlier["run_date"].isin(recent)],
        evidence.tonight.assign(run_date=pd.Timestamp(evidence.date), verdict=verdict),
    )
    places = {place for _, _, place in traced}
    rows = [row for table in tables for row in table.loc[table["slice"].isin(places), columns].to_dict("records")]
    series = [
        row
        for key in traced
        for row in rows
        if (row["metric"], row["class"] if isinstance(row["class"], str) else None, row["slice"]) == key
    ]

    candidates = [o.gate.metric for o in concerns if o.gate.metric not in COUNT_METRICS and o.gate.class_ is None]
    metric = next((name for name in [*candidates, main] if scales[name].better), None)
    movement = None
    if metric and (evidence.tonight["slice"] != records.OVERALL).any():
        movement = judge(Gate(metric=metric, against="history", slices=["all"]), evidence, scales[metric])
    return Context(pd.DataFrame(series, columns=columns), movement, float(evidence.tonight["confidence"].iloc[0]))
