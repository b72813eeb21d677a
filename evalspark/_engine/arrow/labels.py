"""Join labels to rows that pyarrow streams.

The keys and labels are held in memory. The other columns are read again in each scan.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark._engine.arrow.threads import cores, read_each
from evalspark._engine.labels import LABELLED, NUMBER_TEXT, ZERO, KeyPair, LabelCounts, LabelJoin
from evalspark._io.readers.opened import LocalInput
from evalspark._kernels.filters import WithColumns
from evalspark._kernels.reading.parts import Part
from evalspark._tasks.columns import DataColumn


def with_labels(
    rows: LocalInput, label: str, join: LabelJoin | None, labels: LocalInput | None
) -> tuple[LocalInput, LocalInput, LabelCounts]:
    """`everything`, `usable` and the counts of a `LabelledTable`."""
    names = list(dict.fromkeys(key.ours.name for key in join.keys)) if join else [label]
    tables = read_each(lambda piece: table_of(rows.schema, names, piece.read(names)), rows.pieces)
    ours = pa.concat_tables([table_of(rows.schema, names, []), *tables])
    added, audit = _matching(ours, labels, join) if labels and join else (ours, ())

    # NaN is how pandas writes a label that has not come.
    labelled = pc.invert(added[label].is_null(nan_is_null=True)).combine_chunks()
    if join and join.fill is not None:
        added = added.drop_columns(label).append_column(label, pc.if_else(labelled, added[label], join.fill))
    zeros = pa.array(np.zeros(len(added)))
    flagged = added.append_column(LABELLED, labelled.cast(pa.float64())).append_column(ZERO, zeros)

    own = join.kept if join else rows.schema.names
    sizes = [len(table) for table in tables]
    usable = _beside(rows, own, sizes, added, labelled if join and join.fill is None else None)
    return _beside(rows, own, sizes, flagged), usable, LabelCounts(len(added), labelled.true_count, *audit)


def count_keys(labels: LocalInput, keys: Sequence[KeyPair]) -> tuple[int, int]:
    names = list(dict.fromkeys(key.theirs.name for key in keys))

    def of_part(part: Part) -> tuple[int, int]:
        found = _their_keys(table_of(labels.schema, names, part(names)), keys)
        return len(found), found.null_count

    counts = read_each(of_part, labels.parts())
    return sum(rows for rows, _ in counts), sum(keyless for _, keyless in counts)


def _matching(ours: pa.Table, labels: LocalInput, join: LabelJoin) -> tuple[pa.Table, tuple[int, int, str | None]]:
    """A row of labels for each row of keys, and `keyless`, `ambiguous` and `ambiguous_key` of `LabelCounts`."""
    keys = _as_one([_comparable(ours[key.ours.name], key) for key in join.keys])
    names = list(dict.fromkeys([*(key.theirs.name for key in join.keys), *join.brought]))
    wanted = keys.drop_null().unique()

    def needed_rows(part: Part) -> pa.Table:
        rows = table_of(labels.schema, names, part(names))
        return rows.filter(pc.is_in(_their_keys(rows, join.keys), wanted))

    parts = labels.parts(cores()) if len(wanted) else []
    theirs = pa.concat_tables([table_of(labels.schema, names, []), *read_each(needed_rows, parts)])
    their_keys = _their_keys(theirs, join.keys).combine_chunks()
    copies = their_keys.value_counts()
    ambiguous = ours.filter(pc.is_in(keys, copies.field("values").filter(pc.greater(copies.field("counts"), 1))))
    example = ", ".join(str(column[0]) for column in ambiguous.columns) if len(ambiguous) else None
    matched = theirs.select(join.brought).take(pc.index_in(keys, their_keys))
    return matched, (keys.null_count, len(ambiguous), example)


def _their_keys(rows: pa.Table, keys: Sequence[KeyPair]) -> pa.ChunkedArray:
    return _as_one([_comparable(rows[key.theirs.name], key) for key in keys])


def _comparable(values: pa.ChunkedArray, key: KeyPair) -> pa.ChunkedArray:
    """One side of a key as it is compared. A missing key is null."""
    if key.compared_as == "stored":
        if key.ours.type == key.theirs.type:
            return values
        if key.ours.holds_bytes:
            return values.cast(pa.large_binary())
        are_integers = all(pa.types.is_signed_integer(side.type) for side in (key.ours, key.theirs))
        return values.cast(pa.int64() if are_integers else pa.decimal256(76, 38))
    text = values.cast(pa.large_string())
    if key.compared_as == "text":
        return pc.if_else(pc.is_in(pc.utf8_trim(text, " "), pa.array(key.missing_texts, text.type)), None, text)
    number = pc.if_else(pc.match_substring_regex(text, NUMBER_TEXT), text, None).cast(pa.float64())
    return pc.if_else(pc.less(pc.abs(number), key.float_limit), number, None)


def _as_one(keys: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """A key of several columns as one value, which is null if any part is. Lengths keep (1, 23) apart from (12, 3)."""
    if len(keys) == 1:
        return keys[0]
    parts = [_as_bytes(key) for key in keys]
    lengths = [_as_bytes(pc.binary_length(part)) for part in parts]
    return pc.binary_join_element_wise(*lengths, *parts, pa.scalar(b":", pa.large_binary()))


def _as_bytes(values: pa.ChunkedArray) -> pa.ChunkedArray:
    holds_bytes = DataColumn.of(pa.field("key", values.type)).holds_bytes
    return (values if holds_bytes else values.cast(pa.large_string())).cast(pa.large_binary())


def _beside(
    rows: LocalInput, own: Collection[str], sizes: Sequence[int], added: pa.Table, kept: pa.Array | None = None
) -> LocalInput:
    """Their `own` columns and the `added` ones. `sizes` are their pieces' numbers of rows."""
    pieces, start = [], 0
    for piece, size in zip(rows.pieces, sizes, strict=True):
        pieces.append(WithColumns(piece, added.slice(start, size), None if kept is None else kept.slice(start, size)))
        start += size
    fields = [field for field in rows.schema if field.name in own and field.name not in added.column_names]
    schema = pa.schema([*fields, *added.schema])
    return replace(rows, schema=schema, pieces=tuple(piece for piece in pieces if piece.rows), portable=False, days={})


def table_of(schema: pa.Schema, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Batches of these columns as one table, with no dictionaries."""
    plain = pa.schema([schema.field(name) for name in names])
    return pa.concat_tables([plain.empty_table(), *(pa.Table.from_batches([batch]).cast(plain) for batch in batches)])
