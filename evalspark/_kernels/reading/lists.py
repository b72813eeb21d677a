"""Cells of text that each hold a list of items, such as tags."""

import ast
import csv
import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.reading.cells import PADDING

_VALUE = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?(?:0|[1-9]\d*)(?:\.\d*)?(?![\w.])|None|null|nan"""
# NumPy 2 prints its scalars as np.str_('red').
_ITEM = re.compile(rf"np\.\w+\(({_VALUE})\)|({_VALUE})")
_ITEMS = rf"(?:\s*(?:{_ITEM.pattern})(?:\s*,)?)*\s*"
# As Python prints a list, a tuple or a set, and NumPy an array, which has no commas.
_PRINTED = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|set\(\)")
# As Spark and PostgreSQL print an array: [red, blue] and {red,blue}.
_BRACKETED = re.compile(r"\[([^][]*)\]|\{([^{}]*)\}")
# A list that was cut off, that holds lists, or in which NumPy printed "..." for most of the items.
_DAMAGED = re.compile(r"""^\[['"[{]|^\[[^]]*$|^\[.*\s\.\.\.[\s,]|^frozenset\(""", re.DOTALL)
# PostgreSQL prints an array in braces too, but with no single quotes, and no space after a comma.
PYTHON_SET = r"""^\s*(?:set\(\)|\{(?:'|np\.|(?:"[^"]*"|[^"])*, ))"""
SEVERAL_ITEMS = r"^\s*[\[({]|[|;,]"


class NotAList(ValueError):
    """Its argument is the cell."""


@dataclass(frozen=True)
class ListSpelling:
    """Lists as JSON or Python writes them are always read. Bare items are split only if the user gave a separator."""

    separator: str | None
    """With one, every item is text, and a blank cell is an empty list."""
    missing: tuple[str, ...]
    lower_case: bool
    whole_numbers: bool = False
    """All items are whole numbers, so 1.0 is the item 1, as pandas writes it in a column that has a gap."""

    def read(self, cells: pa.Array, kind: pa.DataType | None = None) -> pa.Array:
        """With no `kind`, Arrow chooses the type, and raises if none fits all the items."""
        coded = pc.dictionary_encode(cells)
        lists = [self._list(cell.strip(PADDING)) for cell in coded.dictionary.to_pylist()]
        return pa.array(lists, kind).take(coded.indices)

    def _list(self, cell: str) -> list[Any] | None:
        if not cell:
            return [] if self.separator else None
        if cell in self.missing:
            return None
        try:
            if (items := _written_out(cell, str if self.separator else float)) is not None:
                return list(map(self._respelt, items))
            if self.separator:
                return list(map(self._respelt, _split(cell, self.separator)))
        except (SyntaxError, ValueError, RecursionError, csv.Error):
            pass
        raise NotAList(cell)

    def _respelt(self, item: Any) -> Any:
        """An accent looks the same whether it is part of its letter or a character of its own."""
        if item is None or not (self.separator or isinstance(item, str)):
            return item
        text = unicodedata.normalize("NFC", str(item))
        text = re.sub(r"\.0?$", "", text) if self.whole_numbers else text
        return text.lower() if self.lower_case else text


def _written_out(cell: str, fraction: type) -> list[Any] | None:
    """None if the cell is not a list as JSON or Python writes it. With str as `fraction`, 1.10 keeps its zero."""
    if cell.startswith("["):
        with suppress(ValueError):
            items: list[Any] = json.loads(cell, parse_float=fraction)
            if not any(isinstance(item, list | dict) for item in items):
                return items
    if not _PRINTED.fullmatch(cell):
        return None
    written = [wrapped or bare for wrapped, bare in _ITEM.findall(cell)]
    values = [None if text in ("null", "nan") else ast.literal_eval(text) for text in written]
    return [fraction(text) if isinstance(value, float) else value for text, value in zip(written, values, strict=True)]


def _split(cell: str, separator: str) -> list[str]:
    """Double quotes protect a separator, as in CSV."""
    if _DAMAGED.search(cell):
        raise NotAList(cell)
    if inside := _BRACKETED.fullmatch(cell):
        cell = inside[1] or inside[2] or ""
    [items] = csv.reader([cell], delimiter=separator, skipinitialspace=True, strict=True)
    return [item.strip() for item in items if item.strip()]
