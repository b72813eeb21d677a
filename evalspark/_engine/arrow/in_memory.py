"""Rows that are already in this process, as an Arrow table."""

import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evalspark._core.arrays import as_arrow
from evalspark._core.errors import InputError
from evalspark._core.frames import frame_kind
from evalspark._core.names import name_key
from evalspark._kernels.common_types import in_common_type
from evalspark._kernels.reading.parts import Part
from evalspark._tasks.columns import ORDER


@dataclass(frozen=True, eq=False)
class TablePiece:
    table: pa.Table

    @property
    def rows(self) -> int:
        return int(self.table.num_rows)

    @property
    def size(self) -> int:
        return int(self.table.nbytes)

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        yield from self.table.select(list(columns)).to_batches(1 << 18)


def parts_of(table: pa.Table, count: int) -> list[Part]:
    ends = np.linspace(0, table.num_rows, count + 1).astype(int).tolist()
    return [Part((TablePiece(table.slice(start, end - start)),)) for start, end in pairwise(ends)]


def as_table(data: Any, wanted: Collection[str] | None) -> pa.Table | None:
    """A pandas or Polars frame, an Arrow table or a dict of arrays as a table, or None for anything else.

    Columns that are not wanted may be left unconverted. They keep their names, for messages, and hold nulls.
    """
    keys = None if wanted is None else {name_key(name) for name in wanted}

    def is_wanted(name: object) -> bool:
        return keys is None or name_key(str(name)) in keys

    if isinstance(data, pa.Table | pa.RecordBatch):
        arrays = [in_common_type(data.column(at), field.metadata) for at, field in enumerate(data.schema)]
        # The fields carry MLlib's metadata.
        schema = pa.schema(field.with_type(values.type) for field, values in zip(data.schema, arrays, strict=True))
        return pa.table(arrays, schema=schema)
    if frame_kind(data) == "polars":
        names = data.collect_schema().names()
        table = _from_polars(data, [position for position, name in enumerate(names) if is_wanted(name)])
        columns = [(name, table[name] if is_wanted(name) else None) for name in names]
    elif isinstance(data, pd.DataFrame | Mapping):
        _require_one_index([values for name, values in data.items() if is_wanted(name)])
        columns = [(str(name), as_arrow(name, values) if is_wanted(name) else None) for name, values in data.items()]
    else:
        return None
    lengths = {name: len(values) for name, values in columns if values is not None}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The columns differ in length: {found}. Give each a value for every row.")
    unconverted = pa.nulls(max(lengths.values(), default=0))
    arrays = [unconverted if values is None else in_common_type(values) for _, values in columns]
    return pa.table(arrays, [name for name, _ in columns])


def with_orders(table: pa.Table, names: Collection[str]) -> pa.Table:
    """Those of these columns that are ordered Categoricals list their categories in the schema, which is read first."""
    keys = {name_key(name) for name in names}
    for at, (field, values) in enumerate(zip(table.schema, table.columns, strict=True)):
        if name_key(field.name) in keys and pa.types.is_dictionary(field.type) and field.type.ordered and len(values):
            order = values.unify_dictionaries().chunk(0).dictionary.to_pylist()
            if all(isinstance(value, str | int | float) for value in order):
                table = table.set_column(at, field.with_metadata({ORDER: json.dumps(order)}), values)
    return table


def refuse_sets(data: Any, ranked: Collection[str]) -> None:
    """Arrow would turn a set into a list, in an order that means nothing."""
    if not ranked or not isinstance(data, pd.DataFrame | Mapping):
        return
    keys = {name_key(name) for name in ranked}
    for name, values in data.items():
        if name_key(str(name)) in keys and isinstance(values, Iterable) and any(isinstance(row, Set) for row in values):
            raise InputError(f"Column {name!r} holds sets, which have no order. Give each as a list, best first.")


def _from_polars(frame: Any, positions: list[int]) -> pa.Table:
    """By position, since Polars takes some names for patterns."""
    polars = sys.modules["polars"]
    chosen = frame.lazy().select(polars.nth(positions)).collect()
    for name, kind in chosen.schema.items():
        # Arrow has no 128-bit integers, and would be given the objects' addresses.
        if str(kind) in ("Int128", "UInt128", "Object"):
            raise InputError(f"Column {name!r} has type {kind}. Cast it to Int64, Float64 or String.")
    return chosen.to_arrow()


def _require_one_index(columns: list[Any]) -> None:
    """pandas would match the values by index, and scikit-learn by position."""
    indexes = [values.index for values in columns if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(
            "The Series have different indexes, so it is unclear which values share a row. Pass pd.DataFrame(data) "
            "to match them by index, or each one's to_numpy() to match them by position."
        )
