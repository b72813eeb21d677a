"""Read an Arrow file, in which record batches take the place of Parquet's row groups."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from evalspark._kernels.reading.row_groups import BATCH_ROWS, RowGroups

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class RecordBatches(RowGroups):
    """One record batch, a few neighbours, or all those of a stream, which has no index to find one by."""

    def _stored_batches(self, opened: pa.NativeFile, names: set[str]) -> Iterator[pa.RecordBatch]:
        positions = [position for position, name in enumerate(_reader(opened).schema.names) if name in names]
        reader = _reader(opened, positions or [0])
        for batch in map(reader.get_batch, self.indexes) if hasattr(reader, "get_batch") else reader:
            # These files have no checksums, and a damaged offset would have Arrow read outside its memory.
            batch.validate(full=True)
            yield from (batch.slice(start, BATCH_ROWS) for start in range(0, batch.num_rows, BATCH_ROWS))


def schema_and_lengths(opened: pa.NativeFile) -> tuple[pa.Schema, list[int]]:
    """The rows of each batch, or of a stream as a whole. Only a batch tells its length, so one column is read."""
    schema, reader = _reader(opened).schema, _reader(opened, [0])
    if hasattr(reader, "get_batch"):
        return schema, [reader.get_batch(index).num_rows for index in range(reader.num_record_batches)]
    rows = sum(batch.num_rows for batch in reader)
    # Arrow silently stops where a writer was killed, and at the end of the first of several streams.
    if opened.read(1) or opened.read_at(8, opened.size() - 8) != _END_OF_STREAM:
        raise pa.ArrowInvalid("the stream has no end mark, or more follows it")
    return schema, [rows]


def _reader(opened: pa.NativeFile, positions: Sequence[int] = ()) -> Any:
    """A reader of the columns at these positions, or of all. The name `a.arrow` is used for files and for streams."""
    start = opened.read_at(6, 0)
    if start.startswith(b"FEA1"):
        raise pa.ArrowNotImplementedError("version 1 of Feather; pandas and R's arrow package write version 2")
    options = pa.ipc.IpcReadOptions(included_fields=list(positions), use_threads=False)
    opened.seek(0)
    return (pa.ipc.open_file if start == b"ARROW1" else pa.ipc.open_stream)(opened, options=options)
