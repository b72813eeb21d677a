"""The two passes over a text file: one for the statistics from which the types are chosen, and one to read it.

Both take the bytes of some whole lines, wherever those came from, so every engine reads a file in the same way.
"""

import codecs
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from evalspark._kernels.reading import cells as kinds
from evalspark._kernels.reading.cells import PADDING, Block, by_kind, clipped, is_among, of_kinds, trimmed
from evalspark._kernels.reading.conversion import Conversion, from_json
from evalspark._kernels.reading.csv_rows import CsvLayout
from evalspark._kernels.reading.json_rows import JsonLayout
from evalspark._kernels.reading.lists import PYTHON_SET, SEVERAL_ITEMS, ListSpelling, NotAList
from evalspark._kernels.reading.parts import DamagedFile
from evalspark._kernels.reading.quoting import OpenQuote
from evalspark._kernels.reading.statistics import ColumnStatistics, Key, TextStatistics, column_statistics
from evalspark._kernels.reading.stored import Partitions, batch_of, repeated


def decoded(chunks: Iterable[bytes], encoding: str, file: str) -> Iterator[str]:
    """Blocks of text that end at line breaks."""
    unfinished: list[str] = []
    try:
        for text in codecs.iterdecode(chunks, "utf-8-sig" if encoding == "utf-8" else encoding):
            end = max(text.rfind("\n"), text.rfind("\r")) + 1
            if end:
                yield "".join([*unfinished, text[:end]])
                unfinished = []
            unfinished.append(text[end:])
    except UnicodeError:
        raise DamagedFile(
            f"{file} is not {encoding.upper()} text. "
            "Save it as UTF-8, or name its encoding with --encoding, such as cp1252."
        ) from None
    if any(unfinished):
        yield "".join(unfinished) + "\n"


@dataclass(frozen=True)
class TextParser:
    """Cuts text into rows and cells, and describes the columns that the job uses."""

    layout: CsvLayout | JsonLayout
    encoding: str
    missing: tuple[str, ...]
    roles: Mapping[Key, str]
    """By position in CSV, and in JSON by the name without its case or padding."""
    examines_all: bool
    """Also the columns that have no role."""
    lists: ListSpelling
    unfit: Mapping[Key, Collection[str]] = field(default_factory=dict)
    """Rows are dropped that hold one of these kinds in that column."""

    def role_of(self, key: Key) -> str | None:
        return self.roles.get(key if isinstance(key, int) else unicodedata.normalize("NFC", key).strip().lower())

    def statistics(self, chunks: Iterable[bytes], file: str, start: int) -> TextStatistics:
        found = TextStatistics(file, start)
        try:
            for block in self.blocks(chunks, lambda key: self.examines_all or bool(self.role_of(key)), found):
                found.rows += block.rows
                for key in block.columns:
                    found.column(key).merge(self._of_column(key, block, found.column(key).json_types))
        except DamagedFile as error:
            found.problem, found.ends_in_quotes = str(error), isinstance(error, OpenQuote)
        except UnicodeEncodeError:
            found.problem = f"{file} holds half of a character, such as \\ud83d with nothing after it. Correct it."
        return found

    def blocks(self, chunks: Iterable[bytes], wanted: Callable[[Key], bool], found: TextStatistics) -> Iterator[Block]:
        texts = decoded(chunks, self.encoding, found.file)
        for block in self.layout.blocks(texts, lambda key: key in self.unfit or wanted(key), found):
            for key in self.unfit.keys() & block.columns.keys():
                bare = trimmed(block.columns[key])
                unfit = pc.unique(of_kinds(by_kind(bare, self.missing), self.unfit[key]))
                fits = pc.invert(is_among(bare, unfit.to_pylist()))
                kept = {other: cells.filter(fits) for other, cells in block.columns.items()}
                found.unfit += block.rows - len(kept[key])
                block = Block(len(kept[key]), kept, block.written)
            if block.rows:
                yield block

    def _of_column(self, key: Key, block: Block, json_types: set[str]) -> ColumnStatistics:
        cells, role = block.columns[key], self.role_of(key)
        if role == "lists":
            return self._of_lists(cells)
        # Among JSON's numbers, NaN is a number too.
        column = column_statistics(cells, role, () if json_types == {"number"} else self.missing)
        if role == "groups" and column.has_padding and '"' in block.written:
            padded = [value.replace('"', '""') for value in column.spellings if value != value.strip(PADDING)]
            column.has_quoted_padding = any(f'"{value}"' in block.written for value in padded)
        if json_types == {"nested"}:
            try:
                column.nested_types = {from_json(cells).type}
            except (pa.ArrowException, OverflowError):
                column.nested_types = {None}
        return column

    def _of_lists(self, cells: pa.Array) -> ColumnStatistics:
        """With a separator every item is text, and the statistics are those of the items."""
        try:
            lists, column = self.lists.read(cells), ColumnStatistics()
        except NotAList as error:
            # The cells may each be one item, unless some look like several.
            column = column_statistics(cells, "lists", self.missing)
            if len(several := cells.filter(pc.match_substring_regex(cells, SEVERAL_ITEMS))):
                column.examples[kinds.SEVERAL_ITEMS] = clipped(several[0].as_py())
            column.examples[kinds.NOT_A_LIST] = clipped(str(error))
            return column
        except (pa.ArrowException, OverflowError):
            return ColumnStatistics(nested_types={None})
        if self.lists.separator and pa.types.is_list(lists.type):
            column = column_statistics(lists.flatten().cast(pa.string()), "lists", ())
        if len(sets := cells.filter(pc.match_substring_regex(cells, PYTHON_SET))):
            column.examples[kinds.SET] = clipped(sets[0].as_py())
        column.nested_types = {lists.type}
        return column


@dataclass(frozen=True)
class TextReader:
    """Turns the parser's cells into typed batches."""

    parser: TextParser
    schema: pa.Schema
    """The files' own columns, and then the partition columns."""
    conversions: Mapping[Key, Conversion]
    partitions: Partitions

    def __call__(self, chunks: Iterable[bytes], file: str, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """The columns at these positions. Positions stand in for names, which may repeat."""
        keys, partition = list(self.conversions), self.partitions.of(file)
        wanted = {keys[position] for position in positions if position < len(keys)}
        # The first pass has refused a table that is one JSON object, a check that is made only at a file's start.
        for block in self.parser.blocks(chunks, wanted.__contains__, TextStatistics(file, start=1)):
            arrays = []
            for position in positions:
                column, key = self.schema.field(position), keys[position] if position < len(keys) else None
                if key is not None and key in block.columns:
                    arrays.append(self.conversions[key](block.columns[key]))
                else:
                    arrays.append(repeated(partition.get(column.name), column.type, block.rows))
            yield batch_of(arrays, [self.schema.names[position] for position in positions], block.rows)
