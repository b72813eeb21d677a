"""`evalspark history`."""

import json as json_text
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from evalspark._cli.flags import JsonFlag, ReportFlag, flag, names
from evalspark._cli.history_source import JobFlag, PathFlag, TableFlag, find_history
from evalspark._core.errors import InputError, suggestion
from evalspark._present import terminal

if TYPE_CHECKING:
    import pandas as pd


def command(
    path: PathFlag = None,
    table: TableFlag = None,
    config: JobFlag = None,
    name: Annotated[str | None, flag("--name", "NAME", "Only this job's runs.")] = None,
    first: Annotated[str | None, flag("--from", "DATE", "Only runs from this date.")] = None,
    last: Annotated[str | None, flag("--to", "DATE", "Only runs up to this date, included.")] = None,
    metric: Annotated[
        list[str] | None, flag("--metric", "A,B,...", "Show these metrics, with their intervals.")
    ] = None,
    slice: Annotated[
        list[str] | None, flag("--slice", "NAME", "Show this slice, such as country=DE. Repeat it for more.")
    ] = None,
    output: Annotated[str | None, flag("--output", "FILE", "Write the stored rows as .csv or .parquet.")] = None,
    report: ReportFlag = None,
    json: JsonFlag = False,
) -> None:
    """Show the runs that `evalspark nightly` has stored."""
    from evalspark._nightly.history.api import read_history
    from evalspark._nightly.history.timeline import HistoryView

    path, table, job = find_history(path, table, config, [output, report])
    read = partial(read_history, path, table=table, name=name or job)
    rows = read(start=first, end=last)
    earlier = read(end=last, view="runs") if first else rows.head(0)
    behind = {run.name: run.run_date.date() for run in earlier[~earlier["name"].isin(rows["name"])].itertuples()}
    slices = slice and _stored_names(slice, rows)
    chosen = _keep(_keep(rows, "metric", names(metric)), "slice", slices)
    timeline = HistoryView(rows, names(metric), slices, behind=behind, written_to=report)

    if output:
        from evalspark._io.tables import write_table

        write_table(chosen.assign(run_date=chosen["run_date"].dt.date), output)
    if report:
        timeline.to_html(report)
    if json:
        nested = ("tags", "gates", "ledger", "settings")
        runs = [run | {key: json_text.loads(run[key] or "null") for key in nested} for run in _objects(timeline.runs)]
        metrics = _objects(chosen.loc[:, :"note"])
        last_runs = {name: str(date) for name, date in behind.items()}
        terminal.print_json({"format_version": 1, "runs": runs, "metrics": metrics, "behind": last_runs})
        return
    if rows.empty:
        terminal.say("No runs are stored for these dates.")
    else:
        shown = timeline.figures() if metric or slice else timeline.overview()
        terminal.print_table(list(shown.columns), shown.astype(object).where(shown.notna(), None).to_numpy().tolist())
    for each, date in behind.items():
        terminal.say(f"{each} has no run in these dates. Its last before them was on {date}.", "bold yellow")
    for written in filter(None, (output, report)):
        terminal.say(f"Wrote {written}")


def _stored_names(slices: list[str], rows: "pd.DataFrame") -> list[str]:
    """The slices as history spells them, in whichever order their columns were given."""
    from evalspark._results.slice_lookup import SliceNames, parse_slice

    stored = SliceNames(rows)
    found = {each: stored.find(values) for each in slices if (values := parse_slice(each))}
    return [name for each in slices for name in found.get(each) or [each]]


def _keep(rows: "pd.DataFrame", column: str, wanted: list[str] | None) -> "pd.DataFrame":
    if not wanted or rows.empty:
        return rows
    stored = rows[column].unique().tolist()
    for value in wanted:
        if value not in stored:
            raise InputError(f"These runs have no {column} {value!r}. {suggestion(value, stored)}")
    return rows[rows[column].isin(wanted)]


def _objects(rows: "pd.DataFrame") -> list[dict[str, Any]]:
    """Rows as JSON can hold them. pandas' own JSON would round the figures."""
    rows = rows.replace([float("inf"), float("-inf")], float("nan")).assign(run_date=rows["run_date"].astype(str))
    for column in rows.select_dtypes("datetimetz"):
        rows[column] = [moment.isoformat() for moment in rows[column]]
    objects: list[dict[str, Any]] = rows.astype(object).where(rows.notna(), None).to_dict("records")
    return objects
