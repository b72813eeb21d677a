"""The scale of each series for MASE, in this process or on Spark."""

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._core import frames
from evalspark._core.errors import InputError
from evalspark._core.uses import Uses
from evalspark._engine.arrow.in_memory import as_table
from evalspark._engine.opening import open_table
from evalspark._kernels.arrow import decoded, encode, floats, is_exact, joined
from evalspark._kernels.columns import PAST_FLOATS
from evalspark._kernels.spec import Array
from evalspark._tasks.columns import DataColumn, find_column

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Other spellings of a time, such as 31/01/2026 or 9:30, do not sort in the order of time.
_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_SORTS_AS_TEXT = rf"^(\d{{4}}(-\d\d|-?W\d\d|-?Q\d)?|{_DATE}(/{_DATE}|[T ](\d\d|{_CLOCK}))?)$"
# Nor does a time with a zone, since the same hour comes twice when the clocks go back.
_HAS_ZONE = rf"^{_DATE}[T ]{_CLOCK}(Z| UTC|[+-]\d\d(:?\d\d)?)$"


def naive_scale(
    history: Any, *, label: str, time: str, series: str | Sequence[str] | None = None, season: int = 1
) -> Any:
    """The mean absolute error, in each series' history, of repeating the value from one season earlier.

    Join the result to the forecasts, and give `scale="scale"` to `evaluate` for MASE.

    Args:
        history: The rows that the model was trained on, in any form that `evaluate` takes. A series needs a row for
            every period, since a season is counted in rows. Pairs of rows with a missing label are left out.
        label: The column of amounts.
        time: The column that puts a series in order.
        series: The column, or columns, that tell the series apart. By default there is one series.
        season: The number of periods in a season, such as 7 for days with a weekly pattern.

    Returns:
        The `series` columns and `scale`, which is null for a series too short, in a frame of the same kind. Files
        give a pandas frame, or a Spark one if Spark reads them.

    >>> history = pd.DataFrame({"shop": ["a", "a", "a"], "day": [1, 2, 3], "sold": [10, 12, 8]})
    >>> es.naive_scale(history, label="sold", time="day", series="shop").to_dict("records")
    [{'shop': 'a', 'scale': 3.0}]
    """
    if isinstance(season, bool) or not isinstance(season, numbers.Integral) or season < 1:
        raise InputError(f"season must be a whole number of periods, 1 or more, not {season!r}.")
    keys = [series] if isinstance(series, str) else list(series or ())
    if frames.frame_kind(history) is None:
        rows = open_table(history, Uses(numbers=(label,), others=(time,), keys=tuple(keys), only=True))
        history = rows.to_spark() if rows.engine == "spark" else rows.to_arrow().to_pandas(integer_object_nulls=True)
    history = frames.collected(history)
    if (table := as_table(history, [label, time, *keys])) is not None:
        found = _find_columns([DataColumn.of(field) for field in table.schema], label, time, keys)
        return _like(history, found.keys, *_in_process(table, found, int(season)))
    from evalspark._io.spark.columns import described
    from evalspark._io.spark.frames import as_spark

    frame = as_spark(history, "history")
    return _on_spark(frame, _find_columns([described(field) for field in frame.schema], label, time, keys), int(season))


class _Columns(NamedTuple):
    label: DataColumn
    time: DataColumn
    keys: list[str]


def _find_columns(columns: list[DataColumn], label: str, time: str, keys: list[str]) -> _Columns:
    amounts = find_column(columns, label, "label")
    if not amounts.holds_numbers:
        raise InputError(f"The label column {amounts.name!r} has type {amounts.type_name}. Cast it to double.")
    keys = list(dict.fromkeys(find_column(columns, name, "series").name for name in keys))
    if "scale" in map(str.lower, keys):
        raise InputError("A series column cannot be named 'scale', as the result's own column is. Rename it.")
    return _Columns(amounts, find_column(columns, time, "time"), keys)


def _require_fit(columns: _Columns, *, ordered: bool, repeated: bool, past_floats: bool) -> None:
    label, time, _ = columns
    if not ordered:
        raise InputError(
            f"The time column {time.name!r} has a null, or text that is not written like 2026-01-31 or "
            "2026-01-31 09:30, or times both with and without a zone. Make it a date or a number in every row."
        )
    if past_floats and is_exact(label.type):
        raise InputError(PAST_FLOATS.format(label.name))
    if repeated:
        raise InputError(
            f"A series must have one row for each time, but {time.name!r} repeats within one. "
            "Name every column that tells the series apart in series, or add such rows up first."
        )


def _in_process(table: pa.Table, columns: _Columns, season: int) -> tuple[Array, Array]:
    """The first row of each series, in the order of the table, and its scale."""
    if not table.num_rows:
        return np.empty(0, np.intp), np.empty(0)
    ranks, amounts = _ranks_of_times(joined(table[columns.time.name])), floats(joined(table[columns.label.name]))
    rows = pd.DataFrame({"series": _series_numbers(table, columns.keys), "time": ranks, "amount": amounts})
    repeated = rows.duplicated(["series", "time"]).any()
    _require_fit(columns, ordered=ranks is not None, repeated=repeated, past_floats=rows["amount"].abs().max() >= 2**53)
    changes = rows.sort_values("time").groupby("series")["amount"].diff(season).abs()
    return rows.drop_duplicates("series").index.to_numpy(), changes.groupby(rows["series"]).mean().to_numpy()


def _series_numbers(table: pa.Table, keys: list[str]) -> Array:
    """The series are numbered from 0 as they first appear."""
    series = np.zeros(table.num_rows, np.int64)
    for name in keys:
        values = decoded(joined(table[name]))
        if pa.types.is_nested(values.type):
            raise InputError(f"The series column {name!r} has type {values.type}. Give each of its parts a column.")
        if pa.types.is_floating(values.type):
            values = pc.add(values.cast(pa.float64()), 0.0)  # minus zero is zero
        series = pd.factorize(series * table.num_rows + encode(values)[0])[0]
    return series


def _ranks_of_times(times: pa.Array) -> Array | None:
    """Equal times have equal ranks. None if some row has no place in the order."""
    if pa.types.is_nested(times.type):
        return None
    codes, distinct = encode(times)
    if pc.any(distinct.is_null(nan_is_null=True)).as_py():
        return None
    if distinct.type in (pa.string(), pa.large_string()):
        if pc.all(pc.match_substring_regex(distinct, _SORTS_AS_TEXT)).as_py():
            distinct = pc.replace_substring(distinct, "T", " ")
        else:
            try:
                distinct = pc.replace_substring(distinct, " UTC", "Z").cast(pa.timestamp("ns", "UTC"))
            except pa.ArrowInvalid:
                return None
    return np.asarray(pc.rank(distinct, tiebreaker="dense"))[codes]


def _like(history: Any, keys: list[str], first_rows: Array, scales: Array) -> Any:
    """The keys and the scales as a frame of the history's kind. A scale is missing in that kind's own way."""
    kind = frames.frame_kind(history)
    if kind == "pandas":
        return history.rename(columns=str)[keys].take(first_rows).reset_index(drop=True).assign(scale=scales)
    if kind == "dict":
        own = {name: values for name, values in history.items() if str(name) in keys}
        return frames.with_column(frames.take_rows(own, first_rows), "scale", scales)
    rows, with_nulls = frames.take_rows(history, first_rows), pa.array(scales, from_pandas=True)
    if kind == "polars":
        return type(rows)({**{name: rows[name] for name in keys}, "scale": with_nulls})
    return type(rows).from_arrays([*map(rows.column, keys), with_nulls], [*keys, "scale"])


def _on_spark(history: "DataFrame", columns: _Columns, season: int) -> "DataFrame":
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    from evalspark._io.spark.columns import column

    label, time, keys = columns
    series, when, amount = [column(name) for name in keys], column(time.name), column(label.name).cast("double")
    if pa.types.is_string(time.type):
        # Spark reads a zone only after the seconds.
        with_seconds = F.regexp_replace(when, r"^(.{16})(?=[ Z+-])", "$1:00")
        instant = F.when(when.rlike(_HAS_ZONE), F.try_to_timestamp(with_seconds))
        text = F.when(when.rlike(_SORTS_AS_TEXT), F.translate(when, "T", " "))
        when, ordered = F.struct(instant.alias("instant"), text.alias("text")), [instant.isNotNull(), text.isNotNull()]
    else:
        ordered = [when.isNotNull() & ~F.isnan(when) if pa.types.is_floating(time.type) else when.isNotNull()]
    in_order = Window.partitionBy(*series).orderBy(when)
    checks = [when == F.lag(when).over(in_order), F.abs(amount) >= 2**53, *(~each for each in ordered)]
    rows = history.select(*(check.alias(f"check{position}") for position, check in enumerate(checks)))
    repeated, large, *unordered = rows.agg(*map(F.max, rows.columns)).collect()[0]
    _require_fit(columns, ordered=not all(unordered), repeated=repeated, past_floats=large)
    change = F.nanvl(F.abs(amount - F.lag(amount, season).over(in_order)), F.lit(None))
    return history.select(*series, change.alias("scale")).groupBy(*series).agg(F.avg("scale").alias("scale"))
