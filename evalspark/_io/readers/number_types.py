"""Choose the decimal mark and the type of a column that holds only numbers."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from evalspark._core.errors import InputError
from evalspark._io.readers import spellings
from evalspark._io.readers.text_column import TextColumn
from evalspark._kernels.reading import cells as kinds
from evalspark._kernels.reading.cells import SURELY
from evalspark._kernels.reading.conversion import Conversion


def decimal_mark(column: TextColumn, given: str | None, neighbours: Sequence[TextColumn], delimiter: str) -> str | None:
    """None if the column is in doubt but need not be a number."""
    if column.is_json_number:
        return "."
    census, is_required = column.census, column.role in ("numbers", "classes")
    shown = _marks_shown([column])
    marks = shown | {given} if given else shown
    if len(marks) > 1:
        if not is_required:
            return None
        examples = " and ".join(census.example(SURELY[mark]) for mark in sorted(shown))
        told = f", but --decimal is {given!r}" if given else ""
        raise InputError(f"Column {column.name!r} holds {examples}{told}. Use one decimal mark throughout.")
    if marks or not census.count(kinds.UNSURE_NUMBERS):
        return marks.pop() if marks else "."

    # Only numbers such as 1.234 have a mark, so the rest of the file decides.
    marks = _marks_shown([one for one in neighbours if one.census.holds_only(kinds.NUMBERS) and not one.is_json_number])
    if delimiter == "," and not census.count({kinds.COMMA_UNSURE}) and "," not in marks:
        return "."
    if len(marks) == 1:
        return marks.pop()
    if not is_required:
        return None
    raise InputError(
        f"Column {column.name!r} holds {census.example(kinds.UNSURE_NUMBERS)}, whose mark may set off decimals or "
        "thousands. Give the decimal mark: --decimal . or --decimal ,"
    )


def _marks_shown(columns: Sequence[TextColumn]) -> set[str]:
    return {mark for mark, sure in SURELY.items() if any(column.census.count(sure) for column in columns)}


def as_number(column: TextColumn, plain: Conversion) -> Conversion | None:
    """`plain` gives each number's text with a decimal point. None if the column has to stay text."""
    census, habits = column.census, column.habits(plain.decimal_mark)
    is_integer = census.holds_only({kinds.INTEGER, kinds.DIGITS})
    if is_integer and "over 38 digits" not in habits and (column.is_json_number or "over 18 digits" in habits):
        return replace(plain, type=pa.decimal128(38) if "over 64 bits" in habits else pa.int64())

    # pandas writes an integer column that has a gap as 1.0, 2.0.
    has_gap = census.holds_only(kinds.WHOLE_NUMBERS) and column.role not in (None, "numbers", "times")
    if has_gap and not column.is_json_number and not (column.is_copied and column.role == "keys"):
        whole = replace(plain, type=pa.int64())
        is_spelt_one_way = len(_decimal_places(column, plain)) == 1 and not column.is_merged_by(whole)
        return whole if is_spelt_one_way or not column.keeps_spelling else None
    if column.role == "classes" and not column.is_json_number:
        spellings.refuse_merged_numbers(column.name, set(column.values(plain)))
    return _lossless(column, plain) if column.keeps_spelling else replace(plain, type=pa.float64())


def _lossless(column: TextColumn, plain: Conversion) -> Conversion | None:
    """A conversion by which no two spellings merge and no digit is dropped, if there is one."""
    habits, double = column.habits(plain.decimal_mark), replace(plain, type=pa.float64())
    if column.role in ("join_keys", "categories") or "code" in habits or column.census.count({kinds.DIGITS}):
        return None
    if column.role == "groups" and not column.is_json_number:
        # A slice's value is a name. It is respelt only so that a file with decimal commas has the same slices.
        return None if column.is_merged_by(plain) else plain
    if "too many digits" in habits or column.is_merged_by(double):
        return None
    if "trailing zero" not in habits:
        return double
    places = _decimal_places(column, plain)
    if column.role == "groups" or len(places) > 1 or habits & {"exponent", "long"}:
        return None
    # Such as prices, which all have two decimals. No two merge, but only a decimal keeps the zero of 19.90.
    return replace(plain, type=pa.decimal128(38, places.pop())) if column.is_copied else double


def _decimal_places(column: TextColumn, plain: Conversion) -> set[int]:
    return {count for mark, count in column.census.decimals if mark == plain.decimal_mark}
