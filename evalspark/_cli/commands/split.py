"""`evalspark split`."""

import warnings
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from evalspark._cli.flags import ConfigFlag, FlagGroup, InputFlags, JsonFlag, Overrides
from evalspark._cli.split_config import SplitterConfig
from evalspark._config.loading import load_config
from evalspark._config.named_paths import named_paths
from evalspark._config.sections import TaskName
from evalspark._core.errors import InputError, counted
from evalspark._core.options import Flag, Spelling
from evalspark._core.section import OneOrMore, Section
from evalspark._io.source import InputConfig, Uses
from evalspark._present import terminal
from evalspark._spark.session import spark_session
from evalspark._version import __version__

if TYPE_CHECKING:
    from evalspark._io.readers.opened import Opened
    from evalspark._io.split_folder import SplitFolder
    from evalspark._results.split_check import SplitCheck
    from evalspark.splits import Fold


_Format = Literal["parquet", "orc", "json", "csv"]


class CheckConfig(Section):
    label: Annotated[str | None, Flag("COLUMN", "Check: the label. Default: --stratify.")] = None
    task: Annotated[TaskName | None, Flag("TASK", "Check: one of {tasks}.")] = None
    time: Annotated[str | None, Flag("COLUMN", "Check: time order. Default: --time.", name="--check-time")] = None
    columns: Annotated[OneOrMore[str] | None, Flag("A,B,...", "Check: features. Default: all.", Spelling.NAMES)] = None
    folds: Annotated[
        int, Field(ge=0), Flag("N", "Check the first N folds. Default: 10.", Spelling.INTEGER, "--check-folds")
    ] = 10


class SplitOutput(Section):
    path: Annotated[str, Field(min_length=1), Flag("FOLDER", "Where to write the folds and manifest.", name="--output")]
    format: Annotated[_Format, Flag("NAME", "parquet (default), orc, json, csv.", name="--output-format")] = "parquet"
    overwrite: Annotated[bool, Flag(None, "Replace the folds that are in the output folder.", Spelling.SWITCH)] = False
    report: Annotated[str | None, Flag("FILE", "Write the worst fold's check as an HTML report.")] = None


class SplitConfig(Section):
    input: InputConfig
    split: SplitterConfig
    check: CheckConfig = CheckConfig()
    output: SplitOutput


def command(
    *,
    source: InputFlags,
    splitter: Annotated[Overrides, FlagGroup(SplitterConfig.flags())],
    output: Annotated[Overrides, FlagGroup(SplitOutput.flags())],
    check: Annotated[Overrides, FlagGroup(CheckConfig.flags())],
    config: ConfigFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write reproducible folds, with a manifest of their counts and of what a check of them found."""
    job = load_config(SplitConfig, config, {"input": source, "split": splitter, "check": check, "output": output})
    if job.output.report and not job.check.folds:
        raise InputError("The report shows a fold's check, so --check-folds must be 1 or more.")
    manifest, checks = _run(job, config)
    if job.output.report:
        max(checks, key=_badness).to_html(job.output.report)
    if as_json:
        terminal.print_json(manifest)
    else:
        _show(job, manifest, checks)


def _run(job: SplitConfig, config: str | None) -> tuple[dict[str, Any], list["SplitCheck"]]:
    splitter: Any = job.split.build()

    from evalspark._io.access import require_shared_with_spark
    from evalspark._io.readers import read_input
    from evalspark._io.split_folder import SplitFolder

    folder = SplitFolder(job.output.path, job.output.format, job.output.overwrite)
    guard = folder.guard(job.output.report).check(named_paths(job, config))
    with terminal.progress("Splitting") as now:
        checked = Uses(times=(job.check.time,) if job.check.time else (), copies=True)
        spark = spark_session()
        require_shared_with_spark(spark, folder.path)
        read = read_input(spark, job.input, job.split.uses() | checked)
        guard.protect(read)
        folder.require_writable(read.data)
        for note in read.notes:
            terminal.note(note)
        with warnings.catch_warnings():
            # Skipped windows are shown with the rest of the result.
            warnings.filterwarnings("ignore", "Skipped")
            folds = splitter.split(read.data)
        now("Checking")
        checks = [_check(job, fold) for fold in folds[: job.check.folds]]
        counts = _count_rows(folds)
        with folder.staged():
            entries = []
            for index, fold in enumerate(folds):
                now(f"Writing {fold.name}")
                check = checks[index].to_dict() if index < len(checks) else None
                entries.append(_stage_fold(folder, fold, counts[index]) | {"check": check})
            manifest = _manifest(job, read, splitter) | {"folds": entries, "skipped": folds.skipped}
            folder.publish(manifest)
    return manifest, checks


def _stage_fold(folder: "SplitFolder", fold: "Fold", counts: dict[str, int]) -> dict[str, Any]:
    """Write a fold's parts, and return its entry in the manifest."""
    paths = {part: f"{fold.name}/{part}" for part in ("train", "validation", "test") if getattr(fold, part) is not None}
    for part, place in paths.items():
        folder.stage_part(getattr(fold, part), place)
    rows = {part: counts[part] for part in paths}
    return {"name": fold.name, "details": dict(fold.details), "paths": paths, "rows": rows}


def _manifest(job: SplitConfig, read: "Opened", splitter: Any) -> dict[str, Any]:
    return {
        "format_version": 1,
        "evalspark_version": __version__,
        # Reader options are left out because they may hold passwords.
        "input": job.input.model_dump(include={"path", "table", "sql", "format"}, exclude_none=True)
        | {"version": read.version, "iceberg_snapshot": read.snapshot}
        | {"malformed_rows": read.malformed, "notes": list(read.notes)},
        "split": {"method": job.split.method, **asdict(splitter)},
        "format": job.output.format,
    }


def _check(job: SplitConfig, fold: "Fold") -> "SplitCheck":
    from evalspark.splits._check import check_split

    return check_split(
        fold.train,
        fold.test,
        key=job.split.key,
        time=job.check.time or job.split.time,
        label=job.check.label or job.split.stratify,
        columns=job.check.columns,
        task=job.check.task,
        timezone=job.split.timezone or "UTC",
    )


def _count_rows(folds: Any) -> dict[int, dict[str, int]]:
    """Every part of every fold in one scan."""
    from pyspark.sql import functions as F

    from evalspark.splits._plans import TEST, VALIDATION
    from evalspark.splits._spark.lookup import spare_names

    (name,) = spare_names(1)
    role = F.col("role")
    totals = (
        folds._roles(name)
        .select(F.posexplode(name).alias("fold", "role"))
        .groupBy("fold")
        .agg(
            F.sum(F.greatest(role, F.lit(0))).alias("train"),
            F.count_if(role == VALIDATION).alias("validation"),
            F.count_if(role == TEST).alias("test"),
        )
    )
    return {row.fold: row.asDict() for row in totals.collect()}


def _badness(check: "SplitCheck") -> tuple[int, int]:
    severities = list(check.findings["severity"])
    return severities.count("error"), severities.count("warning")


def _show(job: SplitConfig, manifest: dict[str, Any], checks: list["SplitCheck"]) -> None:
    folds = manifest["folds"]
    terminal.say(f"Wrote {counted(len(folds), 'fold')} and manifest.json to {job.output.path}", "bold")
    verdicts = {None: "not checked", True: "ok", False: "not ok"}
    rows = [[fold["name"], *fold["rows"].values(), verdicts[fold["check"] and fold["check"]["ok"]]] for fold in folds]
    terminal.print_table(["fold", *folds[0]["rows"], "check"], rows)
    for name, reason in manifest["skipped"].items():
        terminal.say(f"Skipped {name}, which has {reason}.")
    if checks:
        worst = max(checks, key=_badness)
        terminal.say()
        if len(checks) > 1:
            terminal.say(f"The worst of {len(checks)} checked folds is {folds[checks.index(worst)]['name']}.")
        terminal.say(repr(worst))
    if job.output.report:
        terminal.say(f"Report: {job.output.report}")
