"""Keep rows in memory once they are read, for a caller that will scan them many times."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from evalspark._io.readers.opened import LocalInput
from evalspark._kernels.reading.parts import Piece
from evalspark._kernels.reading.stored import batch_of

_MOST_BYTES = 1 << 30


def held(rows: LocalInput, columns: Sequence[str]) -> LocalInput:
    """The same rows. A piece's `columns` are read when it is first needed, and kept while there is room."""
    sizes: list[int] = []
    pieces: dict[Piece, Piece] = {piece: _HeldPiece(piece, columns, sizes) for piece in rows.pieces}
    days = {time: {pieces[one]: own[one] for one in pieces if one in own} for time, own in rows.days.items()}
    return replace(rows, pieces=tuple(pieces.values()), days=days, portable=False)


@dataclass(eq=False)
class _HeldPiece:
    source: Piece
    columns: Sequence[str]
    held_sizes: list[int]
    """The bytes of each piece that is held. An input's pieces share this list."""
    batches: list[pa.RecordBatch] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def size(self) -> int:
        return self.source.size

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self.lock:
            if self.batches is None and sum(self.held_sizes) < _MOST_BYTES:
                self.batches = list(self.source.read(self.columns))
                self.held_sizes.append(sum(batch.nbytes for batch in self.batches))
        if self.batches is None or not set(columns) <= set(self.columns):
            return self.source.read(columns)
        return (batch_of([batch.column(name) for name in columns], columns, len(batch)) for batch in self.batches)
