"""One column of a pandas frame, or of a dict, as an Arrow array."""

import datetime
import numbers
import uuid
from collections.abc import Mapping, Set
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evalspark._core.errors import InputError

# A column that Arrow has no type for becomes text if it holds these, with or without numbers: "S", "M" and 42.
_NAMES = str | uuid.UUID | pd.Period | pd.Interval


def as_arrow(name: object, values: Any) -> pa.Array | pa.ChunkedArray:
    """A matrix, or a column of MLlib's Vectors, becomes an array for each row."""
    # Arrow would take a dict's keys, a set's members or a text's letters for the rows' values.
    if isinstance(values, Mapping | Set | str | bytes) or hasattr(type(values), "columns") or np.isscalar(values):
        raise InputError(
            f"Column {name!r} is a single {type(values).__name__}. Give a list or an array with a value for each row."
        )
    try:
        return values if isinstance(values, pa.Array | pa.ChunkedArray) else _converted(values)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"Column {name!r} cannot be read: {error}. Make it text or numbers, or drop it.") from None


def _converted(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    kind = str(getattr(values, "dtype", "list"))
    if kind == "category" and str(getattr(values.dtype.categories, "dtype", "")).startswith(
        ("object", "interval", "period")
    ):
        coded = pd.Categorical(values)
        return pa.DictionaryArray.from_arrays(coded.codes, _converted(coded.categories), mask=coded.codes < 0)
    if kind.startswith("Sparse"):
        return pa.array(np.asarray(values), from_pandas=True)
    # pandas means "missing" by NaN, so there it becomes null.
    from_pandas = hasattr(values, "isna") or kind == "object"
    return (
        _from_objects(values, from_pandas) if kind in ("object", "list") else pa.array(values, from_pandas=from_pandas)
    )


def _from_objects(values: Any, from_pandas: bool) -> pa.Array | pa.ChunkedArray:
    first = next((each for each in values if not _is_missing(each)), None)
    if hasattr(first, "toArray"):
        values = [each.toArray() if hasattr(each, "toArray") else each for each in values]
    elif any(isinstance(each, np.ndarray) for each in islice(values, 100)):
        # NumPy makes an empty array one of floats, which Arrow will not put among arrays of text or whole numbers.
        values = [[] if isinstance(each, np.ndarray) and not each.size else each for each in values]
    elif isinstance(first, datetime.date):
        _require_one_kind_of_time(values)
    elif isinstance(first, uuid.UUID) and all(isinstance(each, uuid.UUID) or _is_missing(each) for each in values):
        return pa.array([None if _is_missing(each) else each.bytes for each in values], pa.binary(16))
    try:
        return pa.array(values, from_pandas=from_pandas)
    except (pa.ArrowException, OverflowError, TypeError):
        present = [each for each in values if not _is_missing(each)]
        if all(isinstance(each, numbers.Integral) for each in present):
            return pa.array([None if _is_missing(each) else int(each) for each in values], pa.decimal128(38))
        if any(isinstance(each, _NAMES) for each in present) and all(
            isinstance(each, _NAMES | numbers.Real) for each in present
        ):
            return pa.array([None if _is_missing(each) else _spelling(each) for each in values], pa.large_string())
        raise


def _is_missing(value: object) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def _spelling(value: object) -> str:
    """pandas takes 42.0 and 42 for one value, so they get one spelling."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _require_one_kind_of_time(values: Any) -> None:
    """Arrow would cut a time down to its date, or take a time without a zone to be in UTC."""
    times = [each for each in values if not _is_missing(each)]
    if len({(isinstance(each, datetime.datetime), getattr(each, "tzinfo", None) is None) for each in times}) > 1:
        raise ValueError("it mixes dates, times with a zone and times without one")
