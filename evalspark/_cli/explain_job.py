"""Explain a change between two inputs, or between the windows of two nightly runs, and say where to write it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from evalspark._cli.flags import Overrides
from evalspark._cli.outputs import ResultOutput
from evalspark._config.loading import load_config
from evalspark._config.sections import EvaluateOptions
from evalspark._core.errors import InputError, listing
from evalspark._core.options import Flag
from evalspark._core.section import Section
from evalspark._io.source import InputConfig, LabelledJob
from evalspark._io.spark.session import spark_session

if TYPE_CHECKING:
    from evalspark._explain.change.result import Change
    from evalspark._tasks.task import Options


class Subject(Section):
    metric: Annotated[str | None, Flag("NAME", "The metric to explain. Default: the one that leads reports.")] = None
    model: Annotated[str | None, Flag("NAME", "Which of a config's models to explain.")] = None


class ExplainConfig(LabelledJob):
    inputs = ("before", "after")

    before: InputConfig
    after: InputConfig
    evaluate: EvaluateOptions
    explain: Subject = Subject()
    output: ResultOutput = ResultOutput()


def between_inputs(file: str | None, overrides: Overrides) -> tuple["Change", ResultOutput]:
    from evalspark._engine.opening import TableRequest, open_tables
    from evalspark._explain.change.api import explain

    config = load_config(ExplainConfig, file, overrides)
    options = _options(config.evaluate, config.explain)
    guard = config.output.guard(config, file)
    requests = [TableRequest(getattr(config, side), config.evaluate.uses(), side) for side in ("before", "after")]
    before, after = open_tables(requests, options.engine, has_sql=options.has_sql, session=spark_session)
    guard.protect(*before.origins, *after.origins)
    return explain(before, after, options, config.explain.metric, []), config.output


def between_runs(file: str, dates: Sequence[str], overrides: Overrides) -> tuple["Change", ResultOutput]:
    """The windows are read from the job's inputs as they are now. History gives only the edges of its bins."""
    from evalspark._explain.change.api import explain
    from evalspark._nightly.bins import KeptEdges
    from evalspark._nightly.config import NightlyConfig
    from evalspark._nightly.dates import as_date
    from evalspark._nightly.history.api import open_store
    from evalspark._nightly.window import JobInputs

    days = [as_date(date, "Each run's date") for date in dates]
    subject, output = Subject(**overrides["explain"]), load_config(ResultOutput, None, overrides["output"])
    # A gate may name a slice that --by has replaced.
    changes = {"input": overrides["input"], "evaluate": overrides["evaluate"], "gates": []}
    config = load_config(NightlyConfig, file, changes | {"engine": overrides["evaluate"]["engine"]})
    history = config.output.history
    slices = KeptEdges(config, lambda: open_store(history.path, history.table, spark_session)).slices()
    options = _options(config.evaluate.model_copy(update={"slices": slices}), subject)
    guard = output.guard(config, file, *config.stored_paths())
    inputs = JobInputs(config, spark_session)
    guard.protect(*inputs.opened)
    inputs.note_unplaced()

    before, after = map(inputs.window, days)
    notes = list(inputs.notes)
    for day, window in zip(days, (before, after), strict=True):
        notes += [f"On {day}: {note}" for note in inputs.notes_on(window) if note not in inputs.notes]
    starts, ends = zip(*map(config.window.bounds, days), strict=True)
    if max(starts) < min(ends):
        notes.append("The two windows share rows, so the intervals may be wider than they need be.")
    options = replace(options, title=options.title or f"{config.name}, {days[0]} to {days[1]}")
    return explain(before.usable, after.usable, options, subject.metric, notes), output


def _options(evaluate: EvaluateOptions, subject: Subject) -> "Options":
    """With the one model that is to be explained."""
    from evalspark._tasks.options import parse_options

    if not evaluate.slices:
        raise InputError("Name the columns whose mix may have changed, as in --by country (in a config, slices:).")
    options = parse_options(**evaluate.keywords())
    if chosen := tuple(model for model in options.models if model.name == subject.model):
        return replace(options, models=chosen)
    if evaluate.models:
        raise InputError(f"Say which model to explain, with --model and one of {listing(evaluate.models)}.")
    raise InputError("--model picks one of a config's models, and there is only one. Leave it out, or give --score.")
