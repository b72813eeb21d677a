"""Decode a chunk of the projected table: count its invalid rows and keep the rest as NumPy arrays."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark._kernels.arrow import array_widths, encode_classes, matrix, null_mask, plain_values
from evalspark._kernels.slicing import Slicing, slice_rows
from evalspark._kernels.spec import MAX_CLASSES, Array, Model, Refusal, SliceKey, Spec


@dataclass
class Rows:
    """The valid rows of a chunk that have some weight.

    For classification, `label` and `predictions` are positions in `classes`; in a binary task 1 is the positive class.
    """

    size: int
    label: Array
    weight: Array | None
    cluster: Array | None
    scores: list[Array]
    """One for each model, unless a model has no score: then none."""
    predictions: list[Array]
    custom: list[dict[str, Array]]
    classes: list[Any]
    slicings: list[Slicing]
    valid: Array
    """Rows in each slice, those of zero weight included."""
    dropped: Array
    facts: Counter[Any]
    """Counts that the driver checks: ("invalid", column, cause), ("invalid model", model), ("value", column, value),
    ("width", width), ("not probabilities", model), ("checksum", column) and ("null cluster",)."""

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight

    def sum(self, values: Array | None) -> Array:
        """Totals for the slices of every slicing."""
        totals: Array = np.sum([slicing.sum(values) for slicing in self.slicings], axis=0)
        return totals


class _Decoder:
    """Reads each column once, and notes the rows that it makes invalid."""

    def __init__(self, table: pa.Table, spec: Spec) -> None:
        self.table, self.spec = table, spec
        self.facts: Counter[Any] = Counter()
        self.faults: dict[str, Array] = {}
        self.numbers: dict[str, Array] = {}
        self.coded: dict[str, tuple[Array, list[Any]]] = {}

    def fault(self, name: str, cause: str, mask: Array) -> None:
        if count := int(np.count_nonzero(mask)):
            self.facts["invalid", name, cause] += count
            self.faults[name] = self.faults.get(name, False) | mask

    def read_numbers(self, name: str) -> None:
        column = self.table[name]
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            widths = array_widths(column)
            if len(widths) > 1 or widths == [0]:
                raise Refusal(uneven_scores(widths))
            values = matrix(column, widths[0] if widths else 1)
        else:
            values = column.to_numpy()
        self.numbers[name] = values
        if not np.isfinite(values).all():
            null, by_row = null_mask(column), values.reshape(len(values), -1)
            nan = np.asarray(np.isnan(by_row).any(axis=1))
            self.fault(name, "null", null)
            self.fault(name, "NaN", nan & ~null)
            self.fault(name, "infinite", ~nan & np.isinf(by_row).any(axis=1))

    def read_classes(self, name: str) -> None:
        codes, distinct = encode_classes(self.table[name])
        if len(distinct) > MAX_CLASSES:
            raise Refusal(too_many_classes(f"Column {self.spec.names[name]!r} has"))
        values = plain_values(distinct)
        self.coded[name] = codes, values
        for code, value in enumerate(values):
            if value is None or (isinstance(value, float) and not math.isfinite(value)):
                self.fault(name, "null" if value is None else "NaN" if math.isnan(value) else "infinite", codes == code)

    def add_checksums(self) -> None:
        """Sums that move when a value or its label does, though not for a change in a number's last bits."""
        tags = {
            name: np.array([zlib.crc32(repr(value).encode()) / 2**32 + 1 for value in values])[codes]
            for name, (codes, values) in self.coded.items()
        }
        marks = {name: (values, 1.0) for name, values in tags.items()}
        custom = {name: self.table[name].to_numpy() for model in self.spec.models for name in model.custom.values()}
        for name, values in {**self.numbers, **custom}.items():
            bits = values.view(np.int64).astype(np.float64)
            marks[name] = bits if bits.ndim == 1 else _mixed(bits), 2.0**62
        for name, (values, unit) in marks.items():
            # `sum` adds in pairs. A dot product's rounding would depend too much on how rows fall into chunks.
            total = (values * tags["label"] if "label" in tags else values).sum()
            self.facts["checksum", name] = total / unit

    def invalid(self, names: list[str]) -> Array | None:
        masks = [self.faults[name] for name in names if name in self.faults]
        return np.logical_or.reduce(masks) if masks else None


def _mixed(bits: Array) -> Array:
    """A mean that weights each column differently. Being a mean, it is the same for a null array of any width."""
    shares = np.linspace(1, 2, bits.shape[1])
    return np.asarray(bits @ (shares / shares.sum()))


def decode(table: pa.Table, spec: Spec, ids: dict[SliceKey, int], *, checksums: bool) -> Rows:
    """`ids` numbers the slices, and gains those that it lacks."""
    slicings = slice_rows(table, spec, ids)
    decoder = _Decoder(table, spec)
    read_outcome = decoder.read_numbers if spec.task == "regression" else decoder.read_classes
    for name in dict.fromkeys(["label", *(model.prediction for model in spec.models if model.prediction)]):
        read_outcome(name)
    for name in dict.fromkeys(name for model in spec.models for name in model.scores):
        decoder.read_numbers(name)
    if "weight" in table.column_names:
        decoder.read_numbers("weight")
        decoder.fault("weight", "negative", (decoder.numbers["weight"] < 0) & np.isfinite(decoder.numbers["weight"]))
    if checksums:
        decoder.add_checksums()

    facts = decoder.facts
    for position, model in enumerate(spec.models):
        mask = decoder.invalid([*model.scores, model.prediction or ""])
        if mask is not None:
            facts["invalid model", position] = int(mask.sum())
    invalid = decoder.invalid(list(decoder.faults))
    total = np.sum([slicing.sum(None) for slicing in slicings], axis=0)
    dropped = np.zeros(len(ids)) if invalid is None else np.sum([each.sum(invalid) for each in slicings], axis=0)

    weight = decoder.numbers.get("weight")
    keep: Array | slice = slice(None)
    if invalid is not None or (weight is not None and not weight.all()):
        keep = (True if invalid is None else ~invalid) & (True if weight is None else weight > 0)  # type: ignore[assignment]
        slicings = [slicing.where(np.asarray(keep)) for slicing in slicings]
    size = slicings[0].rows
    numbers = {name: values[keep] for name, values in decoder.numbers.items()}
    scores = [_score(model, numbers, spec, facts) if model.scores and size else None for model in spec.models]

    for position, score in enumerate(scores):
        if score is not None and score.ndim == 1 and (score.min() < 0 or score.max() > 1):
            facts["not probabilities", position] = int(np.count_nonzero((score < 0) | (score > 1)))

    classes: list[Any] = []
    outcomes = numbers
    if spec.task != "regression":
        coded = {name: (codes[keep], values) for name, (codes, values) in decoder.coded.items()}
        classes, outcomes = _positions(coded, scores, spec, facts)
    cluster = None
    if "cluster" in table.column_names:
        cluster = table["cluster"].fill_null(0).to_numpy()[keep]
        if table["cluster"].null_count:
            facts["null cluster",] = int(null_mask(table["cluster"])[keep].sum())
    return Rows(
        size=size,
        label=outcomes["label"],
        weight=numbers.get("weight"),
        cluster=cluster,
        scores=[] if any(score is None for score in scores) else scores,  # type: ignore[arg-type]
        predictions=[_prediction(*pair, outcomes) for pair in zip(spec.models, scores, strict=True)] if size else [],
        custom=[{key: table[name].to_numpy()[keep] for key, name in model.custom.items()} for model in spec.models],
        classes=classes,
        slicings=slicings,
        valid=total - dropped,
        dropped=dropped,
        facts=facts,
    )


def _score(model: Model, numbers: dict[str, Array], spec: Spec, facts: Counter[Any]) -> Array:
    """A number for each row of a binary task, or a row of numbers for a multiclass one."""
    score = numbers[model.scores[0]] if len(model.scores) == 1 else np.column_stack([numbers[n] for n in model.scores])
    if score.ndim == 1:
        return score
    name, width = spec.names[model.scores[0]], score.shape[1]
    if spec.task == "binary":
        if width > 2:
            raise Refusal(
                f"Score column {name!r} has {width} values a row, too many for 2 classes. Use task='multiclass'."
            )
        facts["width", width] += len(score)
        return np.ascontiguousarray(score[:, spec.positive_index if width == 2 else 0])
    if width < 2:
        raise Refusal(f"Score column {name!r} has 1 value a row. Give one for each class, or use task='binary'.")
    if spec.classes is not None and width != len(spec.classes):
        raise Refusal(
            f"Score column {name!r} has {width} values a row, but classes lists {len(spec.classes)}. "
            "List one class for each value, in the same order."
        )
    facts["width", width] += len(score)
    check_widths(facts)
    return score


def _positions(
    coded: dict[str, tuple[Array, list[Any]]], scores: list[Array | None], spec: Spec, facts: Counter[Any]
) -> tuple[list[Any], dict[str, Array]]:
    """Turn class values into positions. The driver judges the values in `facts`: all if binary, else the strays."""
    widths = [score.shape[-1] for score in scores if score is not None]
    fixed = spec.classes if spec.classes is not None else range(widths[0]) if widths else None
    known = {value: position for position, value in enumerate(fixed or ())} if spec.task == "multiclass" else {}
    positions = {}
    for name, (codes, values) in coded.items():
        table = np.zeros(len(values), np.int8 if spec.task == "binary" else np.intp)
        counts = np.bincount(codes, minlength=len(values))
        for code in np.flatnonzero(counts).tolist():
            value = values[code]
            if spec.task == "binary":
                table[code] = value == spec.positive
            elif fixed is None or value in known:
                table[code] = known.setdefault(value, len(known))
                continue
            facts["value", name, value] += int(counts[code])
        positions[name] = table[codes]
    return [False, True] if spec.task == "binary" else list(known), positions


def _prediction(model: Model, score: Array | None, outcomes: dict[str, Array]) -> Array:
    if model.prediction:
        return outcomes[model.prediction]
    assert score is not None
    derived: Array = (score >= model.threshold).view(np.int8) if score.ndim == 1 else score.argmax(axis=1)
    return derived


def check_widths(facts: Counter[Any]) -> None:
    widths = sorted(key[1] for key in facts if key[0] == "width")
    if len(widths) > 1:
        raise Refusal(uneven_scores(widths))


def uneven_scores(widths: list[int]) -> str:
    found = " and ".join(map(str, widths[:5]))
    return f"The scores have {found} values a row. Every row needs one value for each class: pad or filter the others."


def too_many_classes(subject: str) -> str:
    return (
        f"{subject} more than {MAX_CLASSES:,} distinct values, which is the limit on classes. If they are "
        "probabilities, pass the column as score; if they are amounts, use task='regression'."
    )
