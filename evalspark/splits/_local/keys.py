"""Each row's key, draw, class and cell, for a table in memory."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evalspark._kernels.arrow import encode, floats, joined, null_mask
from evalspark.splits._keys import Integers, draw
from evalspark.splits._local.fingerprints import fingerprints, plain
from evalspark.splits._plans import Pooling, Strata

_FEW_BOUNDS = 20


class LocalKey:
    """A key's columns in a table. What is costly to work out is kept, because a splitter asks for it several times."""

    def __init__(self, table: pa.Table, names: Sequence[str]) -> None:
        self._table, self._names = table, names
        self._last_drawn: tuple[tuple[int, int], Integers] | None = None
        self._classes: tuple[Strata, dict[int, Integers]] | None = None

    @cached_property
    def fingerprints(self) -> Integers:
        return fingerprints(self._table, self._names)

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        """Whether a part of each row's key is null, or NaN, which is how pandas spells a missing number."""
        missing = np.zeros(len(self._table), bool)
        for name in self._names:
            chunks = map(plain, self._table[name].chunks)
            masks = [np.isnan(floats(each)) if pa.types.is_floating(each.type) else null_mask(each) for each in chunks]
            missing |= np.concatenate([missing[:0], *masks])
        return missing

    def draws(self, salted: int, repeat: int = 0) -> Integers:
        drawn = self._last_drawn
        if drawn is None or drawn[0] != (salted, repeat):
            drawn = self._last_drawn = (salted, repeat), draw(self.fingerprints, salted, repeat)
        return drawn[1]

    def cells(self, cells: Pooling | None) -> Integers:
        if cells is None:
            return self.fingerprints
        draws = self.draws(cells.salted, cells.repeat)
        return draws % cells.count if cells.count else draws

    def classes(self, strata: Strata) -> dict[int, Integers]:
        """The positions of each class's rows."""
        if self._classes is None or self._classes[0] != strata:
            codes, labels = self._class_codes(strata)
            # NumPy sorts small integers by their digits, which is many times quicker.
            order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
            rows = np.split(order, np.cumsum(np.bincount(codes))[:-1])
            self._classes = strata, dict(zip(labels.tolist(), rows, strict=True))
        return self._classes[1]

    def _class_codes(self, strata: Strata) -> tuple[Integers, Integers]:
        """A code for each row, and the classes that the codes point to."""
        field, values = self._table.field(strata.column), joined(self._table[strata.column])
        if strata.bin_starts is not None:
            numbers = floats(values)
            return pd.factorize(np.where(np.isnan(numbers), -1, position(numbers, strata.bin_starts)))  # type: ignore[no-any-return]
        if pa.types.is_nested(values.type) or isinstance(values, pa.ExtensionArray):
            return pd.factorize(fingerprints(self._table, [strata.column]))  # type: ignore[no-any-return]
        # Only the distinct values are hashed. Some of those are still one class, as 0.0 and -0.0 are.
        codes, distinct = encode(values)
        listed = pa.table([distinct], schema=pa.schema([field.with_type(distinct.type)]))
        merged, labels = pd.factorize(fingerprints(listed, [field.name]))
        return (codes if len(labels) == len(distinct) else merged[codes]), labels


def position(values: NDArray[np.int64 | np.float64], bounds: Sequence[float]) -> Integers:
    """How many of the ascending `bounds` are at most each value."""
    if len(bounds) > _FEW_BOUNDS:
        return np.searchsorted(bounds, values, side="right")
    # A search mispredicts a branch at each step, so comparing with every bound is quicker.
    passed = np.zeros(len(values), np.int8)
    for bound in bounds:
        passed += values >= bound
    return passed  # type: ignore[return-value]
