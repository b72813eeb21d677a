"""A column of text that has yet to get its type, and the questions that can be asked of its census."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from evalspark._core.errors import InputError
from evalspark._kernels.reading import cells as kinds
from evalspark._kernels.reading.census import CLASHING_HABITS, MOST_SPELLINGS, Census
from evalspark._kernels.reading.conversion import Conversion


@dataclass(eq=False)
class TextColumn:
    name: str
    role: str | None
    """The field of `Uses` that names it."""
    census: Census
    is_csv: bool = False
    """Only in CSV can NA mean missing among text, and spaces around a value be mere layout."""
    is_copied: bool = False

    @property
    def keeps_spelling(self) -> bool:
        """Whether it must read back as written, rather than become what its role needs."""
        return self.role in ("keys", "categories", "join_keys", "groups") or (self.is_copied and self.role is None)

    @property
    def is_json_number(self) -> bool:
        return self.census.json_types == {"number"}

    @property
    def unfit(self) -> set[str]:
        """The kinds of cell that it holds and that are out of place, if it must hold numbers."""
        if self.role != "numbers" or self.census.json_types in ({"nested"}, {"boolean"}):
            return set()
        holds_arrays = self.census.count({kinds.ARRAY}) > self.census.count(kinds.NUMBERS)
        fit = {kinds.ARRAY} if holds_arrays else kinds.NUMBERS | {kinds.DIGITS}
        return set(self.census.counts) - kinds.NOTHING - fit

    def require_some_numbers(self) -> None:
        """Raise if the unfit cells are no accident of a few rows, so that dropping those rows would not help."""
        if kinds.SHORTENED_ARRAY in self.unfit:
            raise InputError(
                f"Column {self.name!r} holds {self.census.example({kinds.SHORTENED_ARRAY})}, where NumPy printed '...' "
                "in place of most of the numbers. Save the arrays as lists, with tolist(), or save Parquet."
            )
        if self.census.holds_only(self.unfit):
            raise InputError(
                f"Column {self.name!r} must hold numbers, but holds only text such as "
                f"{self.census.example(self.unfit)}. Name a column of plain numbers, with no units."
            )

    def habits(self, mark: str | None) -> set[str]:
        """How its numbers are written, if read with this decimal mark."""
        return {habit for own, habit in self.census.habits if own == mark}

    def values(self, conversion: Conversion) -> list[Any]:
        """What each of the listed spellings would become, apart from those that mean missing."""
        spellings = pa.array(list(self.census.spellings), pa.string())
        return list(conversion(spellings).drop_null().to_pylist())

    @property
    def is_fully_listed(self) -> bool:
        return len(self.census.spellings) <= MOST_SPELLINGS

    def is_merged_by(self, conversion: Conversion) -> bool:
        """Whether two spellings would become one value. Padding and spellings of missing do not count."""
        habits = self.habits(conversion.decimal_mark)
        if not self.is_fully_listed and any(clash <= habits for clash in CLASHING_HABITS):
            return True
        written = set(self.values(Conversion(trims=conversion.trims, missing=conversion.missing)))
        # By their text, because minus zero equals zero but is written back as it was.
        return len(set(map(str, self.values(conversion)))) < len(written)
