"""The scans of an estimate: fit the map on the reference, apply it to the current rows, and bin the parts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evalspark._core.errors import InputError
from evalspark._core.names import name_key
from evalspark._engine.job import Job
from evalspark._engine.scans import summarise
from evalspark._engine.table import Table
from evalspark._explain.change.sides import naming
from evalspark._explain.estimate.histograms import RANDOM_PARTS, Histograms, key_of
from evalspark._explain.estimate.kernel import ExpectedLabels, ScoreCells
from evalspark._explain.estimate.ranges import ErrorModel
from evalspark._explain.estimate.result import ASSUMPTION, Estimation
from evalspark._kernels.needs import Needs, Request
from evalspark._kernels.spec import Array
from evalspark._kernels.state.totals import Totals
from evalspark._present.wording import sentence
from evalspark._results.assembly import Assembly
from evalspark._results.evaluation import Evaluation
from evalspark._tasks.catalog import needs_of
from evalspark._tasks.projection import plan_projection
from evalspark._tasks.task import Options

MOST_SLICES = 1000
_MOST_EDGES = 32
_NO_RANGE = "The reference has too few rows like these to give a range"


def estimated(current: Table, reference: Table, options: Options, by_part: Options | None, level: float) -> Estimation:
    """`by_part` has the options that cross each slicing with the column of the reference's parts, which comes first."""
    with naming("the reference data"):
        fitting = Job.plan(reference, options)
        Job.plan(reference, by_part or options)
    with naming("the current data"):
        _unlabelled(current, fitting)
    with naming("the reference data"):
        fitting = fitting.with_edges()
        before = _assembled(fitting)
        known = before.evaluation(0)
        if not before.models[0].evidence.counts.actual.value[0].all():
            raise InputError("All the labels are one class, so they cannot show what a score means. Give more rows.")
    with naming("the current data"):
        job = _unlabelled(current, fitting)
        cells = ScoreCells("cells", _edges(known).astype(_precision(fitting, job)))
        now = _expected(_with(cells, job), known, before.classes, cells.edges.dtype)
    with naming("the reference data"):
        held_out = by_part or options
        held_out = replace(held_out, bins=held_out.bins | fitting.options.bins, metrics=("accuracy",), charts=False)
        parts = _assembled(_with(cells, Job.plan(reference, held_out, overall=not by_part).with_edges()))

    part, expected = by_part.slices[0][0] if by_part else None, now.evaluation(0)
    by_slice = Histograms(parts, cells, part)
    margins = ErrorModel(by_slice, Histograms(now, cells), [metric.name for metric in now.metrics], level).margins()
    ledgers = {"current": now.ledger(0), "reference": before.ledger(0)}
    notes = list(dict.fromkeys([*current.notes, *reference.notes, *expected.notes]))
    held = (by_slice.parts, part) if by_slice.parts > 1 else (RANDOM_PARTS, None)
    return Estimation(_table(expected, known, margins), level, *held, current.engine, notes, options.title, ledgers)


def _assembled(job: Job) -> Assembly:
    found, classes = job.run()
    return Assembly(
        found, job.options, job.metrics, classes, engine=job.table.engine, notes=[], ledger=job.table.ledger
    )


def _with(cells: ScoreCells, job: Job) -> Job:
    return replace(job, request=replace(job.request, needs=job.request.needs | Needs(aggregators=(cells,))))


def _unlabelled(table: Table, fitting: Job) -> Job:
    """The reference's job on other rows. It is planned as if they had the reference's label, which it does not read."""
    label, options = fitting.projection.columns["label"], replace(fitting.options, charts=False)
    columns = [column for column in table.columns if name_key(column.name) != name_key(label.name)]
    projection, spec, reducer = plan_projection([*columns, label], options, fitting.request.spec.sizes)
    del projection.columns["label"]
    needs = needs_of(fitting.metrics, options) | Needs(checksums=table.rows_can_change)
    return Job(table, options, fitting.metrics, projection, Request(replace(spec, labels=()), reducer, needs))


def _precision(*jobs: Job) -> type[np.floating[Any]]:
    """The coarser of the scores' types. Otherwise a float32's 0.7 would fall short of a step that starts at 0.7."""
    scores = [job.projection.columns[name] for job in jobs for name in job.request.spec.models[0].scores]
    return np.float32 if any(column.type == pa.float32() for column in scores) else np.float64


def _edges(known: Evaluation) -> Array:
    """Bins that follow the rows and the map's steps. Scores beyond all the reference's have bins of their own."""
    scores = [known.curve("thresholds")["threshold"].to_numpy(), known.calibrator().table["score"].to_numpy()]
    chosen = [each[np.linspace(0, len(each) - 1, _MOST_EDGES).round().astype(int)] for each in scores]
    highest = scores[0].max()
    return np.unique(np.concatenate([*chosen, [highest + 1e-6 * (abs(highest) or 1)]]))


def _expected(job: Job, known: Evaluation, classes: list[Any], precision: np.dtype[Any]) -> Assembly:
    steps, table, options = known.calibrator().table, job.table, job.options
    starts, probabilities = steps["score"].to_numpy(precision)[1:], steps["probability"].to_numpy()
    request = replace(job.request, reducer=ExpectedLabels(job.request.reducer, classes[1], starts, probabilities))

    def judge(totals: Totals) -> list[Any]:
        if (count := len(totals.slices)) > MOST_SLICES:
            raise InputError(f"There are {count:,} slices, and an estimate takes {MOST_SLICES:,}. Use coarser ones.")
        if unknown := [each for seen in totals.facts.class_values.values() for each in seen if each not in classes]:
            raise InputError(f"The prediction {unknown[0]!r} is not one of the reference's two classes, {classes}.")
        return list(job.judge(totals))

    found = summarise(table, job.projection, request, judge, job.metrics, options)
    return Assembly(found, options, job.metrics, classes, engine=table.engine, notes=[], ledger=table.ledger)


def _table(expected: Evaluation, known: Evaluation, margins: Array) -> pd.DataFrame:
    table, names = expected.metrics, {key_of(each.values): each.name for each in known._slices}
    before = known.metrics.set_index(["slice", "metric"])["value"].to_dict()
    same = {each.name: names.get(key_of(each.values)) for each in expected._slices}
    table["reference"] = [
        before.get((same[name], metric), np.nan) for name, metric in zip(table["slice"], table["metric"], strict=True)
    ]
    low, high = np.array([(each.low, each.high) for each in map(expected._metric, table["metric"])]).T
    table["lower"], table["upper"] = np.clip(table["value"].to_numpy() + margins.reshape(-1, 2).T, low, high)
    why = table["note"].where(table["value"].isna(), [_NO_RANGE if lacks else None for lacks in table["lower"].isna()])
    table["note"] = pd.Series(
        [ASSUMPTION if pd.isna(each) else f"{sentence(each)} {ASSUMPTION}" for each in why], dtype=object
    )
    return table[["metric", "slice", "value", "lower", "upper", "reference", "rows", "slice_values", "note"]]
