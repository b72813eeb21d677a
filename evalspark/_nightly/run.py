"""One date of a nightly job: evaluate its window, judge it, store it, report it."""

import datetime as dt
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from evalspark._config.loading import load_config, readable_blocks
from evalspark._config.named_paths import named_paths
from evalspark._core.calendar import parse_zone, shift
from evalspark._core.credentials import redact
from evalspark._core.errors import InputError
from evalspark._engine.routes import Session
from evalspark._io.access import require_writable
from evalspark._io.overwrite_guard import OverwriteGuard
from evalspark._io.paths import below
from evalspark._io.spark.session import under_spark_submit
from evalspark._nightly import provisional
from evalspark._nightly.alert_text import error_alert
from evalspark._nightly.bins import TAG_PREFIX, KeptEdges
from evalspark._nightly.config import Audience, NightlyConfig, ReportPlace
from evalspark._nightly.context import context_of, headline
from evalspark._nightly.drift import DriftWatch, as_metrics, with_drift_trend
from evalspark._nightly.estimate import NightlyEstimator
from evalspark._nightly.expectations import InputChecks
from evalspark._nightly.explanations import explanations, with_advice
from evalspark._nightly.gates.config import Gate
from evalspark._nightly.gates.scope import GateScope, require_checks
from evalspark._nightly.gates.verdicts import GateOutcome
from evalspark._nightly.history import records
from evalspark._nightly.history.api import open_store
from evalspark._nightly.history.past import TREND_RUNS, Past, StoredRun, stored_runs
from evalspark._nightly.history.status import store_breakage
from evalspark._nightly.measuring import WindowEvaluator, checked_keywords
from evalspark._nightly.outcome import Context, Explanation, NightlyRun
from evalspark._nightly.outputs import ReportFolder, RerunRefused, WouldChangeInput
from evalspark._nightly.reruns import check_rerun
from evalspark._nightly.summable_counts import summable_counts
from evalspark._nightly.window import JobInputs
from evalspark._present.tracking import require_mlflow
from evalspark._results.comparison import Comparison
from evalspark._results.evaluation import Evaluation
from evalspark._version import __version__

# History keeps each gate's worst checks. The rest can be worked out from its metrics, and are in the JSON verdict.
_CHECKS_STORED = 20
ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


class NightlyJob:
    """A config with its history and inputs, which are opened once however many dates are run."""

    def __init__(self, config: NightlyConfig, dates: Sequence[dt.date], source: ConfigSource, session: Session) -> None:
        self.config, self.dates, self._session = config, dates, session
        self._file = None if isinstance(source, Mapping) else os.fspath(source)
        self.reports = ReportFolder(config.name, config.output.reports)
        self._gates = [part for gate in config.gates if not gate.column for part in gate.parts()]
        self._overrides: Mapping[str, Any] = {}
        self._protect(*named_paths(config, self._file))

    @classmethod
    def load(
        cls,
        source: ConfigSource,
        dates_in: Callable[[str], Sequence[dt.date]],
        session: Session,
        overrides: Mapping[str, Any] | None = None,
    ) -> "NightlyJob":
        """A job that is about to run. `dates_in` gives its dates, from its time zone."""
        try:
            config = load_config(NightlyConfig, source, overrides)
            job = cls(config, dates_in(config.window.timezone), source, session)
            job._overrides = overrides or {}
            return job
        except InputError as error:
            remains = source if isinstance(source, Mapping) else readable_blocks(os.fspath(source))
            with suppress(InputError):
                place = load_config(ReportPlace, remains, overrides)
                ReportFolder(place.name, place.reports).withdraw(dates_in(place.timezone), error)
            with suppress(InputError):
                audience = load_config(Audience, remains, overrides)
                if "error" in audience.notify.when:
                    date = dates_in(audience.timezone if audience.window else "UTC")[0]
                    audience.notify.send(error_alert(audience.name, date, error))
            raise

    def check(self) -> None:
        """Check the history's place and the inputs' schemas. Nothing is evaluated or written."""
        self.store.check()
        if self.config.output.mlflow:
            require_mlflow()
        self._protect(*self._inputs.opened)
        self._keywords  # noqa: B018 (working them out checks them)
        if self._drift:
            self._drift.check(self.config.window.bounds(self.dates[0]))

    def prepare(self, as_of: dt.datetime, resources: ExitStack) -> list[dt.date]:
        """Check, and do once what all dates share. Returns the other stored dates that are now due to be judged."""
        with self.reports.errors_recorded(self.dates):
            self._require_writable()
            self.check()
            settled = self._settled_dates(as_of)
            self._protect(*named_paths(self.config, self._file), *self._inputs.opened, dates=settled)
            if settled or len(self.dates) > 1:
                self._inputs.hold(self.dates, resources)
            self._inputs.note_unplaced()
        return settled

    def run(self, date: dt.date, as_of: dt.datetime, *, may_replace: bool) -> NightlyRun:
        with self.reports.errors_recorded([date]):
            run, metrics, past = self._evaluate(date, as_of, may_replace)
            if self._drift:
                earlier = sorted(day for day in self._runs if day < date)[-TREND_RUNS:]
                run = with_drift_trend(self._drift.added_to(run, past), self.store, earlier)
            run = with_advice(run, past, self.config, self._file and redact(self._file), self._overrides)
            require_checks(run._outcomes)
            # In this order, a verdict on disk means that all else is there too.
            rows = self._stored_rows(run, metrics)
            self.store.replace(run.name, date, rows)
            self._runs.update(stored_runs(records.to_pandas(rows, self.store)))
            if (tracking := self.config.output.mlflow) and (problem := tracking.log(run)):
                run = replace(run, notes=[problem, *run.notes])
            self.reports.write(date, run)
        return run

    def note_breakage(self, date: dt.date, error: Exception) -> None:
        """Let `evalspark status` know, unless the date is an old one that was only run again."""
        # The error may be that history cannot be reached, and this must not hide it.
        with suppress(Exception):
            is_current = date not in self.dates or all(day <= date for day in self._runs)
            if is_current and not isinstance(error, RerunRefused | WouldChangeInput) and self.store.check():
                store_breakage(self.store, self.config.name, date, error)

    def _is_settling(self, window_end: dt.datetime, as_of: dt.datetime) -> bool:
        settle, zone = self.config.settle, parse_zone(self.config.window.timezone)
        return settle is not None and as_of < shift(window_end.astimezone(zone), settle)

    def _settled_dates(self, as_of: dt.datetime) -> list[dt.date]:
        """A date that broke when it was due is tried again, until the job has judged 30 days beyond it."""
        if not self.config.settle:
            return []
        latest = max((day for day, run in self._runs.items() if run.has_metrics), default=dt.date.min)
        waiting = [day for day, run in self._runs.items() if not (run.has_metrics or self._is_settling(run.end, as_of))]
        return sorted(day for day in waiting if day not in self.dates and latest - day < provisional.OVERDUE_AFTER)

    def _require_writable(self) -> None:
        if under_spark_submit():
            # Only the session knows the deploy mode, and the keys that were given with --conf.
            self._session()
        require_writable(filter(None, [self.reports.path(self.dates[0], "json")]))
        self.store.require_writable()

    def _protect(self, *inputs: Any, dates: Sequence[dt.date] = ()) -> None:
        files = [self.reports.path(date, ending) for date in dates or self.dates for ending in ("html", "json")]
        history = self.config.output.history.path
        try:
            OverwriteGuard([*files, history and below(history, f"{self.config.name}.json")]).protect(*inputs)
        except InputError as error:
            raise WouldChangeInput(str(error)) from None

    @cached_property
    def store(self) -> records.Store:
        return open_store(self.config.output.history.path, self.config.output.history.table, self._session)

    @cached_property
    def _runs(self) -> dict[dt.date, StoredRun]:
        """Read once and then kept up to date, or each date of a backfill would open every earlier run."""
        return stored_runs(self.store.read(records.Query(self.config.name, overall_only=True)))

    @cached_property
    def _edges(self) -> KeptEdges:
        return KeptEdges(self.config, lambda: self.store)

    @cached_property
    def _inputs(self) -> JobInputs:
        return JobInputs(self.config, self._session)

    @cached_property
    def _drift(self) -> DriftWatch | None:
        return DriftWatch(self.config.drift, self.config.gates, self._inputs) if self.config.drift else None

    @cached_property
    def _estimator(self) -> NightlyEstimator | None:
        applies = self.config.estimate.applies_to(self.config.evaluate)
        return NightlyEstimator(self.config, self._inputs, self.store, self._edges) if applies else None

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        charts = bool(self.config.output.reports)
        return checked_keywords(self.config.evaluate, self._gates, self._inputs.columns_alone(), charts=charts)

    def _evaluate(self, date: dt.date, as_of: dt.datetime, may_replace: bool) -> tuple[NightlyRun, pd.DataFrame, Past]:
        """The run, its metrics with the counts that its gates watch, and the past that it was held against."""
        config, stored = self.config, self._runs.get(date)
        bounds, tags = config.window.bounds(date), config.tags
        if stored and date not in self.dates:
            # A date that is caught up keeps the window and the tags that it had, such as its model's version.
            zone = bounds[0].tzinfo
            bounds = (stored.start.astimezone(zone), stored.end.astimezone(zone))
            tags = {name: value for name, value in stored.tags.items() if not name.startswith(TAG_PREFIX)}
        is_settling = self._is_settling(bounds[1], as_of)
        window = self._inputs.window(date, bounds, needs_labels=not (is_settling or config.waits_without_settle))
        earlier = [self._runs[day] for day in sorted(self._runs) if day < date]
        checks = InputChecks(config, window, earlier, stored, lambda: self._inputs.timed_rows)
        is_final = not (is_settling or (config.waits_without_settle and checks.lacks_labels()))
        if is_final:
            checks.require_labels()
        replaced = check_rerun(stored, window, is_final=is_final, replace=may_replace)

        gates = [gate for gate in self._gates if is_final or not provisional.needs_labels(gate, config)]
        evaluator = WindowEvaluator(config, self._keywords, self._edges)
        result = evaluator.measure(window) if is_final else evaluator.measure_without_labels(window, gates)
        ledger = result._header.ledger if is_final and result else provisional.ledger_of(window, result)
        checks.require_valid(ledger)
        if result:
            self._edges.keep(result)
        metrics = evaluator.with_counts(result, window, gates, is_final)
        past = Past(self.store, self._runs, config.name, date, bounds)
        outcomes, context, explained = self._judge(result, metrics, gates, past)
        judged = dict(zip(map(id, gates), outcomes, strict=True))

        notes = self._inputs.notes_on(window)
        if bounds[1] > as_of:
            notes.append(f"The window is open until {bounds[1].isoformat()}. Run this date again after that.")
        waiting = {day: run.end for day, run in self._runs.items() if day < date and not run.has_metrics}
        waiting |= {} if is_final else {date: bounds[1]}
        run = NightlyRun(
            name=config.name,
            date=date,
            window=bounds,
            result=result if is_final else None,
            window_rows=window.rows,
            labelled_rows=window.labelled,
            tags={name: redact(value) for name, value in tags.items()},
            config_hash=config.digest(),
            notes=list(map(redact, notes)),
            report_path=self.reports.place(date, "html"),
            verdict_path=self.reports.place(date, "json"),
            _outcomes=[judged.get(id(gate)) or provisional.waiting(gate, config) for gate in self._gates],
            _context=context,
            _explanations=explained if is_final else [],
            replaced=replaced,
            _ledger=ledger,
            state=records.FINAL if is_final else records.PROVISIONAL,
            overdue=provisional.overdue(waiting, as_of) if config.waits_without_settle else None,
        )
        if self._estimator and not is_final:
            run = self._estimator.added_to(run, window, earlier, past)
        elif self._estimator and stored and (stored.start, stored.end) == bounds:
            run = self._estimator.beside_truth(run, metrics)
        return run, metrics, past

    def _judge(
        self, result: Evaluation | Comparison | None, metrics: pd.DataFrame, gates: Sequence[Gate], past: Past
    ) -> tuple[list[GateOutcome], Context, list[Explanation]]:
        main, scope = headline(metrics), GateScope.of(self.config.evaluate)
        evidence = replace(past.evidence(gates, metrics, main), champion=scope.champion if result else None)
        outcomes = scope.judge(gates, evidence, result)
        scales = {main: scope.scale(main)} | {gate.metric: scope.scale(gate.metric, gate.better) for gate in gates}
        explained = explanations(self.config, self._file and redact(self._file), evidence, outcomes)
        return outcomes, context_of(evidence, outcomes, scales), explained

    def _stored_rows(self, run: NightlyRun, metrics: pd.DataFrame) -> pa.Table:
        tags, settings = {**run.tags, **self._edges.tags()}, self.config.metric_settings()
        main = headline(metrics) if run.result else None
        facts = run._facts() | {
            "format_version": records.FORMAT_VERSION,
            "evalspark_version": __version__,
            "window_start": run.window[0].astimezone(dt.timezone.utc),
            "window_end": run.window[1].astimezone(dt.timezone.utc),
            "finished_at": run.finished_at,
            "confidence": self.config.confidence,
            "tags": records.stored_tags(tags, run.status, run.state, run._ledger, settings, run._report_place, main),
            "gates": json.dumps([outcome.to_dict(_CHECKS_STORED) for outcome in run._outcomes], allow_nan=False),
        }
        tables = [metrics, as_metrics(run.drift)] if run.drift else [metrics]
        tables += self._estimator.stored_rows(run) if self._estimator else []
        return pa.concat_tables([records.to_rows(table, facts) for table in [*tables, *summable_counts(run.result)]])
