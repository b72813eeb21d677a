"""The parts that an evaluation is made of, and how they are laid out in its JSON."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalspark._core.notes import Note, NoteKind
from evalspark._results import old_notes, tables
from evalspark._results.plain_data import from_plain, to_plain
from evalspark._results.result import envelope
from evalspark._results.slices import Slice, named_frame
from evalspark._results.tables import KIND_COLUMNS, METRIC_COLUMNS, Columns


@dataclass(frozen=True)
class Header:
    """What holds for every slice of a result."""

    model: str | None
    classes: list[Any] | None
    options: dict[str, Any]
    dropped_by_cause: dict[str, int]
    notes: list[Note]
    engine: str | None = None
    title: str | None = None


Parts = tuple[Header, list[Slice], dict[str, Columns]]


def opening(kind: str, header: Header, whole: Slice) -> dict[str, Any]:
    """The keys that every document about evaluated rows starts with."""
    counts = {"rows": whole.rows, "dropped": whole.dropped}
    return {**envelope(kind), "task": header.options["task"], "engine": header.engine, **counts}


def to_document(header: Header, slices: list[Slice], stored: dict[str, Columns], *, curves: bool) -> dict[str, Any]:
    metrics = stored["metrics"]
    numeric = [name for name in stored if name not in ("metrics", "against_constant")]
    kept = [name for name in numeric if curves or name in ("cells", "tags", "cuts", "rates", "clusters")]
    contents = {
        "metrics": named_frame(metrics, header.model, slices, METRIC_COLUMNS),
        **vars(header),
        "notes": [note.wording for note in header.notes],
        "slices": slices,
        "constants": metrics["constant"],
        "tables": {name: stored[name] for name in kept},
        "note_kinds": [note.kind.value for note in header.notes],
        "metric_note_kinds": {name: metrics[name] for name in KIND_COLUMNS},
        "against_constant": stored.get("against_constant", {}),
    }
    return {**opening("evaluation", header, slices[0]), **to_plain(contents)}


def from_document(document: dict[str, Any]) -> Parts:
    required = [document[name] for name in ("model", "classes", "options", "dropped_by_cause", "notes")]
    header = replace(Header(*required), engine=document.get("engine"), title=document.get("title"))
    slices = from_plain(list[Slice], document["slices"])
    positions = {each.name: position for position, each in enumerate(slices)}

    stored = {name: tables.from_json_columns(columns) for name, columns in document["tables"].items()}
    metrics = stored["metrics"] = tables.from_records(document["metrics"], METRIC_COLUMNS)
    metrics["slice"] = np.array([positions[name] for name in metrics["slice"]], np.intp)
    metrics["constant"] = tables.objects(document["constants"])
    metrics.update(tables.from_json_columns(document.get("metric_note_kinds", {})))
    if document.get("against_constant"):
        stored["against_constant"] = tables.from_json_columns(document["against_constant"])
    if "note_kinds" in document:
        pairs = zip(document["note_kinds"], document["notes"], strict=True)
        header = replace(header, notes=[Note(NoteKind(kind), wording) for kind, wording in pairs])
    return migrated(header, slices, stored)


def migrated(header: Header, slices: list[Slice], stored: dict[str, Columns]) -> Parts:
    """Give the notes their kinds, if they were stored without."""
    notes = [old_notes.with_kind(note) if isinstance(note, str) else note for note in header.notes]
    return replace(header, notes=notes), slices, stored | {"metrics": old_notes.with_kinds(stored["metrics"], "value")}
