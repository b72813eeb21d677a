"""One start of a job: the dates that were asked for, those whose labels have settled since, and one message."""

import datetime as dt
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from typing import Any

from evalspark._core.credentials import errors_redacted, redact
from evalspark._core.errors import InputError
from evalspark._engine.opening import callers_session
from evalspark._nightly import statuses
from evalspark._nightly.alert_text import Alert, error_alert
from evalspark._nightly.dates import as_date, as_instant, yesterday
from evalspark._nightly.history.records import FINAL, BrokenHistory
from evalspark._nightly.news import News, NewsItem
from evalspark._nightly.outcome import NightlyRun
from evalspark._nightly.outputs import WouldChangeInput
from evalspark._nightly.run import NightlyJob

Progress = Callable[[str], AbstractContextManager[object]]


def run_nightly(
    config: str | os.PathLike[str] | Mapping[str, Any],
    date: dt.date | str | None = None,
    *,
    as_of: dt.datetime | dt.date | str | None = None,
    replace: bool = False,
) -> NightlyRun:
    """Run the job that `config`, a YAML file or a mapping, describes, for `date` (by default, yesterday).

    History and the report are written as by `evalspark nightly`. A failed gate does not raise: read the run's
    `verdict`, or call its `raise_if_failed()`. Bad config or data, such as too few labels, raises InputError.

    `as_of` is the time to take as now. Stored dates whose labels have settled by then are judged too, and are in the
    run's `caught_up`. `replace=True` allows a rerun that has another window, or clearly fewer labelled rows.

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
    day, now = None if date is None else as_date(date, "date"), as_instant(as_of, "as_of")
    with errors_redacted():
        job = NightlyJob.load(config, lambda timezone: [day or yesterday(timezone, now)], callers_session)
        *settled, (_, run) = Batch(job, now, replace=replace).runs()
        if isinstance(run, InputError):
            raise run
        if errors := [f"{date}: {error}" for date, error in settled if isinstance(error, InputError)]:
            raise InputError("\n".join([f"{run.date} is stored ({run.status}), but an earlier date broke.", *errors]))
        return run


class Batch:
    def __init__(self, job: NightlyJob, as_of: dt.datetime, *, replace: bool) -> None:
        self._job, self._as_of, self._replace = job, as_of, replace
        self._nights: list[tuple[NewsItem, Alert]] = []
        self._errors: dict[dt.date, Exception] = {}

    def runs(self, progress: Progress = nullcontext) -> Iterator[tuple[dt.date, NightlyRun | InputError]]:
        """Each date's run, or what broke it, oldest first. The last date that was asked for always comes last."""
        job, date = self._job, self._job.dates[0]
        *before, last = job.dates
        resources = ExitStack()
        try:
            settled = job.prepare(self._as_of, resources)
            for date in sorted([*before, *settled]):
                outcome = self._run(date, progress)
                yield date, outcome
                if isinstance(outcome, BrokenHistory):
                    self._tell()
                    return
            date = last
            outcome = self._run(date, progress)
        except Exception as error:
            self._note(date, error)
            self._tell(remembers=not isinstance(error, WouldChangeInput))
            raise
        finally:
            resources.close()
        problem = self._tell()
        if isinstance(outcome, NightlyRun) and (problem or settled):
            caught_up = {each.date: each.verdict for each, _ in self._nights if each.date in map(str, settled)}
            outcome = replace(outcome, notes=[*filter(None, [problem]), *outcome.notes], caught_up=caught_up)
            job.reports.write(last, outcome)
        yield last, outcome

    def _run(self, date: dt.date, progress: Progress) -> NightlyRun | InputError:
        """One bad night does not hold up the others."""
        outcome: NightlyRun | InputError
        try:
            with progress(f"Evaluating {date}"):
                outcome = self._job.run(date, self._as_of, may_replace=self._replace and date in self._job.dates)
        except InputError as error:
            outcome = error
        self._note(date, outcome)
        return outcome

    def _note(self, date: dt.date, outcome: NightlyRun | Exception) -> None:
        config = self._job.config
        if isinstance(outcome, NightlyRun):
            causes = [redact(str(each.gate)) for each in outcome._alarms]
            finding = NewsItem(str(date), outcome.verdict, outcome.status, outcome.state == FINAL, causes)
            self._nights.append((finding, outcome._alert()))
        else:
            # Any run that finishes shows that an error is over, unless the error came of judging settled labels.
            finding = NewsItem(str(date), "error", statuses.BROKEN, is_final=date not in self._job.dates)
            self._nights.append((finding, error_alert(config.name, date, outcome)))
            self._errors[date] = outcome

    def _tell(self, *, remembers: bool = True) -> str | None:
        job = self._job
        # Last of all, as a run that finishes after an error shows that it is over.
        for date, error in self._errors.items():
            job.note_breakage(date, error)
        if not job.config.notify:
            return None
        try:
            news = News(job.config.name, job.config.notify, job.store if remembers else None)
        except Exception:
            # Whatever is wrong with history or with Spark, people must still hear.
            news = News(job.config.name, job.config.notify, None)
        return news.send(self._nights, is_backfill=len(job.dates) > 1)
