"""A provisional run's estimate, from the rows of the latest final runs, and later the truth beside it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from evalspark._core.bins import bins, slices_without
from evalspark._core.errors import InputError
from evalspark._core.options import ESTIMATE_OPTIONS
from evalspark._explain.estimate.api import METRICS, estimate
from evalspark._explain.estimate.result import Estimation
from evalspark._nightly.bins import KeptEdges
from evalspark._nightly.config import NightlyConfig
from evalspark._nightly.estimate_config import can_estimate
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.judging import judge
from evalspark._nightly.gates.scale import Scale
from evalspark._nightly.gates.verdicts import GateOutcome
from evalspark._nightly.history import records
from evalspark._nightly.history.past import Past, StoredRun
from evalspark._nightly.outcome import NightlyRun
from evalspark._nightly.window import JobInputs, WindowRows
from evalspark._tasks.options import parse_options

_PREFIX = "estimate/"
"""Estimates are stored among the metrics, as in estimate/roc_auc."""
_BESIDE_TRUTH = ["metric", "slice", "value", "lower", "upper", "truth", "rows", "slice_values", "note"]
_CAVEAT = "estimated, assuming that a score still means what it did"


class NightlyEstimator:
    """Of a job with several models, it estimates the champion."""

    def __init__(self, config: NightlyConfig, inputs: JobInputs, store: records.Store, edges: KeptEdges) -> None:
        self._config, self._inputs, self._store, self._edges = config, inputs, store, edges
        self._model = parse_options(**config.evaluate.keywords()).models[0]
        self._gated = [gate.metric for gate in config.gates if gate.estimate]
        named = [name for name in config.evaluate.metrics or () if can_estimate(name, config.evaluate)]
        self._metrics = list(dict.fromkeys([*self._gated, *(named or METRICS)]))

    def added_to(self, run: NightlyRun, window: WindowRows, earlier: Sequence[StoredRun], past: Past) -> NightlyRun:
        """The provisional run with its estimate, and the outcomes of the gates that are judged on that."""
        final = [each for each in earlier if each.has_metrics][-self._config.estimate.runs :]
        if not final:
            return run
        try:
            found = self._estimate(window, final)
        except InputError as error:
            if self._gated:
                raise
            return replace(run, notes=[*run.notes, f"There is no estimate. {error}"])
        if changed := [name for name, value in run.tags.items() if any(each.tags.get(name) != value for each in final)]:
            note = f"The reference's runs had another {changed[0]}. If the model is new, the estimate does not hold."
            found = replace(found, notes=[*found.notes, note])
        outcomes = [self._judged(each.gate, found, past) if each.gate.estimate else each for each in run._outcomes]
        return replace(run, estimate=found, _outcomes=outcomes)

    def beside_truth(self, run: NightlyRun, metrics: pd.DataFrame) -> NightlyRun:
        """The final run with the estimates that its date has in history."""
        stored = self._store.read(records.Query(run.name, dates=[run.date]))
        stored = stored[stored["metric"].str.startswith(_PREFIX)]
        if stored.empty:
            return run
        own = metrics if self._model.name is None else metrics[metrics["model"] == self._model.name]
        truth = own[["metric", "slice", "value"]].rename(columns={"value": "truth"})
        table = stored.assign(metric=stored["metric"].str.removeprefix(_PREFIX)).merge(truth, how="left")
        return replace(run, estimate_and_truth=table[_BESIDE_TRUTH])

    def stored_rows(self, run: NightlyRun) -> list[pd.DataFrame]:
        """A date keeps its estimate in history when it settles."""
        table = run.estimate.table if run.estimate else run.estimate_and_truth
        return [] if table is None else [self._as_metrics(table.assign(metric=_PREFIX + table["metric"]))]

    def _as_metrics(self, table: pd.DataFrame) -> pd.DataFrame:
        facts = {"model": self._model.name, "class": None, "method": "estimate", "confidence": self._config.confidence}
        return table.assign(**facts).reindex(columns=[*records.METRIC_COLUMNS, "confidence"])

    def _estimate(self, window: WindowRows, final: Sequence[StoredRun]) -> Estimation:
        model, time = self._model, self._config.window.time
        options: dict[str, Any] = self._config.evaluate.model_dump(include=set(ESTIMATE_OPTIONS))
        options |= {
            "score": list(model.scores),
            "prediction": model.prediction,
            "threshold": None if model.uses_default_threshold or model.prediction else model.threshold,
            "slices": slices_without(self._edges.slices(), time),
            "title": None,
            "metrics": self._metrics,
            "confidence": self._config.confidence,
            "parts": bins(time, every="1d", timezone=self._config.window.timezone),
        }
        reference = self._inputs.labelled_during(*((each.start, each.end) for each in final))
        return estimate(window.everything, reference=reference, **options)

    def _judged(self, gate: Gate, found: Estimation, past: Past) -> GateOutcome:
        tonight = self._as_metrics(found.table).assign(note=None)
        # The last final runs are not the nights just before this one, so their evidence is not added to it.
        evidence = replace(past.evidence([gate], tonight, gate.metric), recent_dates=())
        outcome = judge(gate, evidence, Scale.of(gate.metric, task=self._config.evaluate.task_form))
        return replace(outcome, caveat=_CAVEAT)
