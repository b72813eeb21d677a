"""Notes on a result. Code tests a note's kind. Its wording is for people, and may change in any release."""

from dataclasses import dataclass
from enum import Enum


class NoteKind(str, Enum):
    """Results store these values as text, so a value never changes."""

    # On a metric's value.
    UNDEFINED = "undefined"
    INVERTED = "inverted"
    FEW_ROWS = "few rows"
    REMARK = "remark"
    # On why a value has no interval.
    NO_VARIATION = "no variation"
    TOO_FEW = "too few"
    NO_METHOD = "no method"
    # On a whole evaluation.
    READING = "reading"
    EMPTY_SLICES = "empty slices"
    EMPTY_QUERIES = "empty queries"
    NULL_CLUSTER = "null cluster"
    LOOKALIKE_CLASSES = "lookalike classes"
    LOOKALIKE_SLICES = "lookalike slices"
    ORDER_OF_SCORES = "order of scores"
    NO_POSITIVES = "no positives"
    DEFAULT_THRESHOLD = "default threshold"
    MODEL_GAPS = "model gaps"
    SAME_FOR_EVERY_MODEL = "same for every model"


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    wording: str


def row_wording(on_value: Note | None, no_interval: Note | None) -> str | None:
    """The `note` column of a table: what there is to say of the value, and then why it has no interval."""
    parts = [on_value.wording] if on_value else []
    if no_interval:
        parts.append(f"no interval: {no_interval.wording}")
    return "; ".join(parts) or None
