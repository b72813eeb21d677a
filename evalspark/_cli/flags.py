"""Flags that stand for a config's keys. One that is not given is None, which leaves the config's value in force."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import typer

from evalspark._config.loading import Clear, Replace
from evalspark._core.bins import Bins, bins, parse_slices, spelt_slices
from evalspark._core.errors import InputError
from evalspark._core.names import name_key, split_names
from evalspark._core.options import OPTIONS, Flag, Spelling
from evalspark._tasks import TASK_NAMES

Overrides = dict[str, Any]

_TYPES_FOR_TYPER = {
    Spelling.INTEGER: int,
    Spelling.NUMBER: float,
    Spelling.SWITCH: bool,
    **dict.fromkeys((Spelling.TEXT, Spelling.POSITIONAL, Spelling.COLUMNS, Spelling.COSTS), str),
    **dict.fromkeys((Spelling.REPEATED, Spelling.NAMES, Spelling.SLICINGS, Spelling.PAIRS, Spelling.MODELS), list[str]),
    Spelling.WHERE: list[str],
    Spelling.FILL: str,
}


def flag(name: str, metavar: str | None, help: str) -> Any:
    """A Typer option, for use in `Annotated`."""
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


ConfigFlag = Annotated[str | None, flag("--config", "FILE", "A YAML config. Flags override it.")]
JsonFlag = Annotated[bool, flag("--json", None, "Print only JSON.")]
ReportFlag = Annotated[str | None, flag("--report", "FILE", "Write an HTML report.")]


@dataclass(frozen=True, eq=False)
class FlagGroup:
    """A command's parameter of type `Annotated[Overrides, FlagGroup(...)]` gets the values of these flags, by key."""

    flags: Mapping[str, Flag]
    finish: Callable[[Overrides], Overrides] = dict
    """Settles what depends on more than one flag."""
    block: Literal["input", "evaluate", "estimate", "drift"] | None = None
    """The block of a nightly job that `--nightly` takes their defaults from. A command with an input gets that flag."""

    def annotation(self, key: str) -> Any:
        """How one flag is declared to Typer."""
        own = self.flags[key]
        name, help = own.name_for(key), own.help.replace("{tasks}", ", ".join(TASK_NAMES))
        if own.spelling is Spelling.POSITIONAL:
            return Annotated[str | None, typer.Argument(metavar=own.placeholder, help=help, show_default=False)]
        if own.spelling is Spelling.SWITCH and not own.name:
            name = f"{name}/--no-{name.removeprefix('--')}"
        return Annotated[_TYPES_FOR_TYPER[own.spelling] | None, flag(name, own.placeholder, help)]

    def read(self, given: Mapping[str, Any]) -> Overrides:
        return self.finish({key: _value(given[key], own, own.name_for(key)) for key, own in self.flags.items()})


def _value(given: Any, own: Flag, name: str) -> Any:
    """What was typed, as a config would hold it."""
    if given is None or given == []:
        return None
    match own.spelling:
        case Spelling.NAMES:
            return names(given)
        case Spelling.COLUMNS:
            return _column_or_columns(given)
        case Spelling.SLICINGS:
            return [_column_or_columns(each) for each in given]
        case Spelling.PAIRS:
            return pairs(given, name, str(own.placeholder))
        case Spelling.MODELS:
            named = pairs([each if "=" in each else f"{each}={each}" for each in given], name, "new=p_new") or {}
            return Replace({model: _column_or_columns(columns) for model, columns in named.items()})
        case Spelling.FILL if given != "skip":
            return Replace(fill=re.sub("^fill[=:] *", "", given))
        case Spelling.WHERE:
            return _where(given)
        case Spelling.COSTS if "=" in given:
            return Replace(pairs(names([given]), name, "fp=1,fn=5") or {})
        case Spelling.COSTS:
            return [names([row]) for row in given.split(";")]
    return given


def pairs(given: list[str] | None, name: str, example: str) -> dict[str, str] | None:
    """Read a repeated `KEY=VALUE` flag."""
    found: dict[str, str] = {}
    for item in given or []:
        key, equals, value = item.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{name} takes a name and a value, as in {name} {example}, not {item!r}.")
        if key.strip() in found:
            raise InputError(f"{name} gives {key.strip()!r} twice. Keep one, or rename the other.")
        found[key.strip()] = value
    return found or None


def names(given: list[str] | None) -> list[str] | None:
    """Read a list flag that may be repeated, or hold commas, or both."""
    return split_names(given or []) or None


def _column_or_columns(given: str) -> str | list[str]:
    """Read `A` as one column and `A,B` as a list of them."""
    found = names([given]) if "," in given else None
    return given if not found else found if len(found) > 1 else found[0]


def _where(given: list[str]) -> dict[str, Any]:
    """Read `country=DE,FR`, `age>=18` and `age<30`. The column's type decides how a value is read."""
    where: dict[str, Any] = {}
    for item in given:
        if not (found := re.fullmatch(r"([^<>=!]+)(>=|<|=)([^=].*)?", item)):
            raise InputError(f"--where takes country=DE,FR, 'age>=18' or 'age<30', not {item!r}.")
        column, sign, value = found[1].strip(), found[2], (found[3] or "").strip()
        bound, earlier = "from" if sign == ">=" else "before", where.get(column, {})
        if earlier and (sign == "=" or isinstance(earlier, list) or bound in earlier):
            raise InputError(f"--where gives {column!r} twice. List its values in one, or give one >= and one <.")
        where[column] = (names([value]) or [None]) if sign == "=" else Replace(earlier, **{bound: value})
    return where


def replace_source(values: Overrides) -> Overrides:
    """An input on the command line takes the place of the config's, of whichever kind that is."""
    if values["path"] or values["table"] or values["sql"]:
        values |= {source: values[source] or Clear for source in ("path", "table", "sql")}
    if values["path"] is Clear:
        values["format"] = values["format"] or Clear
    return values


_SOURCE_FLAGS = {
    "path": Flag("PATH", "A file, folder, pattern or URI.", Spelling.POSITIONAL),
    "table": Flag("NAME", "Read a catalog table."),
    "sql": Flag("QUERY", "Read the rows of a query."),
}
READING_FLAGS = {
    "where": Flag("COLUMN=A,B", "Keep these rows only. Also 'COLUMN>=A' and 'COLUMN<B'. Repeat.", Spelling.WHERE),
    "labels": Flag("PATH", "Take the labels from this file or folder."),
    "key": Flag("A,B", "The columns that match a prediction to its label.", Spelling.NAMES),
    "missing": Flag("skip|VALUE", "Skip a prediction with no label, or give it this one.", Spelling.FILL),
    "latest": Flag("COLUMN", "Of a key's labels that differ, take the last by this column."),
    "format": Flag("NAME", "Any Spark format. Default: by the files' names."),
    "options": Flag("KEY=VALUE", "An option for Spark's reader.", Spelling.PAIRS, "--option"),
    "delimiter": Flag("CHAR", "CSV: what separates fields, or 'tab'."),
    "decimal": Flag("CHAR", "CSV: the decimal mark, '.' or ','."),
    "encoding": Flag("NAME", "CSV, JSON: the encoding, if not UTF-8."),
    "header_line": Flag("N", "CSV: the line that names the columns.", Spelling.INTEGER),
    "missing_values": Flag(
        "TEXT", "CSV: text that means missing, in place of NA and the like.", Spelling.REPEATED, "--missing-value"
    ),
    "date_order": Flag("dmy|mdy", "CSV, JSON: how to read 01/02/2026."),
    "label_case": Flag("keep|lower", "CSV, JSON: whether Yes and yes are two classes or one."),
    "list_separator": Flag("CHAR", "CSV, JSON: what separates the tags in a cell, as in red|blue."),
    "on_malformed": Flag("error|drop", "CSV, JSON: fail on malformed rows, or drop and count them."),
}
InputFlags = Annotated[Overrides, FlagGroup(_SOURCE_FLAGS | READING_FLAGS, replace_source, "input")]
# In a command that splits, --key is the splitter's.
_LABEL_KEY = {"key": replace(READING_FLAGS["key"], name="--label-key")}
SplitInputFlags = Annotated[Overrides, FlagGroup(_SOURCE_FLAGS | READING_FLAGS | _LABEL_KEY, replace_source, "input")]
JOB_FLAGS = FlagGroup(
    {
        "nightly": Flag("FILE", "Read a period of this nightly job's rows, with its labels and options."),
        "start": Flag("DATE", "With --nightly: the first day of the data.", name="--from"),
        "end": Flag("DATE", "With --nightly: the last day, included. Default: yesterday.", name="--to"),
        "last": Flag("LENGTH", "With --nightly: the latest days whose labels are due, as in 28d."),
    }
)


def option_flags(function: str, without: Collection[str] = (), **renamed: Flag) -> FlagGroup:
    """The flags of the `evaluate:` block, for the command that runs this function."""
    flags = {option.name: option.flag for option in OPTIONS if option.belongs_to(function)}
    off = Flag(None, "Compute no intervals or p-values.", Spelling.SWITCH, "--no-intervals")
    flags |= {"bins": BINS_FLAG, "no_intervals": off, **renamed}
    kept = {key: each for key, each in flags.items() if key not in without}
    return FlagGroup(kept, lambda values: _turn_intervals_off(slice_by_bins(values)), "evaluate")


BINS_FLAG = Flag(
    "COLUMN=BINS",
    "Slice by ranges: age=18,30,50, or amount=q5 for fifths, or day=1w or day=1mo,Europe/Berlin for times.",
    Spelling.PAIRS,
)


def slice_by_bins(values: Overrides) -> Overrides:
    """`--bins` applies wherever `--slice` names its column, and otherwise is a slicing of its own."""
    if given := values.pop("bins", None):
        slicings = list(parse_slices(values["slices"])[0])
        sliced = {name_key(name) for names in slicings for name in names}
        slicings += [(name,) for name in given if name_key(name) not in sliced]
        by_key = {name_key(name): parse_bins(name, text) for name, text in given.items()}
        binned = {name: by_key[name_key(name)] for names in slicings for name in names if name_key(name) in by_key}
        values["slices"] = spelt_slices(slicings, binned)
    return values


def parse_bins(column: str, text: str) -> Bins:
    if quantiles := re.fullmatch(r"q(\d+)", text.strip().lower()):
        return bins(column, quantiles=int(quantiles[1]))
    if of_time := re.fullmatch(r"(\d+ *[a-z]+)(?:, *(.+))?", text.strip(), re.IGNORECASE):
        return bins(column, every=of_time[1], timezone=of_time[2])
    try:
        edges = [int(edge) if edge.strip().lstrip("-").isdigit() else float(edge) for edge in text.split(",")]
    except ValueError:
        raise InputError(
            f"--bins takes edges, as in {column}=18,30,50, a number of bins, as in {column}=q5, or a length of time, "
            f"as in {column}=1w, not {text!r}."
        ) from None
    return bins(column, edges)


def _turn_intervals_off(values: Overrides) -> Overrides:
    if values.pop("no_intervals", None):
        if values["confidence"] is not None:
            raise InputError("--confidence and --no-intervals contradict each other. Give one.")
        values["confidence"] = "off"
    return values
