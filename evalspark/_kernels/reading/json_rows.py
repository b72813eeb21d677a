"""JSON Lines, or one JSON array of records, as cells of text.

Python's parser does the work, because pyarrow's respells numbers and stops at the first malformed line.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from evalspark._kernels.reading.cells import Block, clipped
from evalspark._kernels.reading.parts import DamagedFile
from evalspark._kernels.reading.statistics import ColumnStatistics, Key, TextStatistics

FROM_PANDAS = "From pandas, use to_json(orient='records', lines=True)."
# Numbers are parsed to bytes, which keeps their spelling and tells them from strings.
_JSON_TYPES = {str: "text", bytes: "number", bool: "boolean", list: "nested", dict: "nested"}

Record = dict[str, Any]


@dataclass(frozen=True)
class JsonLayout:
    spans_lines: bool
    """Each file is one value, rather than one on each line."""

    def blocks(self, texts: Iterable[str], wanted: Callable[[Key], bool], found: TextStatistics) -> Iterator[Block]:
        """The records. Lines that hold none are counted in `found`."""
        for text in ["".join(texts)] if self.spans_lines else texts:
            records = list(self._records(text, found))
            if len(records) == 1 and not (found.rows or found.start) and _is_whole_table(records[0]):
                raise DamagedFile(
                    f"{found.file} holds the whole table as one JSON object, rather than an object for each row. "
                    + FROM_PANDAS
                )
            columns: dict[Key, pa.Array] = {}
            for name in dict.fromkeys(chain.from_iterable(records)):
                column = found.column(name)
                if wanted(name):
                    columns[name] = _as_text([record.get(name) for record in records], column)
            yield Block(len(records), columns)

    def _records(self, text: str, found: TextStatistics) -> Iterator[Record]:
        decoder = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode)
        lines = [text] if self.spans_lines else text.replace("\r", "\n").split("\n")
        for line in filter(None, (line.strip(" \t\r\n\ufeff") for line in lines)):
            try:
                value, end = decoder.raw_decode(line)
            except (ValueError, RecursionError):
                value, end = None, len(line)
            if end < len(line) and (self.spans_lines or line[end:].lstrip(" \t,\ufeff").startswith(("{", "["))):
                raise DamagedFile(
                    f"{found.file} has more after the first JSON value in {clipped(line)}, as when files are joined. "
                    "Give a file one array of objects, or one object on each line and leave the option multiLine out."
                )
            if isinstance(value, dict):
                yield value
            elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
                yield from value
            elif self.spans_lines:
                raise not_records(found.file, line)
            else:
                found.count_malformed(line)


def not_records(file: str, start: str) -> DamagedFile:
    return DamagedFile(
        f"{file} is neither one JSON object on each line nor a valid JSON array of objects. "
        f"It starts with {clipped(start)}. {FROM_PANDAS}"
    )


def _is_whole_table(record: Record) -> bool:
    """Whether this is one of the layouts that pandas' `to_json` writes unless it is asked for records."""
    if record.keys() - {"index"} in ({"columns", "data"}, {"schema", "data"}):
        return isinstance(record["data"], list)
    first: Any = next(iter(record.values()), None)
    return len(record) > 1 and all(isinstance(part, dict) and part.keys() == first.keys() for part in record.values())


def _as_text(values: list[Any], column: ColumnStatistics) -> pa.Array:
    stored = {_JSON_TYPES[kind] for kind in set(map(type, values)) - {type(None)}}
    column.json_types |= stored
    if stored & {"boolean", "nested"}:
        values = [_dumped(value) if isinstance(value, bool | list | dict) else value for value in values]
    return pa.array(values, pa.string())


def _dumped(value: Any) -> str:
    return json.dumps(value, default=json.loads, ensure_ascii=False, separators=(",", ":"))
