"""JSON Lines, or one JSON array of records. pyarrow parses the objects, once each is on a line of its own.

pyarrow keeps no number's spelling, gives each key one type, and takes text for a time if it looks like one. Where that
would lose something, every value is first put in quotes with a mark: 1.10 becomes "|1.10", and "a" becomes "a|".
A key is marked with the bracket that follows it, as in "tags|[", so that its arrays get a column of their own.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from evalspark._kernels.reading.cells import Block, Roles, clipped
from evalspark._kernels.reading.parts import DamagedFile
from evalspark._kernels.reading.statistics import Key, TextStatistics

FROM_PANDAS = "From pandas, use to_json(orient='records', lines=True)."
_MOST_LEVELS = 32
_MOST_FAILURES = 2000
_TEXT = r'(?:[^"\\\n]|\\.)*'
_BARE = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|-?NaN|-?Inf(?:inity)?"
_PLAIN = rf'"{_TEXT}"|{_BARE}|null|[\s:,]'
# JSON's tokens, in brackets that balance. pyarrow checks their order.
_INSIDE = reduce(lambda inner, _: rf"(?:{_PLAIN}|[\[{{]{inner}[\]}}])*", range(_MOST_LEVELS), f"(?:{_PLAIN})*")
_OBJECT = rf"\{{{_INSIDE}\}}"
_TOKEN, _MARKED = rf'"({_TEXT})"(\s*:\s*([\[{{]))?|({_BARE})', r'"\1|\3\4"\2'
_ARRAY = rf"\[\s*(?:{_OBJECT}\s*,?\s*)*\]"

Cells = dict[Key, pa.Array]


@dataclass(frozen=True)
class JsonLayout:
    spans_lines: bool
    """Each file is one value, rather than one on each line."""

    def blocks(self, texts: Iterable[str], wanted: Roles, found: TextStatistics) -> Iterator[Block]:
        """The records. Lines that hold none are counted in `found`."""
        for text in ["".join(texts).replace("\r", " ").replace("\n", " ")] if self.spans_lines else texts:
            objects = self._objects(text, found)
            if len(objects) == 1 and not (found.rows or found.start):
                _refuse_whole_table(objects[0].as_py(), found.file)
            yield _joined(list(_parts(objects, wanted, found)))

    def _objects(self, text: str, found: TextStatistics) -> pa.Array:
        lines = _lines(pa.array([text.replace("\r", "\n")], pa.large_string()))
        if pc.all(is_object := _are(lines, _OBJECT), min_count=0).as_py():
            return lines
        is_array = _are(lines, _ARRAY)
        others = lines.filter(pc.invert(pc.or_(is_object, is_array)))
        _refuse_joined(others, found.file)
        for line in others.to_pylist():
            if self.spans_lines:
                raise not_records(found.file, line)
            found.count_malformed(line)
        apart = pc.replace_substring_regex(pc.utf8_trim(lines.filter(is_array), "[]"), _OBJECT, "\\0\n")
        return _lines(pc.replace_with_mask(lines, is_array, apart).filter(pc.or_(is_object, is_array)))


def _lines(texts: pa.Array) -> pa.Array:
    lines = pc.utf8_trim(pc.split_pattern(texts, "\n").flatten(), " \t,\ufeff")
    return lines.filter(pc.greater(pc.binary_length(lines), 0))


def _are(lines: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(lines, f"^(?:{pattern})$")


def _parts(objects: pa.Array, wanted: Roles, found: TextStatistics) -> Iterator[Block]:
    """pyarrow stops at the first object that it cannot take, so a run that fails is halved until that one is alone."""
    step, failures = 256, 0
    while len(some := objects[:step]):
        try:
            cells, size = _cells(some, wanted, found)
        except pa.ArrowInvalid as error:
            step, failures = max(len(some) // 2, 1), failures + 1
            if failures > _MOST_FAILURES:
                raise DamagedFile(
                    f"Too many objects in {found.file} cannot be read ({str(error).replace('|', '')[:200]}). Give an "
                    "object each key once, and a key's arrays one kind of item: plain values, arrays or objects."
                ) from None
            if len(some) > 1:
                continue
            found.count_malformed(some[0].as_py())
        else:
            yield Block(len(some), cells)
            # Objects that are keyed by ids take a column for each id, so only a few can be parsed at once.
            step = 8 * len(some) if size < 4 * some.nbytes else len(some)
        objects = objects[len(some) :]


def _cells(objects: pa.Array, wanted: Roles, found: TextStatistics) -> tuple[Cells, int]:
    """The cells of the wanted keys, and the bytes that parsing took. Raises ArrowInvalid if an object is unfit."""
    try:
        table = _parsed(objects)
        if times := [field.with_type(pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
            table = _parsed(objects, pa.schema(times)) if any(wanted(field.name) for field in times) else table
        columns = [(name, _typed(table[name].chunk(0), role)) for name in table.column_names if (role := wanted(name))]
        names = table.column_names
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        table = _parsed(pc.replace_substring_regex(objects, _TOKEN, _MARKED))
        names = list(map(_key, table.column_names))
        columns = [(name, _unmarked(table[at].chunk(0))) for at, name in enumerate(names) if wanted(name)]
    cells: Cells = {}
    for name in names:
        found.column(name)
    for name, (values, json_types) in columns:
        found.column(name).json_types |= json_types
        cells[name] = pc.coalesce(cells[name], values) if name in cells else values
    return cells, table.get_total_buffer_size()


def _key(marked: str) -> str:
    return marked.rpartition("|")[0]


def _parsed(objects: pa.Array, texts: pa.Schema | None = None) -> pa.Table:
    _, offsets, content = objects.buffers()
    ends = memoryview(offsets).cast("q")
    start, end = ends[objects.offset], ends[objects.offset + len(objects)]
    table = arrow_json.read_json(
        pa.BufferReader(content[start:end]),
        arrow_json.ReadOptions(use_threads=False, block_size=end - start + 1),
        arrow_json.ParseOptions(explicit_schema=texts, newlines_in_values=True),
    )
    # An escape may stand for half of a character.
    table.validate(full=True)
    return table


def _typed(values: pa.Array, role: str) -> tuple[pa.Array, set[str]]:
    """The cells, and which of JSON's types they have. Raises ArrowInvalid if how they were written is needed."""
    if pa.types.is_floating(values.type) and pc.all(pc.less(pc.abs(values), 2.0**53)).as_py():
        if role == "numbers":
            return values, {"number"}
        if role == "classes":
            return pc.binary_join_element_wise(values.cast(pa.int64()).cast(pa.string()), "0", "."), {"number"}
    stored = {"int64": {"number"}, "string": {"text"}, "bool": {"boolean"}, "null": set()}.get(str(values.type))
    if stored is None:
        raise pa.ArrowInvalid("The values may have been respelt.")
    return values.cast(pa.string()), stored if values.null_count < len(values) else set()


def _unmarked(values: pa.Array) -> tuple[pa.Array, set[str]]:
    """The same, from marked values."""
    if pa.types.is_nested(values.type):
        return pa.array([None if each is None else _written(each) for each in values.to_pylist()]), {"nested"}
    values = values.cast(pa.string())
    is_text = pc.ends_with(values, "|")
    is_boolean = pc.is_in(values, pa.array(["|true", "|false"]))
    masks = {"text": is_text, "boolean": is_boolean, "number": pc.invert(pc.or_(is_text, is_boolean))}
    cells = pc.if_else(is_text, pc.utf8_slice_codeunits(values, 0, -1), pc.utf8_ltrim(values, "|"))
    return cells, {name for name, mask in masks.items() if pc.any(mask).as_py()}


def _written(marked: Any) -> str:
    """An array, an object or one of their values, as JSON."""
    if isinstance(marked, list):
        return f"[{','.join(map(_written, marked))}]"
    if isinstance(marked, dict):
        members = (
            f"{_written(_key(key) + '|')}:{_written(value)}"
            for key, value in sorted(marked.items())
            if value is not None
        )
        return f"{{{','.join(members)}}}"
    if marked is None:
        return "null"
    return json.dumps(marked[:-1], ensure_ascii=False) if marked.endswith("|") else str(marked[1:])


def _joined(parts: list[Block]) -> Block:
    columns: Cells = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        cells = [part.columns.get(name, pa.nulls(part.rows, pa.string())) for part in parts]
        is_mixed = len({each.type for each in cells}) > 1
        columns[name] = pa.concat_arrays([each.cast(pa.string()) for each in cells] if is_mixed else cells)
    return Block(sum(part.rows for part in parts), columns)


def not_records(file: str, start: str) -> DamagedFile:
    return DamagedFile(
        f"{file} is neither one JSON object on each line nor a valid JSON array of objects. "
        f"It starts with {clipped(start)}. {FROM_PANDAS}"
    )


def _refuse_joined(lines: pa.Array, file: str) -> None:
    """If such a line were dropped as one malformed row, its other rows would go uncounted."""
    for line in lines.filter(_are(lines, rf"(?:{_OBJECT}|{_ARRAY})[\s,\x{{feff}}]*[\[{{].*"))[:1].to_pylist():
        raise DamagedFile(
            f"{file} has more after the first JSON value in {clipped(line)}, as when files are joined. "
            "Give a file one array of objects, or one object on each line and leave the option multiLine out."
        )


def _refuse_whole_table(only_object: str, file: str) -> None:
    """These are the layouts that pandas' `to_json` writes unless it is asked for records."""
    with suppress(ValueError):
        record = json.loads(only_object)
        first: Any = next(iter(record.values()), None)
        are_alike = all(isinstance(part, dict) and part.keys() == first.keys() for part in record.values())
        is_split = record.keys() - {"index"} in ({"columns", "data"}, {"schema", "data"})
        if isinstance(record["data"], list) if is_split else len(record) > 1 and are_alike:
            raise DamagedFile(
                f"{file} holds the whole table as one JSON object, rather than an object for each row. {FROM_PANDAS}"
            )
