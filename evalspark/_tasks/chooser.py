"""Choose the columns that the scans read, and check that each can be read in its role."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from evalspark._core import calendar
from evalspark._core.bins import Bins
from evalspark._core.errors import InputError
from evalspark._core.notes import Note
from evalspark._kernels.binning import bin_numbers
from evalspark._kernels.time_bins import TimeBins
from evalspark._tasks.columns import DataColumn, find_column

Reading = Literal["values", "classes", "numbers", "arrays", "lists", "items", "keys", "times"]


class ColumnChooser:
    """Gives each column one projected name for each way in which it is read."""

    def __init__(self, available: Sequence[DataColumn]) -> None:
        self.available = available
        self._shared: dict[tuple[str, Reading], str] = {}
        self.chosen: dict[str, DataColumn] = {}
        self.notes: list[Note] = []
        """On how the columns were understood."""
        self.bins: dict[str, Callable[[Any], Any]] = {}

    def find(self, name: str, role: str) -> DataColumn:
        return find_column(self.available, name, role)

    def add(self, name: str, role: str, reading: Reading) -> str:
        column = self.find(name, role)
        require_readable(column, role, reading)
        if role in ("label", "weight", "count", "scale") and role not in self.chosen:
            alias = role
        else:
            alias = self._shared.setdefault((column.name, reading), f"c{len(self.chosen)}")
        self.chosen[alias] = column
        return alias

    def add_slice(self, name: str, bins: Bins | None) -> str:
        if bins is None:
            return self.add(name, "slice", "values")
        alias = self.add(name, "binned", "times" if bins.every else "numbers")
        if bins.every:
            changes, offsets = calendar.clock_changes(calendar.parse_zone(bins.timezone or "UTC"))
            zoned, local = map(calendar.for_arrow, (calendar.ZONED_TEXT, calendar.LOCAL_TEXT))
            of_time = TimeBins(name, bins.every.amount, bins.every.unit, bins.origin, changes, offsets, zoned, local)
            self.bins[alias] = of_time.numbers
        else:
            self.bins[alias] = partial(bin_numbers, edges=tuple(map(self.chosen[alias].rounded, bins.edges or ())))
        return alias


def require_readable(column: DataColumn, role: str, reading: Reading) -> None:
    described = f"The {role} column {column.name!r} has type {column.type_name}"
    hint = " If it holds the predicted class, pass it as prediction." if role == "score" else ""
    if role == "binned" and column.kind_of_time:
        hint = " Or cut times by the calendar, with every, as in '1w'."
    if reading == "times" and not (column.kind_of_time or column.is_empty or column.holds_text):
        raise calendar.not_times(role, column.name, column.type_name)
    if reading in ("values", "classes", "keys") and not (
        column.holds_values or (reading == "keys" and column.holds_bytes)
    ):
        raise InputError(f"{described}, but must hold text, numbers, booleans or dates. Derive such a column from it.")
    if reading == "arrays" and not column.holds_arrays:
        raise InputError(
            f"{described}, but a multiclass score is a Vector, an array of numbers or a list of columns.{hint}"
        )
    # Under "items", a plain value stands for a list of that one item.
    items = column.items or (column if reading == "items" else None)
    if reading in ("lists", "items") and not (items and items.holds_values and items.value_type is not bool):
        raise InputError(
            f"{described}, but must hold arrays of text or numbers. From an array of structs, select one field."
        )
    if reading == "numbers" and not column.holds_numbers:
        raise InputError(f"{described}, but must hold numbers. Cast it to double.{hint}")
