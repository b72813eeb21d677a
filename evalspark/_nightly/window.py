"""The rows of one run: the window's predictions, their labels, and the counts of both."""

import datetime as dt
from dataclasses import dataclass

from evalspark._core.calendar import parse_zone, unreadable_times
from evalspark._core.errors import InputError, counted
from evalspark._engine.filters import Filter, Period, find_time
from evalspark._engine.labels import LabelJoin, plan_join
from evalspark._engine.opening import Session, TableRequest, open_tables
from evalspark._engine.table import LabelledTable, Table
from evalspark._io.source import InputConfig, Uses
from evalspark._nightly.config import NightlyConfig
from evalspark._tasks.columns import find_column

# How a note on each input begins.
_PREDICTIONS, _LABELS, _REFERENCE = "", "Labels: ", "Drift's reference: "


@dataclass(frozen=True)
class WindowRows:
    everything: Table
    usable: Table
    """Both as in a `LabelledTable`."""
    rows: int
    labelled: int
    keyless: int


class JobInputs:
    """A job's inputs, opened on one engine and once for all the dates of a backfill. That checks their columns."""

    def __init__(self, config: NightlyConfig, session: Session) -> None:
        self._config, requests = config, _requests(config)
        engine, has_sql = config.engine or config.evaluate.engine, config.evaluate.has_sql
        opened = open_tables(list(requests.values()), engine, has_sql=has_sql, session=session)
        self.opened = [table.origin for table in opened]
        # The run reports how its inputs were read, so its results need not.
        self.notes = [f"{name}{note}" for name, table in zip(requests, opened, strict=True) for note in table.notes]
        tables = {name: table.with_notes() for name, table in zip(requests, opened, strict=True)}
        self._predictions, self._labels = tables[_PREDICTIONS], tables.get(_LABELS)
        self.reference = tables.get(_REFERENCE)
        """The input that drift is measured from."""
        self._time = find_time(self._predictions.columns, config.window.time, "window.time")
        self._join = _planned_join(config, self._predictions, self._labels) if self._labels else None
        self._label = find_column((self._labels or self._predictions).columns, config.evaluate.labels[0], "label").name

    def columns_alone(self) -> Table:
        """A table with the columns that a window has, for checking options against."""
        return self._labelled(self._predictions.without_rows()).usable

    def during(self, start: dt.datetime, end: dt.datetime) -> Table:
        """The predictions of that period alone. Nothing is read yet."""
        period = Period(start, end, parse_zone(self._config.window.timezone))
        return self._predictions.filtered(Filter(self._time, [period]))

    def note_unplaced(self) -> None:
        """Rows with no readable time or key are in no run, so they would otherwise go unseen."""
        time = self._time.name
        timeless, garbled = self._predictions.unreadable_times(time)
        if garbled is not None and self._config.evaluate.on_invalid != "drop":
            raise unreadable_times(time, timeless, garbled)
        if timeless:
            self.notes.append(f"No window holds the input's {counted(timeless, 'row')} with no time in {time}.")
        if not (self._labels and self._join):
            return
        labels, keyless = self._labels.count_keys(self._join.keys)
        types_differ = any(key.ours.type != key.theirs.type for key in self._join.keys)
        if not labels and types_differ and not self._config.runs_without_labels:
            # A file with no rows and the wrong types is more likely a broken export than a day with no labels.
            raise InputError("In labels.input: the data is empty. Check the step that wrote it.")
        if keyless:
            self.notes.append(f"No prediction can match the labels' {counted(keyless, 'row')} with no key.")

    def window(self, date: dt.date, *, needs_labels: bool = True) -> WindowRows:
        start, end = self._config.window.bounds(date)
        labelled, labels = self._labelled(self.during(start, end)), self._config.labels
        window = labelled.count()
        span = f"the window for {date}, from {start.isoformat()} to {end.isoformat()}"
        if not window.rows:
            raise InputError(
                f"The window is empty: no row has its {self._time.name} in {span}. "
                "Check that the predictions have landed, and the date, window.delay and window.timezone."
            )
        if labels and window.ambiguous:
            raise InputError(
                "The labels have duplicate keys: more than one label row matches "
                f"{counted(window.ambiguous, 'prediction')} in the window for {date}, such as "
                f"{', '.join(labels.key)} = {window.ambiguous_key}. "
                "Keep one label for each key, as with labels.input.sql, or add a column to labels.key."
            )
        if needs_labels and self._config.skips_unlabelled and not window.labelled:
            raise InputError(
                f"None of the {counted(window.rows, 'prediction')} in {span}, has a label. "
                "Check labels.key, or lengthen window.delay so that the labels have time to arrive."
            )
        return WindowRows(labelled.everything, labelled.usable, window.rows, window.labelled, window.keyless)

    def awaits_labels(self, window: WindowRows) -> bool:
        """Whether the run can only measure drift, and leaves its metrics to a rerun."""
        return self._config.runs_without_labels and not window.labelled

    def notes_on(self, window: WindowRows) -> list[str]:
        notes, labels = list(self.notes), self._config.labels
        if labels and (unlabelled := window.rows - window.labelled) and not self.awaits_labels(window):
            fate = f"given the label {labels.missing.fill}" if labels.missing else "skipped"
            notes.append(f"{unlabelled:,} of {counted(window.rows, 'prediction')} had no label, and were {fate}.")
        if window.keyless:
            notes.append(f"{window.keyless:,} of those had no key, or one too long for the float that holds it.")
        return notes

    def _labelled(self, predictions: Table) -> LabelledTable:
        return predictions.labelled(self._label, self._join, self._labels)


def _requests(config: NightlyConfig) -> dict[str, TableRequest]:
    uses = config.evaluate.uses() | Uses(join_keys=tuple(config.labels.key if config.labels else ()), only=True)
    watched = config.drift.watchlist().uses() if config.drift else Uses(only=True)
    of_predictions = uses | watched | Uses(times=(config.window.time,), only=True)
    requests = {_PREDICTIONS: TableRequest(config.input, of_predictions)}
    if config.labels:
        requests[_LABELS] = TableRequest(config.labels.input, uses)
    if config.drift and isinstance(config.drift.reference, InputConfig):
        # In the same roles, the columns of a text file get the same types on both sides.
        requests[_REFERENCE] = TableRequest(config.drift.reference, of_predictions.narrowed(watched.names()))
    return requests


def _planned_join(config: NightlyConfig, predictions: Table, labels: Table) -> LabelJoin:
    assert config.labels is not None
    return plan_join(
        predictions.columns,
        labels.columns,
        key=config.labels.key,
        label=config.evaluate.labels,
        uses=config.evaluate.uses(),
        fill=config.labels.missing.fill if config.labels.missing else None,
        missing_values=[text for source in (config.input, config.labels.input) for text in source.missing_values or ()],
    )
