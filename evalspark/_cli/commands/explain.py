"""`evalspark explain`."""

from typing import Annotated

from evalspark._cli.evaluation_job import OutputFlags, remedies_as_flags
from evalspark._cli.explain_job import Subject, between_inputs, between_runs
from evalspark._cli.flags import (
    READING_FLAGS,
    ConfigFlag,
    FlagGroup,
    JsonFlag,
    Overrides,
    flag,
    option_flags,
    replace_source,
)
from evalspark._core.errors import InputError
from evalspark._core.options import Flag, Spelling
from evalspark._present import terminal

_BY = Flag("COLUMN", "A column whose mix may have changed. A,B crosses two. Repeat.", Spelling.SLICINGS, "--by")


def _side_flags(side: str) -> FlagGroup:
    flags = {
        "path": Flag(
            side.upper(), f"The rows {side} the change: a path or, with --nightly, a date.", Spelling.POSITIONAL
        ),
        "table": Flag("NAME", f"Read a catalog table as {side}.", name=f"--{side}-table"),
        "sql": Flag("QUERY", f"Read the rows of a query as {side}.", name=f"--{side}-sql"),
    }
    return FlagGroup(flags)


def command(
    *,
    before: Annotated[Overrides, _side_flags("before")],
    after: Annotated[Overrides, _side_flags("after")],
    config: ConfigFlag = None,
    nightly: Annotated[str | None, flag("--nightly", "FILE", "Explain two runs of this nightly job.")] = None,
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
    """
    other_inputs = config or any(side["table"] or side["sql"] for side in (before, after))
    if nightly and (other_inputs or not (before["path"] and after["path"])):
        raise InputError("With --nightly, give two run dates, as in 2026-12-20 2026-12-24, and no other input.")
    if not config and not (any(before.values()) and any(after.values())):
        raise InputError(
            "Name both sides: two paths, --before-table and --after-table, or --before-sql and --after-sql."
        )
    overrides = {"evaluate": options, "explain": subject, "output": output}
    with terminal.progress("Explaining"), remedies_as_flags():
        if nightly:
            change, files = between_runs(nightly, [before["path"], after["path"]], overrides | {"input": reading})
        else:
            sides = {"before": replace_source(before | reading), "after": replace_source(after | reading)}
            change, files = between_inputs(config, overrides | sides)
    files.publish(change, change.summary, change.to_dict(), as_json=as_json)
