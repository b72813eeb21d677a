"""Rearrange a frame in memory, and give back the same kind of frame, with its dtypes and its index.

A frame is a pandas or Polars DataFrame, an Arrow table or batch, or a dict of arrays. Polars is never imported here:
one of its frames can exist only if the user has imported it.
"""

import sys
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

FrameKind = Literal["pandas", "polars", "arrow", "dict", "spark"]


def frame_kind(data: object) -> FrameKind | None:
    """None for what is no frame, such as a path. A Polars LazyFrame is "polars"; see `collected`."""
    if isinstance(data, pd.DataFrame):
        return "pandas"
    if isinstance(data, pa.Table | pa.RecordBatch):
        return "arrow"
    if isinstance(data, Mapping):
        return "dict"
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame | polars.LazyFrame):
        return "polars"
    # Before Spark 4, a Connect DataFrame is not a subclass of the classic one.
    if type(data).__name__ == "DataFrame" and type(data).__module__.startswith("pyspark.sql"):
        return "spark"
    return None


def collected(frame: Any) -> Any:
    """A frame whose rows keep their positions, even if the user then sorts or shortens the original in place.

    A Polars LazyFrame is run, because it may give its rows in another order each time.
    """
    if frame_kind(frame) == "pandas":
        return frame.copy(deep=False)
    if frame_kind(frame) == "dict":
        return {
            name: copy(values) if isinstance(values, list | pd.Series) else values for name, values in frame.items()
        }
    return frame.lazy().collect() if frame_kind(frame) == "polars" else frame


def as_pandas(table: pa.Table) -> pd.DataFrame:
    """pandas makes floats of whole numbers with a gap. Those that floats would round, such as ids, stay whole."""
    frame = table.to_pandas()
    for position, values in enumerate(table.columns):
        if values.type == pa.int64() and values.null_count and (frame.iloc[:, position].abs() >= 2**53).any():
            frame.isetitem(position, pd.Int64Dtype().__from_arrow__(values))
    return frame


def from_table(table: pa.Table, kind: FrameKind | None) -> Any:
    """The table as a frame of a kind that is held in memory, by default pandas."""
    if kind == "polars":
        return sys.modules["polars"].from_arrow(table)
    if kind == "dict":
        return {name: values.to_numpy() for name, values in as_pandas(table).items()}
    return table if kind == "arrow" else as_pandas(table)


def column_names(frame: Any) -> list[str]:
    return [str(name) for name in (frame.schema.names if frame_kind(frame) == "arrow" else _labels(frame))]


def _labels(frame: Any) -> Any:
    return frame.keys() if frame_kind(frame) == "dict" else frame.columns


def take_rows(frame: Any, positions: NDArray[np.integer[Any]]) -> Any:
    """The rows at these positions, in this order. A position may repeat."""
    if frame_kind(frame) == "dict":
        return {name: _take_values(values, positions) for name, values in frame.items()}
    if frame_kind(frame) == "arrow":
        return type(frame).from_arrays([_take_values(each, positions) for each in frame.columns], schema=frame.schema)
    return frame.take(positions) if frame_kind(frame) == "pandas" else frame[positions]


def _take_values(values: Any, positions: NDArray[np.integer[Any]]) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        # Arrow cannot take rows from its "view" layouts.
        plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(values.type))
        return values.cast(plain).take(positions).cast(values.type) if plain else values.take(positions)
    if isinstance(values, Sequence):
        return [values[position] for position in positions.tolist()]
    return values.take(positions) if isinstance(values, pd.Series) else values[positions]


def with_column(frame: Any, name: str, values: NDArray[Any]) -> Any:
    """A new frame with one more column, matched by position. A matrix gives each row an array."""
    kind = frame_kind(frame)
    if kind == "dict":
        return {**frame, name: values}
    if kind == "polars":
        return frame.with_columns(
            sys.modules["polars"].Series(name, values.tolist() if values.dtype == object else values)
        )
    if kind == "pandas":
        extended = frame.copy()
        extended[name] = list(values) if values.ndim == 2 else values
        return extended
    added = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim == 2 else pa.array(values)
    return type(frame).from_arrays([*frame.columns, added], schema=frame.schema.append(pa.field(name, added.type)))


def concatenate(frames: Sequence[Any]) -> Any:
    """The rows of frames that have one kind and the same columns, one after another. Arrow batches give a table."""
    kind = frame_kind(frames[0])
    if kind == "dict":
        return {name: _concatenate_values([frame[name] for frame in frames]) for name in frames[0]}
    if kind == "arrow":
        return pa.concat_tables([pa.table(frame) for frame in frames])
    return pd.concat(frames) if kind == "pandas" else sys.modules["polars"].concat(frames)


def _concatenate_values(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    if isinstance(first, pa.Array | pa.ChunkedArray):
        return pa.concat_tables([pa.table({"values": piece}) for piece in pieces])["values"]
    if isinstance(first, pd.Series):
        return pd.concat(pieces)
    if isinstance(first, pd.api.extensions.ExtensionArray):
        return pd.concat(map(pd.Series, pieces)).array
    return list(chain(*pieces)) if isinstance(first, Sequence) else np.concatenate(pieces)
