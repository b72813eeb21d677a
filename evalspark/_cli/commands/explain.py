"""`evalspark explain`."""

from typing import Annotated

from evalspark._cli.evaluation_job import OutputFlags, remedies_as_flags
from evalspark._cli.explain_job import Subject, between_inputs, of_job
from evalspark._cli.flags import (
    JOB_FLAGS,
    READING_FLAGS,
    ConfigFlag,
    FlagGroup,
    JsonFlag,
    Overrides,
    option_flags,
    replace_source,
)
from evalspark._core.errors import InputError
from evalspark._core.options import Flag, Spelling
from evalspark._present import terminal

_SIDE = "a path or, with --nightly, a run's date or the days FIRST..LAST."
_BY = Flag("COLUMN", "A column whose mix may have changed. A,B crosses two. Repeat.", Spelling.SLICINGS, "--by")


def _side_flags(side: str) -> FlagGroup:
    flags = {
        "path": Flag(side.upper(), f"The rows {side} the change: {_SIDE}", Spelling.POSITIONAL),
        "table": Flag("NAME", f"Read a catalog table as {side}.", name=f"--{side}-table"),
        "sql": Flag("QUERY", f"Read the rows of a query as {side}.", name=f"--{side}-sql"),
    }
    return FlagGroup(flags)


def command(
    *,
    before: Annotated[Overrides, _side_flags("before")],
    after: Annotated[Overrides, _side_flags("after")],
    config: ConfigFlag = None,
    job: Annotated[Overrides, JOB_FLAGS],
    subject: Annotated[Overrides, FlagGroup(Subject.flags())],
    options: Annotated[Overrides, option_flags("evaluate", ("metrics", "charts", "baseline"), slices=_BY)],
    output: OutputFlags,
    as_json: JsonFlag = False,
    reading: Annotated[Overrides, FlagGroup(READING_FLAGS)],
) -> None:
    """Say how much of a metric's change comes from the mix of traffic, and how much from performance.

    \b
    evalspark explain may.parquet june.parquet --task binary --label y --score p --by country --report why.html
    evalspark explain 2026-12-20 2026-12-24 --nightly conf/nightly.yaml --metric roc_auc
    evalspark explain 2026-10-01..2026-10-31 2026-11-01..2026-11-30 --nightly conf/nightly.yaml
    evalspark explain --nightly conf/nightly.yaml --last 28d    (against the 28 days before them)
    """
    other_inputs = config or any(side["table"] or side["sql"] for side in (before, after))
    dates = [side["path"] for side in (before, after) if side["path"]]
    has_days = job["start"] or job["end"] or job["last"]
    if any(job.values()) and (other_inputs or not job["nightly"] or len(dates) != (0 if has_days else 2)):
        raise InputError(
            "With --nightly, give two run dates, as in 2026-12-20 2026-12-24, or two ranges, as in "
            "2026-10-01..2026-10-31, or else the later period with --from and --to or --last. Give no other input."
        )
    if not (config or job["nightly"]) and not (any(before.values()) and any(after.values())):
        raise InputError(
            "Name both sides: two paths, --before-table and --after-table, or --before-sql and --after-sql."
        )
    overrides = {"evaluate": options, "explain": subject, "output": output}
    with terminal.progress("Explaining"), remedies_as_flags():
        if job["nightly"]:
            overrides = of_job(job, dates, reading, overrides)
        else:
            overrides |= {"before": replace_source(before | reading), "after": replace_source(after | reading)}
        change, files = between_inputs(config, overrides)
    files.publish(change, change.summary, change.to_dict(), as_json=as_json)
