"""Custom metrics that are Python functions, worked out beside the rows as extra columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.arrow import array_widths, decoded, floats, is_array, matrix, null_mask
from evalspark._kernels.spec import Array, Refusal
from evalspark._kernels.vectors import with_dense_vectors

_ROWS_TRIED_APART = 4


@dataclass(frozen=True)
class CustomFunction:
    """One function of a custom metric, for one model."""

    metric: str
    function: Callable[..., Any]
    columns: dict[str, str]
    """The projected column for each of its parameters."""
    constants: dict[str, float]
    required: tuple[str, ...]
    """The model's own columns among those. A row with a null there is invalid, so the function is spared it."""

    def values(self, batch: pa.RecordBatch, *, checked: bool) -> Array:
        """A number for each row. `checked` also makes sure that a row's number depends on that row alone."""
        valid = np.ones(batch.num_rows, bool)
        for name in self.required:
            valid &= ~null_mask(batch.column(name))
        rows = batch if valid.all() else batch.filter(valid)
        values = np.full(batch.num_rows, np.nan)
        if rows.num_rows:
            values[valid] = found = self._called(rows)
            if checked:
                self._require_row_by_row(rows, found)
        return values

    def _called(self, rows: pa.RecordBatch) -> Array:
        arguments = {parameter: _as_numpy(rows.column(name)) for parameter, name in self.columns.items()}
        try:
            values = np.ma.asarray(self.function(**arguments, **self.constants), np.float64).filled(np.nan)
        except Exception as error:
            raise Refusal(
                f"The custom metric {self.metric!r} failed with {type(error).__name__}: {error}. Its function is "
                "given a NumPy array for each parameter, and must return an array of numbers."
            ) from None
        if values.shape != (rows.num_rows,):
            raise Refusal(
                f"The custom metric {self.metric!r} returned the shape {values.shape} for {rows.num_rows:,} rows. "
                "Return one number for each row, and evalspark takes their mean."
            )
        return values

    def _require_row_by_row(self, rows: pa.RecordBatch, together: Array) -> None:
        """A function such as `score - score.mean()` would give an answer that depends on how rows are divided."""
        extremes = np.argsort(np.nan_to_num(together))[[0, -1]]
        for row in {*extremes.tolist(), *np.linspace(0, rows.num_rows - 1, _ROWS_TRIED_APART, dtype=int).tolist()}:
            if not np.allclose(self._called(rows.slice(row, 1)), together[row], rtol=1e-9, atol=1e-12, equal_nan=True):
                raise Refusal(
                    f"The custom metric {self.metric!r} gives a row another value alone than among other rows. It "
                    "sees a batch of rows at a time, so it cannot use their mean, their order or random numbers. "
                    "Work such a figure out first, and add it to the data as a column."
                )


def with_custom_columns(
    functions: Mapping[str, CustomFunction],
    first_stage: Callable[..., Iterator[tuple[int, object]]],
    batches: Iterable[pa.RecordBatch],
    task: int,
) -> Iterator[tuple[int, object]]:
    """Hand a scan's first stage the functions' values, in place of the columns that were read for them."""
    arguments = {name for each in functions.values() for name in each.columns.values()}

    def extended(number: int, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: batch.column(name) for name in batch.schema.names if name not in arguments}
        values = {name: each.values(batch, checked=number == 0) for name, each in functions.items()}
        return pa.RecordBatch.from_pydict(columns | values)

    return first_stage((extended(*each) for each in enumerate(with_dense_vectors(batches))), task)


class _Digits(str):
    """Text that looks like a number, as a file's slice `0.5` does. NumPy would silently find it unequal to 0.5."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float | np.number):
            raise TypeError(f"the text {self!r} is compared with a number. Quote the number, or use astype(float)")
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def _as_numpy(column: pa.Array) -> Array:
    """The same array on every engine. Narrow numbers are widened, so that a product cannot overflow unseen."""
    column = decoded(column)
    kind = column.type
    if is_array(kind) and pa.types.is_floating(kind.value_type) and len(widths := array_widths(column)) == 1:
        return matrix(column, widths[0])
    if pa.types.is_boolean(kind) and not column.null_count:
        return np.asarray(column.to_numpy(zero_copy_only=False))
    if pa.types.is_integer(kind) and not column.null_count:
        # Unsigned numbers would wrap around below zero, so only those that need all 64 bits stay so.
        return np.asarray(column.to_numpy(), np.int64 if column.to_numpy().max() < 2**63 else np.uint64)
    if pa.types.is_string(kind) and pc.all(pc.match_substring_regex(column, r"^[-+]?[\d.,]+$")).as_py():
        return np.array([each and _Digits(each) for each in column.to_pylist()], object)
    is_number = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return floats(column) if any(test(kind) for test in is_number) else np.asarray(column.to_numpy(False))
