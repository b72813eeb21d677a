"""The parts of a result as JSON values, and back again. JSON has no NaN or infinity: they become null and text."""

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import numpy as np
import pandas as pd

from evalspark._kernels.spec import Array

# These can be null in every row, which would not show their type.
_NULLABLE_COLUMNS = {"rank": "Int64", "note": object, "reason": object, "diagnosis": object}
_PLAIN_TYPES = {str, int, bool, NoneType}
_INFINITIES = {math.inf: "Infinity", -math.inf: "-Infinity"}


def to_plain(value: Any) -> Any:
    """A table becomes a list of rows. An object that JSON lacks, such as a user's estimator, becomes its `repr`."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _INFINITIES.get(value)
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, list):
        return [item if type(item) in _PLAIN_TYPES else to_plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        is_plain = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if is_plain else to_plain(value.tolist())
    if isinstance(value, str | int):
        return value
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, pd.DataFrame):
        keys, columns = list(value), [to_plain(column.tolist()) for _, column in value.items()]
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    if hasattr(value, "_from_dict"):
        return value.to_dict()
    if names := _field_types(type(value)):
        return {name: to_plain(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    return to_plain(list(value)) if isinstance(value, tuple) else repr(value)


def from_plain(kind: Any, value: Any) -> Any:
    """Undo `to_plain` for a value whose annotation is `kind`. A field that was not stored gets its default."""
    container, inner = get_origin(kind), get_args(kind)
    if container is UnionType:
        return None if value is None and NoneType in inner else from_plain(inner[0], value)
    if container in (list, Sequence):
        return [from_plain(inner[0], item) for item in value]
    if container is tuple:
        return tuple(from_plain(inner[0], item) for item in value)
    if container in (dict, Mapping):
        return {key: from_plain(inner[1], item) for key, item in value.items()}
    if kind is float and (value is None or isinstance(value, str)):
        return float(value or math.nan)
    if kind in (dt.date, dt.datetime):
        return kind.fromisoformat(value)
    if kind is pd.DataFrame:
        return pd.DataFrame({name: _column(name, [row[name] for row in value]) for name in value[0]} if value else {})
    if kind == Array:
        return np.array(value, np.float64)
    if hasattr(kind, "_from_dict"):
        return kind._from_dict(value)
    return kind(**stored_fields(kind, value)) if _field_types(kind) else value


def stored_fields(kind: type, document: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each field of a dataclass that the document has."""
    return {name: from_plain(each, document[name]) for name, each in _field_types(kind).items() if name in document}


def _column(name: str, values: list[Any]) -> pd.Series:
    """A table's column, with the type that its values show."""
    kinds = {float if value in _INFINITIES.values() else type(value) for value in values}
    if name in _NULLABLE_COLUMNS:
        return pd.Series(values, dtype=_NULLABLE_COLUMNS[name])
    if kinds in ({int}, {bool}):
        return pd.Series(values)
    return pd.Series(values, dtype=np.float64 if kinds <= {int, float, NoneType} else object)


def _field_types(kind: Any) -> dict[str, Any]:
    """The fields of one of this package's dataclasses or named tuples. Any other type has none."""
    if not getattr(kind, "__module__", "").startswith("evalspark"):
        return {}
    if is_dataclass(kind):
        return {field.name: field.type for field in fields(kind)}
    return dict(kind.__annotations__) if hasattr(kind, "_fields") else {}
