"""Read a chunk's columns as NumPy arrays, and find the rows that they make invalid."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark._kernels.arrow import (
    array_widths,
    encode,
    floats,
    is_array,
    is_exact,
    joined,
    matrix,
    null_mask,
    plain_values,
)
from evalspark._kernels.spec import UNRETRIEVED, Array, Model, Refusal, Spec
from evalspark._kernels.state.facts import Facts, require_few_classes, require_one_width

PAST_FLOATS = (
    "Column {!r} has integers past 2^53, which 64-bit floats cannot tell apart. "
    "Subtract one offset from all such columns, or cast them to double to accept the rounding."
)
# How far outside 0 to 1 a probability gets through rounding, and through a model that does not clip its output.
_ROUNDING, _OVERSHOOT = 1e-6, 0.1


@dataclass
class Coded:
    """A column of classes: each row's code is a position in `values`."""

    codes: Array
    values: list[Any]

    def counts(self) -> Array:
        if len(self.values) == 2:
            ones = np.count_nonzero(self.codes)
            return np.array([len(self.codes) - ones, ones])
        return np.bincount(self.codes, minlength=len(self.values))


class ChunkColumns:
    def __init__(self, table: pa.Table, spec: Spec) -> None:
        self._table, self.spec = table, spec
        self._faults: dict[str, list[tuple[str, Array]]] = {}
        """By column, each cause with the rows that it makes invalid."""
        self.has_gaps = False
        """Whether a valid row may hold a NaN, because `excuse` has allowed it."""
        self.facts = Facts()
        self.numbers: dict[str, Array] = {}
        self.coded: dict[str, Coded] = {}
        self.count: Array | None = None
        """How many rows each stands for, where that is given. A row whose count is invalid stands for itself."""
        self.kept: Array | None = None
        """The rows that `keep` has left, or None for all."""

    @property
    def size(self) -> int:
        """The number of rows that are left."""
        return int(self._table.num_rows if self.kept is None else self.kept.sum())

    @property
    def added(self) -> Array:
        """The rows that a label join added for what a ranker missed. They are no predictions, and are not counted."""
        if not self.has(UNRETRIEVED):
            return np.zeros(self._table.num_rows, bool)
        return np.asarray(self.arrow(UNRETRIEVED).to_numpy(zero_copy_only=False))

    def arrow(self, name: str) -> pa.Array:
        """For a reducer that reads a column in its own way. It reports invalid rows with `fault`."""
        return joined(self._table[name])

    def has(self, name: str) -> bool:
        return name in self._table.column_names

    def read_numbers(self, name: str, *, may_be_missing: bool = False) -> None:
        """A number for each row, or a row of numbers if the column holds arrays."""
        column = joined(self._table[name])
        if is_array(column.type):
            widths = array_widths(column) or [1]
            require_one_width(widths)
            values = matrix(column, widths[0])
        else:
            values = floats(column)
        self.numbers[name] = values
        # Rounding does no harm to a number that only multiplies or divides.
        if name not in ("weight", "count", "scale") and is_exact(column.type) and (np.abs(values) >= 2**53).any():
            raise Refusal(PAST_FLOATS.format(self.spec.names[name]))
        if not np.isfinite(values).all():
            null, by_row = null_mask(column), values.reshape(len(values), -1)
            nan = np.asarray(np.isnan(by_row).any(axis=1))
            if not may_be_missing:
                self.fault(name, "null", null)
                self.fault(name, "NaN", nan & ~null)
            self.fault(name, "infinite", ~nan & np.isinf(by_row).any(axis=1))

    def read_weights(self) -> None:
        self.read_numbers("weight")
        weight = self.numbers["weight"]
        self.fault("weight", "negative", (weight < 0) & np.isfinite(weight))

    def read_counts(self) -> None:
        """Comes before the other columns, whose faults are counted by it."""
        self.read_numbers("count")
        count = self.numbers["count"]
        given = np.where(np.isfinite(count), count, 1)
        self.fault("count", "negative", given < 0)
        self.fault("count", "not a whole number", (given > 0) & (given != np.floor(given)))
        self.fault("count", "past 2^53", given > 2**53)
        self.count = count if (invalid := self.invalid(["count"])) is None else np.where(invalid, 1, count)

    def rows_where(self, mask: Array) -> int:
        """How many rows those in the mask stand for."""
        return int(np.count_nonzero(mask) if self.count is None else self.count[mask].sum())

    def read_unchecked(self, name: str) -> None:
        """Numbers whose nulls do not make a row invalid."""
        self.numbers[name] = floats(joined(self._table[name]))

    def read_classes(self, name: str) -> None:
        codes, distinct = encode(joined(self._table[name]))
        require_few_classes(len(distinct), f"Column {self.spec.names[name]!r} has")
        self.coded[name] = Coded(codes, plain_values(distinct, self.spec.names[name]))
        for code, value in enumerate(self.coded[name].values):
            if value is None:
                self.fault(name, "null", codes == code)
            elif isinstance(value, float) and not math.isfinite(value):
                self.fault(name, "NaN" if math.isnan(value) else "infinite", codes == code)

    def custom(self, model: Model) -> dict[str, Array]:
        """The values of the model's custom expressions."""
        return {key: self.numbers[name] for key, name in model.custom.items()}

    def invalid(self, names: Iterable[str | None] | None = None) -> Array | None:
        """The rows that these columns, or by default any, make invalid. None if there are none."""
        masks = [mask for name, own in self._faults.items() if names is None or name in names for _, mask in own]
        return np.logical_or.reduce(masks) if masks else None

    def keep(self, rows: Array) -> None:
        self.kept = rows
        self.count = None if self.count is None else self.count[rows]
        self.numbers = {name: values[rows] for name, values in self.numbers.items()}
        self.coded = {name: Coded(each.codes[rows], each.values) for name, each in self.coded.items()}

    def fault(self, name: str, cause: str, mask: Array) -> None:
        if count := self.rows_where(mask):
            self.facts.invalid.setdefault(name, Counter())[cause] += count
            self._faults.setdefault(name, []).append((cause, mask))

    def excuse(self, name: str, rows: Array) -> None:
        """No metric reads this column in these rows, so what it holds there does not make them invalid."""
        self.has_gaps = True
        self.facts.invalid.pop(name, None)
        for cause, mask in self._faults.pop(name, []):
            self.fault(name, cause, mask & ~rows)

    def count_improbable(self, model: int, score: Array) -> None:
        """Count the rows whose scores cannot be probabilities. `score` has a number or a row of them for each row."""
        if not score.size or (score.min() >= 0 and score.max() <= 1):
            return
        excess = np.fmax.reduce(np.abs(score - 0.5).reshape(len(score), -1), axis=1) - 0.5
        self.facts.not_probabilities[model] = self.rows_where(excess > _ROUNDING)
        self.facts.far_from_probabilities[model] = self.rows_where(excess > _OVERSHOOT)
