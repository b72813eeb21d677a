"""Bring Arrow's newer layouts, and its extension types, to the common types that the kernels work on."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import is_array, null_mask

_WITHOUT_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
# These mean what their storage does. Any other extension type is left as it is, and no role takes it.
_READ_AS_STORED = ("arrow.uuid", "arrow.json", "arrow.fixed_shape_tensor")


def common_type(field: pa.Field) -> pa.DataType:
    """The type that `in_common_type` gives to this field's values."""
    return in_common_type(_empty(field.type), field.metadata).type


def in_common_type(values: Any, metadata: Mapping[bytes, bytes] | None = None) -> Any:
    """The same values, in an array or a chunked array whose type all of Arrow's functions take.

    pandas' periods and intervals become the text that pandas shows. A UUID becomes its 16 bytes, which is how Spark
    reads it. `metadata` is the field's, which names the extension type if this process has not registered it.
    """
    if isinstance(values, pa.ChunkedArray):
        chunks = values.chunks or [_empty(values.type)]
        return pa.chunked_array([in_common_type(chunk, metadata) for chunk in chunks])
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType) or b"ARROW:extension:name" in (metadata or {}):
        return _without_extension(values, metadata or {})
    if str(kind) in _WITHOUT_VIEWS:
        return values.cast(_WITHOUT_VIEWS[str(kind)])
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return values.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_run_end_encoded(kind):
        return in_common_type(pc.run_end_decode(values))
    if pa.types.is_dictionary(kind) and common_type(pa.field("", kind.value_type)) != kind.value_type:
        return pa.DictionaryArray.from_arrays(values.indices, in_common_type(values.dictionary))
    is_list_view = str(kind).startswith(("list_view<", "large_list_view<"))
    if is_list_view or (is_array(kind) and common_type(kind.value_field) != kind.value_type):
        offsets = np.append(0, np.cumsum(pc.list_value_length(values).fill_null(0).to_numpy()))
        items = in_common_type(values.flatten(), kind.value_field.metadata)
        return pa.LargeListArray.from_arrays(offsets, items, mask=pa.array(null_mask(values)))
    return values


def _empty(kind: pa.DataType) -> pa.Array:
    """pyarrow 14's own empty array of an extension type lacks its children, and crashes when it is read."""
    is_extension = isinstance(kind, pa.BaseExtensionType)
    return kind.wrap_array(pa.nulls(0, kind.storage_type)) if is_extension else pa.nulls(0, kind)


def _without_extension(values: pa.Array, metadata: Mapping[bytes, bytes]) -> pa.Array:
    stored, settings = values, metadata.get(b"ARROW:extension:metadata", b"")
    if isinstance(values.type, pa.BaseExtensionType):
        name, stored = values.type.extension_name, values.storage
        settings = getattr(values.type, "__arrow_ext_serialize__", bytes)()
    else:
        name = metadata[b"ARROW:extension:name"].decode()
    # A field keeps its metadata once its values have become text.
    if name in ("pandas.period", "pandas.interval") and stored.type != pa.string():
        return _as_pandas_shows(stored, json.loads(settings))
    if name == "arrow.bool8":
        return stored.cast(pa.bool_())
    return in_common_type(stored) if name in _READ_AS_STORED or stored is values else values


def _as_pandas_shows(stored: pa.Array, settings: dict[str, Any]) -> pa.Array:
    """A period is stored as its number since 1970, and an interval as a struct of its two ends."""
    import pandas as pd

    if pa.types.is_dictionary(stored.type):
        return _as_pandas_shows(stored.dictionary, settings).take(stored.indices)
    if "freq" in settings:
        distinct = stored.dictionary_encode()
        names = [str(pd.Period(ordinal=each, freq=settings["freq"])) for each in distinct.dictionary.to_pylist()]
        return pa.array(names, pa.string()).take(distinct.indices)
    ends = [end.to_pandas() for end in stored.drop_null().flatten()]
    codes, intervals = pd.factorize(pd.IntervalIndex.from_arrays(*ends, settings["closed"]))
    names, missing = pa.array([str(each) for each in intervals], pa.string()).take(codes), null_mask(stored)
    return names.take(pa.array(np.cumsum(~missing) - 1, mask=missing))
