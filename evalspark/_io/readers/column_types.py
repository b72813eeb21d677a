"""Choose the types of columns of text. A column's role decides, and every one of its values has a say.

Text becomes a number or a time where its role needs one, or else where nothing is lost: no two spellings merge and no
digit is dropped. What stays ambiguous is an error that names a flag.
"""

import re
import unicodedata
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from evalspark._core.errors import InputError, counted
from evalspark._io.readers import spellings
from evalspark._io.readers.number_types import as_number, decimal_mark
from evalspark._io.readers.spark_types import json_type
from evalspark._io.readers.text_column import TextColumn
from evalspark._io.source import InputConfig
from evalspark._kernels.reading import cells as kinds
from evalspark._kernels.reading.cells import DATES, NOTHING, NUMBERS
from evalspark._kernels.reading.conversion import Conversion
from evalspark._kernels.reading.csv_rows import CsvLayout
from evalspark._kernels.reading.lists import ListSpelling


def missing_values(source: InputConfig) -> tuple[str, ...]:
    return tuple(kinds.MISSING_VALUES if source.missing_values is None else source.missing_values)


def list_spelling(source: InputConfig) -> ListSpelling:
    return ListSpelling(source.list_separator, missing_values(source), source.label_case == "lower")


class Typing:
    """The choices for the columns of one input, which bear on each other: they share a decimal mark and classes."""

    def __init__(self, columns: list[TextColumn], source: InputConfig, layout: CsvLayout | None = None) -> None:
        self.notes: list[str] = []
        self._columns, self._source = columns, source
        self._missing = ("", *missing_values(source))
        self._delimiter = layout.quoting.delimiter if layout else ","
        self._class_names = _class_names(columns)
        # Spaces around the header's names or around numbers show that the whole file is laid out with them.
        self._is_padded = layout is not None and layout.has_padded_header
        self._is_padded |= any(column.census.has_padding and column.census.holds_only(NUMBERS) for column in columns)

    def conversions(self) -> list[Conversion]:
        self._refuse_unclear_classes()
        return [self._conversion(column) for column in self._columns]

    def _conversion(self, column: TextColumn) -> Conversion:
        census = column.census
        if column.role == "lists":
            return self._as_lists(column)
        if census.json_types == {"nested"}:
            kind = json_type(census.nested_types)
            return Conversion() if kind is None else Conversion(is_json=True, type=kind)
        if census.json_types == {"boolean"}:
            return Conversion(type=pa.bool_())
        if not (column.is_csv or column.is_json_number or column.role in ("numbers", "classes", "times", "groups")):
            return Conversion()
        absent = NOTHING if self._has_missing_words(column) else {kinds.BLANK}
        if column.role == "classes" and census.count(absent) == census.counts.total():
            # A class column with no values has no type. As text, it would be blamed for being text.
            return Conversion(type=pa.null())
        stays_text = column in self._class_names or (census.has_padding and not self._trims(column))
        return (None if stays_text else self._typed(column)) or self._as_text(column)

    def _as_lists(self, column: TextColumn) -> Conversion:
        if cell := column.census.not_a_list:
            raise InputError(
                f"Column {column.name!r} must hold lists, such as ['red', 'blue'], but holds {cell}. If a character "
                "separates the items, name it, as in --list-separator '|'. If each tag has a 0/1 column, name them all."
            )
        types = column.census.nested_types
        if types <= {pa.null(), pa.list_(pa.null())}:
            # Lists that are all empty have no type of their own, and are compared with those of the other columns.
            types = {kind for each in self._columns if each.role == "lists" for kind in each.census.nested_types}
        if (kind := json_type({*types, pa.list_(pa.null())})) is None:
            raise InputError(
                f"The lists in column {column.name!r} mix text and numbers, or hold integers past 64 bits. "
                "Write all the items as text, or give --list-separator ',' to read them so."
            )
        return Conversion(lists=list_spelling(self._source), type=kind)

    def _has_missing_words(self, column: TextColumn) -> bool:
        """NA is also Namibia and North America. JSON has null for missing, and so no need of such words."""
        return column.is_csv or self._source.missing_values is not None

    def _typed(self, column: TextColumn) -> Conversion | None:
        """None if the column stays text."""
        census = column.census
        has_missing = census.count(NOTHING) > 0 and not column.is_json_number
        bare = Conversion(trims=census.has_padding, missing=self._missing if has_missing else ())
        if census.holds_only({kinds.BOOLEAN}):
            boolean = replace(bare, type=pa.bool_())
            return None if column.keeps_spelling and column.is_merged_by(boolean) else boolean
        if census.holds_only({kinds.INTEGER}):
            return replace(bare, type=pa.int64())
        if column.role == "numbers" and census.holds_only({kinds.ARRAY}):
            return replace(bare, type=pa.list_(pa.float64()))
        if column.role == "numbers" or column.is_json_number or census.holds_only(NUMBERS):
            mark = decimal_mark(column, self._source.decimal, self._columns, self._delimiter)
            return None if mark is None else as_number(column, replace(bare, decimal_mark=mark))
        if column.role in ("times", "groups") and census.holds_only(DATES) and not census.holds_only({kinds.ISO_DATE}):
            return _as_date(column, bare, self._source.date_order)
        return None

    def _as_text(self, column: TextColumn) -> Conversion:
        text = Conversion(trims=self._trims(column), missing=self._missing_text(column))
        if column.role not in ("classes", "groups"):
            return text
        values = set(column.values(text))
        if column.role == "groups" and len(values) < len(column.values(replace(text, trims=False))):
            self.notes.append(
                f"Values of {column.name!r} that differ only in the spaces around them were read as one. "
                "Put them in quotes to keep them apart."
            )
        # An accent looks the same whether it is part of its letter or a character of its own.
        respelt = {value: unicodedata.normalize("NFC", value) for value in values}
        if column.role == "classes" and self._source.label_case == "lower":
            respelt = {value: spelling.lower() for value, spelling in respelt.items()}
        return replace(text, respelt={value: spelling for value, spelling in respelt.items() if spelling != value})

    def _trims(self, column: TextColumn) -> bool:
        """Whether there are spaces around values that are the file's layout, rather than part of the values."""
        if not column.census.has_padding or not column.keeps_spelling:
            return column.census.has_padding
        is_bare_slice = column.role == "groups" and not column.census.has_quoted_padding
        return column.is_csv and (self._is_padded or is_bare_slice)

    def _missing_text(self, column: TextColumn) -> tuple[str, ...]:
        """What means missing in a column of text. Among words in a column with no role, NA stays as written."""
        census = column.census
        if self._source.missing_values is not None or (column.is_csv and census.holds_only(NUMBERS)):
            return self._missing
        if not (column.role and column.is_csv and census.count({kinds.MISSING})):
            return ("",)
        example = census.example({kinds.MISSING})
        # A join counts the keys that are missing, however they are spelt.
        if census.count({kinds.BLANK}) and column.role != "join_keys":
            raise InputError(
                f"Column {column.name!r} has both blanks and {example}. Give --missing-value {example} if that means "
                "missing too, or --missing-value '' if it is a value."
            )
        self.notes.append(
            f"Read {counted(census.count({kinds.MISSING}), 'value')} like {example} in column {column.name!r} as "
            "missing. To keep them as text, give --missing-value ''."
        )
        return self._missing

    def _refuse_unclear_classes(self) -> None:
        written = {}
        for column in self._class_names:
            missing = self._missing if self._has_missing_words(column) else ("",)
            written[column.name] = set(column.values(Conversion(trims=True, missing=missing)))
        spellings.refuse_parted_numbers(written)
        if self._source.label_case is None:
            classes = {unicodedata.normalize("NFC", value) for values in written.values() for value in values}
            spellings.refuse_mixed_case(classes, list(written))


def _class_names(columns: list[TextColumn]) -> list[TextColumn]:
    """The columns of classes that stay text."""
    classes = [column for column in columns if column.role == "classes" and column.census.json_types != {"nested"}]
    typed = (NUMBERS, {kinds.BOOLEAN}, NOTHING)
    names = [one for one in classes if not one.is_json_number and not any(map(one.census.holds_only, typed))]
    # Where 1 is a class beside "other", it is text in every column. Names against indexes stay unlike, and so fail.
    return classes if any(column.census.count(NUMBERS | {kinds.DIGITS, kinds.BOOLEAN}) for column in names) else names


def _as_date(column: TextColumn, bare: Conversion, given_order: str | None) -> Conversion | None:
    """None for a slice whose values only look like dates."""
    census = column.census
    evidence = {"dmy": kinds.DAY_FIRST, "mdy": kinds.MONTH_FIRST}
    shown = {order: kind for order, kind in evidence.items() if census.count({kind})}
    orders = {*shown, given_order} if given_order else set(shown)
    if column.role == "groups" and not any(_are_dates(column, bare, order) for order in shown or evidence):
        return None
    if len(orders) > 1:
        examples = " and ".join(census.example({kind}) for kind in shown.values())
        told = f", but --date-order is {given_order}" if given_order else ""
        raise InputError(f"Column {column.name!r} holds {examples}{told}. Use one order of day and month throughout.")
    if not orders and census.count({kinds.DATE_UNSURE}):
        raise InputError(
            f"Column {column.name!r} holds {census.example({kinds.DATE_UNSURE})}, and no date shows whether the "
            "day or the month is first. Give --date-order dmy or --date-order mdy."
        )
    return replace(bare, date_order=orders.pop() if orders else "dmy")


def _are_dates(column: TextColumn, bare: Conversion, order: str) -> bool:
    """Whether every value is a real date in one spelling. Version 10.0.1904 is none, and so its column has none."""
    as_dates = replace(bare, date_order=order)
    try:
        for value in column.values(as_dates):
            datetime.fromisoformat(value[:19])
    except ValueError:
        return False
    separators = {re.sub(r"\d", "", re.split("[ ,T]", value)[0]) for value in column.values(bare)}
    return len(separators) == 1 and not column.is_merged_by(as_dates)
