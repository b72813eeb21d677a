"""How labels in a table of their own meet their predictions. The columns alone decide, so every engine agrees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from evalspark._core.errors import InputError
from evalspark._core.names import name_key
from evalspark._io.source import Uses
from evalspark._kernels.arrow import is_array
from evalspark._kernels.reading.cells import MISSING_VALUES
from evalspark._tasks.columns import DataColumn, find_column, like_label

LABELLED, ZERO = "__evalspark_labelled", "__evalspark_zero"
NUMBER_TEXT = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?$"
KeyForm = Literal["stored", "text", "float"]


@dataclass(frozen=True)
class KeyPair:
    """A key's column in the predictions and in the labels. A key that is missing matches nothing, not even another."""

    ours: DataColumn
    theirs: DataColumn
    compared_as: KeyForm
    missing_texts: Sequence[str]
    """Text that, once trimmed, stands for no key."""

    @property
    def float_limit(self) -> float:
        """A float from here on stands for several whole numbers, so as a key it counts as missing."""
        return 2.0**24 if pa.float32() in (self.ours.type, self.theirs.type) else 2.0**53


@dataclass(frozen=True)
class LabelJoin:
    keys: list[KeyPair]
    kept: list[str]
    """The predictions' columns, less any that has the label's name."""
    brought: list[str]
    """The labels' columns that are added: the label, and any other that the job uses and the predictions lack."""
    fill: Any
    """The label for a prediction that has none. None skips it."""


class LabelCounts(NamedTuple):
    rows: int
    labelled: int
    keyless: int = 0
    ambiguous: int = 0
    """Predictions that more than one label row matches."""
    ambiguous_key: str | None = None


def plan_join(
    predictions: Sequence[DataColumn],
    labels: Sequence[DataColumn],
    *,
    key: Sequence[str],
    label: Sequence[str],
    uses: Uses,
    fill: Any,
    missing_values: Sequence[str],
) -> LabelJoin:
    """`label` has several columns only for tags. `missing_values` are the inputs' own spellings of no value."""
    missing_texts = ["", *(missing_values or [*MISSING_VALUES, "None"])]
    keys = []
    for name in key:
        ours = _find(predictions, name, "labels.key", "input")
        theirs = _find(labels, name, "labels.key", "labels.input")
        keys.append(KeyPair(ours, theirs, _compared_as(ours, theirs), missing_texts))

    first, *other_tags = (_find(labels, name, "label", "labels.input") for name in label)
    label_keys = set(map(name_key, label))
    kept = [column.name for column in predictions if name_key(column.name) not in label_keys]
    offered = [column.name for column in labels]
    wanted = set(map(name_key, uses.names() if uses.only else offered)) - set(map(name_key, kept))
    if fill is not None and (other_tags or is_array(first.type)):
        raise InputError("labels.missing.fill is one value, and cannot stand for a row's tags or items. Use skip.")
    if fill is not None and not first.is_empty:
        fill = like_label(fill, first, "labels.missing.fill")
    return LabelJoin(keys, kept, [name for name in offered if name_key(name) in wanted], fill)


def _compared_as(ours: DataColumn, theirs: DataColumn) -> KeyForm:
    """Left to itself, Spark compares text with any number as floats, which makes different long ids equal."""
    kinds = {_kind(ours), _kind(theirs)}
    if "float" in kinds and kinds <= {"float", "exact number", "text"}:
        return "float"
    if "text" in kinds and kinds <= {"text", "exact number", "date32[day]", "bool"}:
        return "text"
    if len(kinds) == 1:
        return "stored"
    raise InputError(
        f"The key {ours.name!r} is {ours.type_name} in the predictions and {theirs.type_name} in the labels. "
        "Give both one type, with sql: as an input."
    )


def _kind(column: DataColumn) -> str:
    if pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
        return "exact number"
    if pa.types.is_floating(column.type):
        return "float"
    if column.holds_bytes:
        return "bytes"
    return "text" if column.is_empty or column.type in (pa.string(), pa.large_string()) else str(column.type)


def _find(columns: Sequence[DataColumn], name: str, role: str, block: str) -> DataColumn:
    try:
        return find_column(columns, name, role)
    except InputError as error:
        raise InputError(f"In {block}: {error}") from None
