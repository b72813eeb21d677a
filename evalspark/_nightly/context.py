"""What a run's report shows beside its gates: trends, and the slices that moved."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

import pandas as pd

from evalspark._nightly.gates.config import COUNT_METRICS, Gate
from evalspark._nightly.gates.evidence import GateEvidence, of_metric
from evalspark._nightly.gates.judging import judge
from evalspark._nightly.gates.scale import Scale
from evalspark._nightly.gates.verdicts import FAIL, WORST_FIRST, GateOutcome, verdict_of
from evalspark._nightly.history import records
from evalspark._nightly.history.past import TREND_RUNS
from evalspark._nightly.outcome import Context
from evalspark._tasks import TASK_NAMES, task_named

_FAILED_SLICES_TRACED = 3


def headline(metrics: pd.DataFrame, preferred: Sequence[str] = ()) -> str:
    """The metric to follow where no gate names one: the first of `preferred`, or what led the latest run's result.

    Release 0.2 stored neither that nor a run's task, but the metrics show the task.
    """
    names = metrics.loc[metrics["class"].isna(), "metric"].unique().tolist()
    # Drift is stored among the metrics, as in psi/age, and leads only where there is no other.
    names.sort(key=lambda name: "/" in name)
    stored = metrics["headline"].dropna().tail(1) if "headline" in metrics else ()
    usual = chain(*zip_longest(*(task_named(task).headlines for task in TASK_NAMES)))
    return str(next((name for name in (*preferred, *stored, *usual) if name in names), names[0]))


def context_of(evidence: GateEvidence, outcomes: Sequence[GateOutcome], scales: Mapping[str, Scale]) -> Context:
    """`scales` has each gate's metric, and the headline. Tonight's rows need `window_end`."""
    concerns = sorted(outcomes, key=lambda outcome: WORST_FIRST.index(outcome.status))
    main = Gate(metric=headline(evidence.tonight), against="history")
    watching = [*(outcome.gate for outcome in concerns), main]
    of_models = [gate.metric for gate in watching if gate.metric not in COUNT_METRICS and gate.class_ is None]
    metric = next((name for name in of_models if scales[name].better), None)
    movement = None
    if metric and (evidence.tonight["slice"] != records.OVERALL).any():
        movement = judge(Gate(metric=metric, against="history", slices=["all"]), evidence, scales[metric])
    return Context(_trend(evidence, concerns, main), movement, float(evidence.tonight["confidence"].iloc[0]))


def _trend(evidence: GateEvidence, outcomes: Sequence[GateOutcome], main: Gate) -> pd.DataFrame:
    """Each gate's metric overall and in its worst failed slices, and then the headline."""
    traced: list[tuple[Gate, str]] = []
    for outcome in outcomes:
        failed = [check.slice for check in outcome.checks if check.status == FAIL][:_FAILED_SLICES_TRACED]
        traced += [(outcome.gate, name) for name in [records.OVERALL, *failed]]
    series = {(gate.metric, gate.class_, name): gate for gate, name in [*traced, (main, records.OVERALL)]}

    recent = evidence.earlier["run_date"].drop_duplicates().nlargest(TREND_RUNS)
    tables = (
        evidence.earlier[evidence.earlier["run_date"].isin(recent)],
        evidence.tonight.assign(run_date=pd.Timestamp(evidence.date), verdict=verdict_of(outcomes)),
    )
    columns = ["run_date", "verdict", "window_end", *records.METRIC_COLUMNS]
    rows = [
        row
        for (_, _, name), gate in series.items()
        for table in tables
        for row in of_metric(table[table["slice"] == name], gate)[columns].to_dict("records")
    ]
    return records.with_data_dates(pd.DataFrame(rows, columns=columns))
