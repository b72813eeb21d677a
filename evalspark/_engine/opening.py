"""The one way to open inputs as tables. It chooses one engine for all of them, and imports only that engine."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from evalspark._backends.in_memory import as_table, refuse_sets
from evalspark._core.calendar import unreadable_times
from evalspark._core.custom import columns_of_functions
from evalspark._core.errors import InputError, counted, pyspark_required, suggestion
from evalspark._core.ledger import Ledger
from evalspark._core.names import name_key
from evalspark._engine.arrow.table import ArrowTable
from evalspark._engine.filters import plan_filters, with_filtered_columns
from evalspark._engine.labels import LabelJoin, plan_join
from evalspark._engine.table import Table
from evalspark._io.paths import is_local
from evalspark._io.readers import Input, LocalInput, NeedsSpark, open_locally, read_input
from evalspark._io.readers.opened import Opened
from evalspark._io.source import InputConfig, LabelMatching, Uses
from evalspark._tasks.columns import DataColumn
from evalspark._tasks.options import Options

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Session = Callable[[], "SparkSession"]

_LABELS = "the labels"
ENGINES = ("auto", "local", "spark")
MOST_LOCAL_BYTES = 2 * 10**9
# Compressed files may take ten times their size once they are held in memory.
MOST_HELD_BYTES = 2 * 10**8
MOST_LOCAL_ROWS = 100_000_000

# spark-submit, Spark Connect and Databricks each set one of these.
_SIGNS_OF_A_PLATFORM = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """Where some rows are, and which of them to keep. Nothing has been opened yet."""

    _rows: Any
    """An `InputConfig`, or a frame of any kind."""
    _where: Mapping[str, Any] = field(default_factory=dict)
    _labels: "Source | None" = None
    _matching: LabelMatching = field(default_factory=LabelMatching)
    _parameters: Mapping[str, Any] = field(default_factory=dict)
    """The values to bind in a query."""

    @classmethod
    def of(cls, data: Any) -> "Source":
        if isinstance(data, str | os.PathLike):
            if not (path := os.fsdecode(data)):
                raise InputError("data is an empty path. Give the path of the predictions.")
            return Source(InputConfig.model_validate(path))
        if isinstance(data, InputConfig):
            return Source(data, data.where, cls.of(data.labels) if data.labels else None, data)
        return data if isinstance(data, Source) else Source(data)

    def __post_init__(self) -> None:
        if self._labels and not self._matching.key:
            raise InputError("labels needs key: the column, or columns, that match a prediction to its label.")
        if not self._labels and (self._matching.key or self._matching.missing or self._matching.latest):
            raise InputError("key, missing and latest say how to join a table of labels. Name that table in labels.")


class TableRequest(NamedTuple):
    data: Any
    """A path, a frame, an `InputConfig`, a `Source`, or a `Table` that is open already."""
    uses: Uses
    name: str | None = None
    """Where there are several inputs, the one that an error or a note is about, such as "the reference data"."""


def callers_session() -> "SparkSession":
    with pyspark_required():
        from evalspark._spark.frames import active_session
    return active_session()


def uses_of(options: Options) -> Uses:
    predictions = tuple(name for model in options.models for name in model.predictions)
    scores = tuple(name for model in options.models for name in model.scores)
    return options.task.uses(options.labels, predictions, scores) | Uses(
        numbers=tuple(options.other_numbers()),
        others=columns_of_functions(options.custom),
        groups=tuple(name for names in options.slices for name in names if name not in options.bins),
        keys=options.query + options.cluster,
        only=not options.has_sql,
        labels=options.labels,
        retrieval=options.task.retrieval(options),
    )


def open_for(data: Any, options: Options) -> Table:
    """The table that an evaluation with these options reads."""
    return open_table(data, uses_of(options), options.engine, has_sql=options.has_sql)


def open_table(
    data: Any,
    uses: Uses,
    engine: str = "auto",
    *,
    has_sql: bool = False,
    whole: bool = False,
    session: Session = callers_session,
) -> Table:
    return open_tables([TableRequest(data, uses)], engine, has_sql=has_sql, whole=whole, session=session)[0]


def open_tables(
    requests: Sequence[TableRequest],
    engine: str = "auto",
    *,
    has_sql: bool = False,
    whole: bool = False,
    session: Session = callers_session,
) -> list[Table]:
    """If one of the inputs needs Spark, all are opened there.

    `has_sql` says that SQL will be run on the rows. `whole` says that they will be used all at once, in this
    process's memory or as a DataFrame. `session` is called only if Spark is needed.
    """
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"engine cannot be {engine!r}. {suggestion(engine, ENGINES)}")
    tables: list[Table] = []
    for request in requests:
        table = _open_named(request, _Opener(engine, has_sql, whole, session))
        if table.engine == "spark" and engine != "spark":
            engine = "spark"
            tables = open_tables(requests[: len(tables)], engine, has_sql=has_sql, whole=whole, session=session)
        tables.append(table)
    return tables


def labels_request(labels: Any, matching: LabelMatching, uses: Uses) -> TableRequest:
    """A table of labels may supply any column that the job uses, so its columns have the same roles."""
    latest = (matching.latest,) if matching.latest else ()
    return TableRequest(labels, uses | Uses(join_keys=tuple(matching.key), others=latest, only=True), _LABELS)


def join_for(
    predictions: Table, labels: Table, matching: LabelMatching, uses: Uses, *, inputs: Sequence[Any], is_whole: bool
) -> LabelJoin:
    """`inputs` are the two as they were named. `is_whole` says that no query of a ranking was filtered out."""
    spellings = [text for each in inputs if isinstance(each, InputConfig) for text in each.missing_values or ()]
    join = plan_join(predictions.columns, labels.columns, matching, uses, missing_values=spellings, is_whole=is_whole)
    if join.latest and not (join.latest.holds_numbers or join.latest.kind_of_time):
        _count_timeless(labels, join.latest.name)
    return join


def _open_named(request: TableRequest, opener: "_Opener") -> Table:
    if isinstance(request.data, Table):
        return request.data
    prefix = f"In {request.name}: " if request.name else ""
    try:
        source = Source.of(request.data)
        uses = with_filtered_columns(request.uses, source._where)
        table = _labelled(source, uses, opener) if source._labels else _where(opener.open(source, uses), source._where)
    except InputError as error:
        if not prefix:
            raise
        raise InputError(f"{prefix}{error}") from None
    notes = list(table.notes)
    if request.name == _LABELS and table.ledger.malformed:
        # The ledger accounts for the predictions, so it has no place for these.
        notes.append(f"Dropped {counted(table.ledger.malformed, 'malformed row')}.")
    return table.with_notes(*(prefix + note for note in notes))


def _labelled(source: Source, uses: Uses, opener: "_Opener") -> Table:
    """The predictions with their labels. Unlike the rest of opening, this reads the keys and the labels."""
    assert source._labels is not None
    matching, keys = source._matching, set(map(name_key, source._matching.key))
    # A job that names no label may need any of the labels' columns.
    of_labels = labels_request(source._labels, matching, uses if uses.labels else replace(uses, only=False))
    requests = [TableRequest(Source(source._rows), uses | Uses(join_keys=tuple(matching.key), only=True)), of_labels]
    predictions, labels = open_tables(requests, **vars(opener))

    own = {name_key(column.name) for column in predictions.columns} - set(map(name_key, uses.labels))
    before = {name: wanted for name, wanted in source._where.items() if name_key(name) in own}
    on_keys = {name: wanted for name, wanted in before.items() if name_key(name) in keys}
    inputs = [source._rows, source._labels._rows]
    join = join_for(predictions, labels, matching, uses, inputs=inputs, is_whole=len(on_keys) == len(before))
    labelled = _where(predictions, before).labelled([each.name for each in join.label], join, _where(labels, on_keys))

    counts = labelled.count()
    table = labelled.usable.with_ledger(labelled.usable.ledger + counts.ledger(join))
    if counts.rows and not (counts.labelled or counts.missed) and (counts.unmatched or join.fill is None):
        raise InputError(
            f"None of the {counted(counts.rows, 'prediction')} has a label. Check that key is spelt alike in both "
            "tables, and that the labels are for these predictions."
        )
    table.origins = (*predictions.origins, *labels.origins)
    after = {name: wanted for name, wanted in source._where.items() if name not in before}
    return _where(table, after).with_notes(*predictions.notes, *labels.notes)


def _where(table: Table, where: Mapping[str, Any]) -> Table:
    """A row with no time may belong in a period, so the ledger counts it. Filters on times come last for that."""
    for each in sorted(plan_filters(table.columns, where), key=lambda each: bool(each.periods)):
        if len(each.periods) == len(each.conditions):
            table = table.with_ledger(table.ledger + Ledger(no_time=_count_timeless(table, each.column.name)))
        table = table.filtered(each)
    return table


def _count_timeless(table: Table, time: str) -> int:
    """Text that is there but is not ISO is refused."""
    rows, example = table.unreadable_times(time)
    if example is not None:
        raise unreadable_times(time, rows, example)
    return rows


@dataclass(frozen=True)
class _Opener:
    engine: str
    has_sql: bool
    whole: bool
    session: Session

    def open(self, source: Source, uses: Uses) -> Table:
        rows = source._rows
        if isinstance(rows, InputConfig) and rows.sql and self.engine != "local":
            return _frame_table(read_input(self._spark(), rows, uses, source._parameters))
        if isinstance(rows, InputConfig):
            return self._stored(rows, uses)
        refuse_sets(rows, uses.ranked)
        if (table := as_table(rows, uses.names() if uses.only else None)) is not None:
            return self._in_memory(table)
        if not type(rows).__module__.startswith("pyspark."):
            raise InputError(
                "data must be a Spark, pandas or Polars DataFrame, an Arrow table, a dict of arrays or a path, "
                f"not {type(rows).__module__}.{type(rows).__name__}. Convert it to one of those."
            )
        if self.engine == "local":
            raise InputError(
                "A Spark DataFrame is evaluated on Spark. Leave engine out, or pass the path of its files."
            )
        from evalspark._spark.frames import as_spark

        return _frame_table(Input(as_spark(rows)))

    def _in_memory(self, table: pa.Table) -> Table:
        if self.engine == "local" or (self.engine == "auto" and not self.has_sql):
            return ArrowTable.in_memory(table)
        spark = self._spark()
        from evalspark._engine.spark.table import DataFrameTable
        from evalspark._spark.frames import from_arrow

        return DataFrameTable(from_arrow(table, spark), Opened(), [DataColumn.of(field) for field in table.schema])

    def _stored(self, source: InputConfig, uses: Uses) -> Table:
        if self.engine == "local":
            try:
                return ArrowTable(open_locally(source, uses))
            except NeedsSpark as reason:
                raise InputError(f"{reason} Set engine='auto'.") from None
        if self.has_sql or not source.path:
            return _frame_table(read_input(self._spark(), source, uses))
        if self.engine == "auto" and is_local(source.path) and not _is_on_a_platform():
            try:
                is_held = self.whole and find_spec("pyspark")
                return ArrowTable(_open_small(source, uses, MOST_HELD_BYTES if is_held else MOST_LOCAL_BYTES))
            except NeedsSpark as reason:
                if not find_spec("pyspark"):
                    raise InputError(
                        f"{reason} PySpark is not installed: install evalspark's [spark] extra. If the input is only "
                        "large, and this machine has the memory, you can instead set engine='local'."
                    ) from None
        if self.whole:
            return _frame_table(read_input(self._spark(), source, uses))
        return _open_for_spark(self._spark(), source, uses)

    def _spark(self) -> "SparkSession":
        with pyspark_required():
            return self.session()


def _is_on_a_platform() -> bool:
    return any(name in os.environ for name in _SIGNS_OF_A_PLATFORM)


def _open_small(source: InputConfig, uses: Uses, most_bytes: int) -> LocalInput:
    opened = open_locally(source, uses, most_bytes=most_bytes)
    if opened.rows > MOST_LOCAL_ROWS:
        raise NeedsSpark(f"{source.path} has more than {MOST_LOCAL_ROWS:,} rows, so it is evaluated on Spark.")
    return opened


def _open_for_spark(spark: "SparkSession", source: InputConfig, uses: Uses) -> Table:
    """For tasks to read the row groups themselves if they can, and else as a DataFrame."""
    from evalspark._engine.spark.files import FilesTable
    from evalspark._io.readers.default_place import settled

    place, notes = settled(spark, source)
    try:
        opened = open_locally(place, uses, portable=True)
        same_rows = _at_version(source, opened.version)
        opened = replace(opened, notes=(*notes, *opened.notes))
        table = FilesTable(opened, spark, lambda: _frame_table(read_input(spark, same_rows, uses)))
        if not (obstacle := table.obstacle()):
            return table
    except (InputError, OSError) as error:
        # Spark may have credentials or a file system that pyarrow lacks. If the input is bad, it will say so too.
        obstacle = str(error)
    read = read_input(spark, source, uses)
    if read.version is not None or any(name.endswith(".parquet") for name in read.sources):
        read = replace(read, notes=(*read.notes, f"Read as a DataFrame, which is slower. {obstacle}"))
    return _frame_table(read)


def _at_version(source: InputConfig, version: int | None) -> InputConfig:
    """A Delta table may gain a commit between two reads of it."""
    pin = {} if version is None else {"versionAsOf": str(version)}
    return source.model_copy(update={"options": source.options | pin})


def _frame_table(read: Input) -> Table:
    from evalspark._engine.spark.table import DataFrameTable

    return DataFrameTable(read.data, read)
