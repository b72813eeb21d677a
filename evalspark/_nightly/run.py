"""The nightly job: evaluate a window, judge it, store it, report it."""

import datetime as dt
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from evalspark import _api
from evalspark._config.loading import load_config
from evalspark._config.named_paths import named_paths
from evalspark._core.credentials import errors_redacted, redact
from evalspark._core.errors import InputError, counted
from evalspark._engine.opening import Session, callers_session
from evalspark._io.access import require_writable
from evalspark._io.overwrite_guard import OverwriteGuard
from evalspark._io.paths import below
from evalspark._nightly.bins import KeptEdges, slices_of
from evalspark._nightly.config import Audience, NightlyConfig, ReportPlace
from evalspark._nightly.context import context_of, headline
from evalspark._nightly.counts import count_metrics
from evalspark._nightly.dates import as_date, yesterday
from evalspark._nightly.drift import DriftWatch, as_metrics, with_drift_trend
from evalspark._nightly.explanations import explanations
from evalspark._nightly.gates.config import COUNT_METRICS
from evalspark._nightly.gates.judging import judge, judge_without_labels
from evalspark._nightly.gates.ratios import judge_ratios
from evalspark._nightly.gates.scale import Scale
from evalspark._nightly.gates.verdicts import GateOutcome
from evalspark._nightly.history import records
from evalspark._nightly.history.api import open_store
from evalspark._nightly.history.past import TREND_RUNS, Past, StoredRun, stored_runs
from evalspark._nightly.outcome import Context, Explanation, NightlyRun
from evalspark._nightly.outputs import ReportFolder, WouldChangeInput
from evalspark._nightly.window import JobInputs, WindowRows
from evalspark._results.comparison import Comparison
from evalspark._results.evaluation import Evaluation
from evalspark._spark.session import under_spark_submit
from evalspark._tasks.catalog import lookup
from evalspark._version import __version__

# History keeps each gate's worst checks. The rest can be worked out from its metrics, and are in the JSON verdict.
_CHECKS_STORED = 20
ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def run_nightly(config: str | os.PathLike[str] | Mapping[str, Any], date: dt.date | str | None = None) -> NightlyRun:
    """Run the job that `config`, a YAML file or a mapping, describes, for `date` (by default, yesterday).

    History and the report are written as by `evalspark nightly`. A failed gate does not raise: read the run's
    `verdict`, or call its `raise_if_failed()`. Bad config or data, an empty window included, raises InputError.

    >>> pd.DataFrame({"day": "2026-12-24", "y": [0, 1] * 200, "p": 0.9}).to_parquet("scores.parquet")
    >>> config = {
    ...     "name": "churn",
    ...     "input": "scores.parquet",
    ...     "window": {"time": "day"},
    ...     "evaluate": {"task": "binary", "label": "y", "score": "p"},
    ...     "gates": [{"metric": "accuracy", "min": 0.8}],
    ...     "output": {"history": "history"},
    ... }
    >>> run = es.run_nightly(config, date="2026-12-24")
    >>> run.verdict, run.result["accuracy"]
    ('fail', 0.5)
    """
    day = None if date is None else as_date(date, "date")
    with errors_redacted():
        job = NightlyJob.load(config, lambda timezone: [day or yesterday(timezone)], callers_session)
        job.prepare()
        return job.run(job.dates[0])


class NightlyJob:
    """A config with its history and inputs, which are opened once however many dates are run."""

    def __init__(self, config: NightlyConfig, dates: Sequence[dt.date], source: ConfigSource, session: Session) -> None:
        self.config, self.dates, self._session = config, dates, session
        self._file = None if isinstance(source, Mapping) else os.fspath(source)
        self.reports = ReportFolder(config.name, config.output.reports)
        self._gates = [part for gate in config.gates if not gate.column for part in gate.parts()]
        self._confidence = config.evaluate.confidence or 0.95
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
            return cls(config, dates_in(config.window.timezone), source, session)
        except InputError as error:
            with suppress(InputError):
                place = load_config(ReportPlace, source, overrides)
                ReportFolder(place.name, place.reports).withdraw(dates_in(place.timezone), error)
            with suppress(InputError):
                audience = load_config(Audience, source, overrides)
                audience.notify.of_error(audience.name, dates_in(audience.timezone)[0], error)
            raise

    def check(self) -> None:
        """Check the history's place and the inputs' schemas. Nothing is evaluated or written."""
        self._store.check()
        self._protect(*self._inputs.opened)
        self._keywords  # noqa: B018 (working them out checks them)
        if self._drift:
            self._drift.check(self.config.window.bounds(self.dates[0]))

    def prepare(self) -> None:
        """Check, and do once what all dates share. Call it before `run`."""
        with self._errors_told(self.dates):
            self._require_writable()
            self.check()
            self._inputs.note_unplaced()

    def run(self, date: dt.date) -> NightlyRun:
        with self._errors_told([date]):
            run, metrics = self._evaluate(date)
            if self._drift:
                earlier = sorted(day for day in self._runs if day < date)[-TREND_RUNS:]
                run = with_drift_trend(self._drift.added_to(run), self._store, earlier)
            # In this order, a verdict on disk means that all else is there too.
            rows = self._stored_rows(run, metrics)
            self._store.replace(run.name, date, rows)
            self._runs.update(stored_runs(records.to_pandas(rows, self._store)))
            self.reports.write(date, run)
            if self.config.notify and (problem := self.config.notify.send(run._alert())):
                run = replace(run, notes=[problem, *run.notes])
                self.reports.write(date, run)
        return run

    @contextmanager
    def _errors_told(self, dates: Sequence[dt.date]) -> Iterator[None]:
        """Put an error in the dates' verdicts, and send it to whoever is to hear of it."""
        try:
            with self.reports.errors_recorded(dates):
                yield
        except Exception as error:
            if self.config.notify:
                self.config.notify.of_error(self.config.name, dates[0], error)
            raise

    def _require_writable(self) -> None:
        if under_spark_submit():
            # Only the session knows the deploy mode, and the keys that were given with --conf.
            self._session()
        require_writable(filter(None, [self.reports.path(self.dates[0], "json")]))
        self._store.require_writable()

    def _protect(self, *inputs: Any) -> None:
        files = [self.reports.path(date, ending) for date in self.dates for ending in ("html", "json")]
        history = self.config.output.history.path
        try:
            OverwriteGuard([*files, history and below(history, f"{self.config.name}.json")]).protect(*inputs)
        except InputError as error:
            raise WouldChangeInput(str(error)) from None

    @cached_property
    def _store(self) -> records.Store:
        return open_store(self.config.output.history.path, self.config.output.history.table, self._session)

    @cached_property
    def _runs(self) -> dict[dt.date, StoredRun]:
        """Read once and then kept up to date, or each date of a backfill would open every earlier run."""
        return stored_runs(self._store.read(records.Query(self.config.name, last=max(self.dates), overall_only=True)))

    @cached_property
    def _edges(self) -> KeptEdges:
        return KeptEdges(self.config, self._store)

    @cached_property
    def _inputs(self) -> JobInputs:
        return JobInputs(self.config, self._session)

    @cached_property
    def _drift(self) -> DriftWatch | None:
        return DriftWatch(self.config.drift, self.config.gates, self._inputs) if self.config.drift else None

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        """The arguments of `evaluate` or `compare`, with any metric added that a gate needs."""
        options, data = self.config.evaluate, self._inputs.columns_alone()
        keywords = {"charts": bool(self.reports.folder), **options.keywords()}
        custom = options.custom or {}
        computed = [name for name in _api.check_options(data, **keywords) if name not in custom]
        more = [gate.metric for gate in self._gates if gate.metric not in (*computed, *custom, *COUNT_METRICS)]
        if not custom and all(lookup(name, options.task).per_class for name in computed + more):
            # History finds a run, and its gates, by a row that is about all the classes.
            more.append("accuracy")
        if more:
            keywords["metrics"] = computed + more
            _api.check_options(data, **keywords)
        return keywords

    def _evaluate(self, date: dt.date) -> tuple[NightlyRun, pd.DataFrame]:
        """The run, and its metrics with the counts that its gates watch."""
        config, bounds = self.config, self.config.window.bounds(date)
        past = Past(self._store, self._runs, config.name, date, bounds)
        window = self._inputs.window(date, needs_labels=not config.runs_without_labels)
        end = bounds[1].astimezone(dt.timezone.utc)
        if self._inputs.awaits_labels(window):
            past.require_no_metrics()
            result, metrics = None, pd.DataFrame(columns=list(records.METRIC_COLUMNS))
            outcomes = [judge_without_labels(gate, window.rows) for gate in self._gates]
            context = Context(metrics, None, self._confidence)
            explained: list[Explanation] = []
        else:
            result = self._measure(window)
            metrics = self._with_counts(result, window).assign(confidence=self._confidence, window_end=end)
            outcomes, context, explained = self._judge(result, metrics, past)
        notes = self._inputs.notes_on(window)
        if end > dt.datetime.now(dt.timezone.utc):
            notes.append(f"The window is open until {bounds[1].isoformat()}. Run this date again after that.")
        run = NightlyRun(
            name=config.name,
            date=date,
            window=bounds,
            result=result,
            window_rows=window.rows,
            labelled_rows=window.labelled,
            tags={name: redact(value) for name, value in config.tags.items()},
            config_hash=config.digest(),
            notes=list(map(redact, notes)),
            report_path=self.reports.place(date, "html"),
            verdict_path=self.reports.place(date, "json"),
            _outcomes=outcomes,
            _context=context,
            _explanations=explained,
            replaced=past.replaced(),
            _ledger=replace(window.usable.ledger, no_label=window.rows) if result is None else result._header.ledger,
            state=records.PROVISIONAL if result is None else records.FINAL,
        )
        return run, metrics

    def _measure(self, window: WindowRows) -> Evaluation | Comparison:
        config = self.config
        keywords: dict[str, Any] = {**self._keywords, "slices": self._edges.slices()}
        result = (_api.compare if config.evaluate.models else _api.evaluate)(window.usable, **keywords)
        expected = window.labelled if config.skips_unlabelled else window.rows
        # The window counts rows as they are stored, and the result the rows that they stand for.
        if not config.evaluate.count and result.rows + result.dropped != expected:
            raise InputError(
                f"The input changed while it was read: the window had {counted(expected, 'row')} to "
                f"evaluate, and then {result.rows + result.dropped:,}. Run again once its writer has finished."
            )
        return result

    def _with_counts(self, result: Evaluation | Comparison, window: WindowRows) -> pd.DataFrame:
        metrics = result._detailed_metrics
        counts = count_metrics(self._gates, window, metrics, self.config, slices_of(result), self._confidence)
        types = metrics.dtypes.to_dict()
        return pd.concat(
            [metrics, *(table.reindex(columns=types).astype(types) for table in counts)], ignore_index=True
        )

    def _judge(
        self, result: Evaluation | Comparison, metrics: pd.DataFrame, past: Past
    ) -> tuple[list[GateOutcome], Context, list[Explanation]]:
        main, custom, task = headline(metrics), self.config.evaluate.custom, self.config.evaluate.task_form
        evidence = past.evidence(self._gates, metrics, main)
        if isinstance(result, Comparison):
            constants = pd.concat([result[model].against_constant for model in result.models])
            evidence = replace(evidence, differences=result.differences, champion=result.champion)
        else:
            constants = result.against_constant
        evidence = replace(evidence, against_constant=constants)
        scales = [Scale.of(gate.metric, custom, gate.better, task) for gate in self._gates]
        outcomes = [
            judge_ratios(gate, evidence, result) if gate.ratio_to else judge(gate, evidence, scale)
            for gate, scale in zip(self._gates, scales, strict=True)
        ]
        by_metric = {gate.metric: scale for gate, scale in zip(self._gates, scales, strict=True)}
        context = context_of(evidence, outcomes, {main: Scale.of(main, custom, task=task), **by_metric})
        return outcomes, context, explanations(self.config, self._file and redact(self._file), evidence, outcomes)

    def _stored_rows(self, run: NightlyRun, metrics: pd.DataFrame) -> pa.Table:
        edges = {} if run.result is None else self._edges.keep(run.result)
        facts = run._facts() | {
            "format_version": records.FORMAT_VERSION,
            "evalspark_version": __version__,
            "window_start": run.window[0].astimezone(dt.timezone.utc),
            "window_end": run.window[1].astimezone(dt.timezone.utc),
            "finished_at": run.finished_at,
            "confidence": self._confidence,
            "tags": records.stored_tags({**run.tags, **edges}, run.state, run._ledger, self.config.metric_settings()),
            "gates": json.dumps([outcome.to_dict(_CHECKS_STORED) for outcome in run._outcomes], allow_nan=False),
        }
        tables = [metrics, as_metrics(run.drift)] if run.drift else [metrics]
        return pa.concat_tables([records.to_rows(table, facts) for table in tables])
