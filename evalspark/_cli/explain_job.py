"""Explain a change between two inputs, or between two periods of a nightly job, and say where to write it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from evalspark._cli.flags import Overrides
from evalspark._cli.outputs import ResultOutput
from evalspark._config.loading import load_config
from evalspark._config.sections import EvaluateOptions
from evalspark._core.calendar import days_of
from evalspark._core.errors import InputError, listing
from evalspark._core.options import Flag
from evalspark._core.section import Section
from evalspark._io.source import InputConfig, JobInput, JobPeriod, LabelledJob
from evalspark._io.spark.session import spark_session

if TYPE_CHECKING:
    from evalspark._explain.change.result import Change
    from evalspark._nightly.config import NightlyConfig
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
    spans = [rows.period.with_labels for rows in (config.before, config.after) if isinstance(rows, JobInput)]
    overlap = bool(spans) and max(start for start, _ in spans) < min(end for _, end in spans)
    notes = ["The two windows share rows, so the intervals may be wider than they need be."] * overlap
    return explain(before, after, options, config.explain.metric, notes), config.output


def of_job(job: Overrides, sides: Sequence[str], reading: Overrides, overrides: Overrides) -> Overrides:
    """The overrides that set two periods of a nightly job side by side. With no `sides`, its flags name the later."""
    from evalspark._cli.job_flags import JobDefaults

    defaults = JobDefaults(**job)
    before, after = [_period(defaults.config, side) for side in sides] or (defaults.preceding(), defaults.period)
    flags, subject = overrides["evaluate"], overrides["explain"]
    options = defaults.across_periods(flags, flags, subject["model"])
    earlier, later = sides or (days_of(*each.with_labels).replace(" to ", "..") for each in (before, after))
    options["title"] = flags["title"] or f"{defaults.config.name}, {earlier} to {later}"
    rows = {"before": defaults.rows(before, reading), "after": defaults.rows(after, reading)}
    picked = {"explain": subject | {"model": None}} if defaults.config.evaluate.models else {}
    return overrides | rows | picked | {"evaluate": options}


def _period(config: "NightlyConfig", side: str) -> JobPeriod:
    """`A..B` is days of the data, and a date alone is the window of that night's run."""
    from evalspark._nightly.dates import as_date
    from evalspark._nightly.periods import between, period_of

    start, is_range, end = side.partition("..")
    if is_range:
        return period_of(config, start, end or None)
    return between(config, config.window.bounds(as_date(side, "Each run's date")))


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
