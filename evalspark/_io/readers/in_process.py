"""Open an input with pyarrow."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial

from evalspark._core.errors import listing
from evalspark._core.uses import Uses
from evalspark._io.paths import absolute
from evalspark._io.readers import delta_log, formats, text_files
from evalspark._io.readers.listing import file_system, find_files, names_in, stored_file
from evalspark._io.readers.opened import LocalInput, NeedsSpark
from evalspark._io.readers.partitions import days_of_partition, typed_partitions
from evalspark._io.readers.typed_files import FOOTERS, open_typed_files
from evalspark._io.source import InputConfig
from evalspark._kernels.reading.cells import Block
from evalspark._kernels.reading.line_ranges import CODECS, LineRange, TextPiece
from evalspark._kernels.reading.parts import Piece
from evalspark._kernels.reading.statistics import TextStatistics
from evalspark._kernels.reading.stored import StoredFile
from evalspark._kernels.reading.text import TextParser

_RANGE_BYTES = 8 * 2**20
_MOST_KEPT_BYTES = 128 * 2**20
_FORMATS = (*FOOTERS, "csv", "json")
_PARQUET_OPTIONS = formats.LISTING_OPTIONS | {"mergeschema"}


def open_input(source: InputConfig, uses: Uses, most_bytes: int | None, portable: bool) -> LocalInput:
    if not source.path:
        raise NeedsSpark(f"Only Spark reads {'a catalog table' if source.table else 'a query'}.")
    if formats.named_format(source) not in ("", "delta", *_FORMATS):
        raise NeedsSpark(f"Only Spark reads the format {source.format}.")
    options = formats.reader_options(source)
    newest = formats.newest_delta_version(source, absolute(source.path), names_in)
    if newest is not None:
        _refuse_other_options(source, delta_log.LOG_OPTIONS)
        folder = absolute(source.path)
        return _open_delta(folder, delta_log.read_log(folder, newest, options, uses), uses, most_bytes)

    _refuse_other_options(source, _PARQUET_OPTIONS | text_files.OPTIONS["csv"])
    files, partition_names = find_files(source.path, options)
    names = [file.name for file in files]
    kind = formats.format_of(source, names)
    if kind not in _FORMATS:
        raise NeedsSpark(f"Only Spark reads the format {kind}.")
    if portable and kind not in FOOTERS:
        raise NeedsSpark(
            f"Spark's tasks read only Parquet, Arrow and Delta files themselves, and this is {kind.upper()}."
        )
    _refuse_larger(source.path, files, most_bytes)
    if kind in FOOTERS:
        _refuse_other_options(source, _PARQUET_OPTIONS)
        partitions = typed_partitions(names, partition_names, source, uses)
        opened = open_typed_files(kind, {file: partitions.of(file.name) for file in files}, partitions.schema, uses)
    else:
        _refuse_other_options(source, text_files.OPTIONS[kind])
        opened = _open_text(files, partition_names, kind, source, uses)
    return replace(opened, sources=tuple(names))


def _refuse_other_options(source: InputConfig, known: Collection[str]) -> None:
    if others := [key for key in source.options if key.lower() not in known]:
        raise NeedsSpark(f"Only Spark's reader knows the option {listing(others)}.")


def _refuse_larger(path: str, files: Collection[StoredFile], most_bytes: int | None) -> None:
    size = sum(file.size for file in files)
    if most_bytes is not None and size > most_bytes:
        raise NeedsSpark(f"{path} holds {size / 1e6:,.0f} MB, over the limit of {most_bytes / 1e6:,.0f} MB.")


def _open_delta(folder: str, log: delta_log.DeltaVersion, uses: Uses, most_bytes: int | None) -> LocalInput:
    system, inside = file_system(folder)
    if outside := [name for name in log.files if not name.startswith(folder + "/")]:
        raise NeedsSpark(f"The Delta table {folder} has files elsewhere, such as {outside[0]}.")
    infos = system.get_file_info([inside + name.removeprefix(folder) for name in log.files])
    if not all(info.is_file for info in infos):
        raise delta_log.vacuumed(folder, log.version)
    files = {stored_file(system, info, name): log.files[name] for info, name in zip(infos, log.files, strict=True)}
    _refuse_larger(folder, files, most_bytes)
    opened = open_typed_files("parquet", files, log.partition_schema, uses, log.schema)
    return replace(opened, version=log.version, sources=(folder,))


def _open_text(
    files: list[StoredFile], partition_names: list[str], kind: str, source: InputConfig, uses: Uses
) -> LocalInput:
    for file in files:
        if (packed := formats.COMPRESSION.search(file.path)) and packed[1] not in CODECS:
            raise NeedsSpark(f"Only Spark unpacks {packed[0]} files.")
    starts = ((file.name, LineRange(file, 0, file.size).chunks(2**14)) for file in files)
    parser = text_files.plan_parser(kind, starts, source, uses)

    describe = _FirstPass(files)
    text = text_files.examine(parser, describe, [file.name for file in files], partition_names, source, uses)
    pieces = tuple(
        TextPiece(lines, found.rows, text.reader, kept)
        for (lines, kept), found in zip(describe.kept.items(), text.ranges, strict=True)
    )
    days: dict[str, dict[Piece, tuple[date, date]]] = {}
    for piece in pieces:
        for name, span in days_of_partition(text.reader.partitions.of(piece.lines.file.name), uses).items():
            days.setdefault(name, {})[piece] = span
    return LocalInput(text.reader.schema, pieces, days=days, notes=text.notes, malformed=text.malformed)


class _FirstPass:
    """Describes the files' ranges of lines, and keeps their cells while there is room."""

    def __init__(self, files: list[StoredFile]) -> None:
        self._files, self._room = files, 0
        self.kept: dict[LineRange, list[Block] | None] = {}

    def __call__(self, parser: TextParser, whole_files: bool) -> list[TextStatistics]:
        self.kept, self._room = {lines: [] for lines in _line_ranges(self._files, whole_files)}, _MOST_KEPT_BYTES

        def describe(lines: LineRange) -> TextStatistics:
            return parser.statistics(lines.chunks(), lines.file.name, lines.start, partial(self._keep, lines))

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return list(threads.map(describe, list(self.kept)))

    def _keep(self, lines: LineRange, block: Block) -> None:
        self._room -= sum(cells.get_total_buffer_size() for cells in block.columns.values())
        if self._room < 0:
            self.kept[lines] = None
        elif (blocks := self.kept[lines]) is not None:
            blocks.append(block)


def _line_ranges(files: list[StoredFile], whole_files: bool) -> list[LineRange]:
    ranges = []
    for file in files:
        step = file.size if whole_files or formats.COMPRESSION.search(file.path) else _RANGE_BYTES
        ranges += [LineRange(file, start, min(start + step, file.size)) for start in range(0, file.size, step)]
    return ranges
