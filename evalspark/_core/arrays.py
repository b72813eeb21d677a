"""One column of a pandas frame, or of a dict, as an Arrow array."""

import datetime
import numbers
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evalspark._core.errors import InputError

# A column that Arrow has no type for becomes text if it holds these, with or without numbers: "S", "M" and 42.
_NAMES = str | uuid.UUID | pd.Period | pd.Interval
_COARSE_TIMES = {f"datetime64[{unit}]" for unit in "YMWhm"}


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
    if kind == "category" and len(values.dtype.categories):
        coded = pd.Categorical(values)
        categories = _converted(coded.categories)
        return pa.DictionaryArray.from_arrays(coded.codes, categories, mask=coded.codes < 0, ordered=coded.ordered)
    if kind.startswith("Sparse"):
        return pa.array(np.asarray(values), from_pandas=True)
    if kind in _COARSE_TIMES:
        return pa.array(values.astype("datetime64[s]"))
    # pandas means "missing" by NaN, so there it becomes null.
    from_pandas = hasattr(values, "isna") or kind == "object"
    if kind in ("object", "list") and isinstance(values, Collection):
        return _from_objects(values, from_pandas)
    return pa.array(values, from_pandas=from_pandas)


def _from_objects(values: Collection[Any], from_pandas: bool) -> pa.Array | pa.ChunkedArray:
    first = next(_present(values), None)
    if hasattr(first, "toArray"):
        values = [each.toArray() if hasattr(each, "toArray") else each for each in values]
    elif any(isinstance(each, np.ndarray) for each in islice(values, 100)):
        # NumPy makes an empty array one of floats, which Arrow will not put among arrays of text or whole numbers.
        values = [[] if isinstance(each, np.ndarray) and not each.size else each for each in values]
    elif isinstance(first, datetime.date):
        # Arrow would cut a time down to its date, take one without a zone to be in UTC, and count a number as days.
        if len({_kind_of_time(each) for each in _present(values)}) > 1:
            raise ValueError("it mixes dates, times with a zone, times without one or other values")
        from_pandas = True
    elif isinstance(first, uuid.UUID) and _are_all(values, uuid.UUID):
        return _mapped(values, lambda each: each.bytes, pa.binary(16))
    try:
        return pa.array(values, from_pandas=from_pandas)
    except (pa.ArrowException, OverflowError, TypeError):
        if _are_all(values, numbers.Integral):
            return _mapped(values, int, pa.decimal128(38))
        if _are_all(values, _NAMES | numbers.Real) and not _are_all(values, numbers.Real):
            return _mapped(values, _spelling, pa.large_string())
        raise


def _is_missing(value: object) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def _present(values: Collection[Any]) -> Iterator[Any]:
    return filterfalse(_is_missing, values)


def _are_all(values: Collection[Any], kinds: Any) -> bool:
    return all(isinstance(each, kinds) for each in _present(values))


def _mapped(values: Collection[Any], convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    return pa.array([None if _is_missing(each) else convert(each) for each in values], kind)


def _spelling(value: object) -> str:
    """pandas takes 42.0 and 42 for one value, so they get one spelling."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _kind_of_time(value: object) -> tuple[bool, ...]:
    return isinstance(value, datetime.date), isinstance(value, datetime.datetime), not getattr(value, "tzinfo", None)
