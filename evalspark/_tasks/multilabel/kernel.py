"""The work beside the rows for sets of tags: arrays of them, or a 0/1 column for each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from evalspark._kernels.arrow import encode, plain_values
from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.items import Items, read_items
from evalspark._kernels.reducer import Reducer, Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import CHANGED, Array, Model, Refusal, Spec
from evalspark._kernels.state.cells import Cells, UnitCells
from evalspark._kernels.state.totals import Totals
from evalspark._tasks.classification.kernel import by_class
from evalspark._tasks.multilabel.pair_kernel import FALSE_ALARM, MISS, TagCells, TagPairs, TagRows, require_few_tags


@dataclass(frozen=True)
class TagReducer(Reducer):
    tags: tuple[Any, ...]
    """Those that are known before the scan."""

    def add_counts(self, totals: Totals, rows: Rows) -> None:
        for position, model in enumerate(_models(rows)):
            pairs = model.pairs
            weight, count = pairs.of_rows(rows.weight), pairs.of_rows(rows.count)
            parts = [TagCells.of(pairs.keys(slicing), weight, count) for slicing in rows.slicings]
            totals.classes, totals.model(position).cells = pairs.tags, reduce(Cells.merged, parts)

    def add_unit_counts(self, totals: Totals, rows: Rows) -> None:
        """For the intervals of single tags, to each of which a row adds one pair at most."""
        group, weight = np.zeros(rows.size, np.int8) if rows.cluster is None else rows.cluster, rows.unit_weight()
        for position, model in enumerate(_models(rows)):
            pairs = model.pairs
            if len(pairs.tags) > len(self.tags):
                raise Refusal(CHANGED)
            groups, weights = group[pairs.row], pairs.of_rows(weight)
            parts = [UnitCells.of([*pairs.keys(slicing), groups], weights) for slicing in rows.slicings]
            totals.model(position).unit_cells = reduce(UnitCells.merged, parts)

    def with_classes(self, classes: list[Any]) -> Reducer:
        return replace(self, tags=tuple(classes))


def _models(rows: Rows) -> list[TagRows]:
    return [model for model in rows.models if isinstance(model, TagRows)]


class TagArrayReducer(TagReducer):
    def read_outcome(self, columns: ChunkColumns, name: str) -> None:
        read_items(columns, name)

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        position_of = {tag: position for position, tag in enumerate(self.tags)}
        items = {name: Items.of(columns.arrow(name), columns.kept) for name in spec.outcomes}
        positions = {name: _positions(own, position_of, spec.names[name]) for name, own in items.items()}
        tags, models = list(position_of), []
        for model in spec.models:
            sides = ("label", model.predictions[0])
            pairs = _matched(tags, *((items[name].lengths, positions[name]) for name in sides))
            models.append(TagRows.of(pairs, columns.size, columns.custom(model)))
        return [], list(models)


def _positions(items: Items, position_of: dict[Any, int], column: str) -> Array:
    """Each item's position among the tags. `position_of` gains the tags that it lacks."""
    if not len(items.values):
        return np.empty(0, np.int32)
    codes, distinct = encode(items.values)
    tags = plain_values(distinct, column)
    require_few_tags(len(tags))
    return np.array([position_of.setdefault(tag, len(position_of)) for tag in tags], np.int32)[codes]


def _matched(tags: list[Any], *sides: tuple[Array, Array]) -> TagPairs:
    """A pair for each tag that a row has on either side.

    The sides are the label and the prediction, each as the lengths of its arrays and the positions of their items.
    An item's row, tag and side are the bits of one key. Once the keys are sorted, a repeat is two neighbours that are
    equal, and a hit is two that differ only in their side.
    """
    size, row_shift = len(sides[0][0]), len(tags).bit_length() + 1
    # Narrow keys sort twice as fast.
    rows: Array = np.arange(size, dtype=np.int32 if size.bit_length() + row_shift < 32 else np.int64)
    rows <<= row_shift
    keys = np.concatenate([np.repeat(rows | side, lengths) | tag << 1 for side, (lengths, tag) in enumerate(sides)])
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    keys = np.delete(keys, repeats) if len(repeats) else keys

    is_hit = (keys[1:] ^ keys[:-1]) == 1
    outcome = (keys & 1).astype(np.int8) + np.int8(MISS)
    outcome[:-1] |= is_hit * np.int8(FALSE_ALARM)
    starts_a_pair = np.ones(len(keys), bool)
    starts_a_pair[1:] = ~is_hit
    first = np.flatnonzero(starts_a_pair)
    keys = keys[first]
    row, tag = (keys >> row_shift).astype(np.intp), (keys & (1 << row_shift) - 1) >> 1
    return TagPairs(tags, row, tag, outcome[first])


class TagColumnReducer(TagReducer):
    """Each model has a source for each tag, and then one that pools the scores of all the tags."""

    pools_classes = True

    def read_outcome(self, columns: ChunkColumns, name: str) -> None:
        columns.read_numbers(name)
        values = columns.numbers[name]
        columns.fault(name, "neither 0 nor 1", (values != 0) & (values != 1) & np.isfinite(values))

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        truth = np.array([columns.numbers[name] == 1 for name in spec.labels])
        models: list[ModelRows] = []
        for position, model in enumerate(spec.models):
            outcomes = truth * np.int8(MISS) + _predicted(columns, model) * np.int8(FALSE_ALARM)
            tag, row = np.nonzero(outcomes)
            pairs = TagPairs(list(self.tags), row, tag, outcomes[tag, row])
            own = TagRows.of(pairs, columns.size, columns.custom(model))
            if model.scores:
                own.score, own.truth = np.array([columns.numbers[name] for name in model.scores]).T, truth.T
                if own.score.min() < 0 or own.score.max() > 1:
                    outside = ((own.score < 0) | (own.score > 1)).any(axis=1)
                    columns.facts.not_probabilities[position] = columns.rows_where(np.asarray(outside))
            models.append(own)
        return [], models

    def sides(self, rows: Rows, source: int) -> tuple[Unsorted, Unsorted]:
        position, tag = divmod(source, self.sources_per_model)
        model = _models(rows)[position]
        if tag < len(self.tags):
            return by_class(model.score[:, tag], model.truth[:, tag], rows.weight)
        weight = None if rows.weight is None else np.repeat(rows.weight, len(self.tags))
        return by_class(model.score.ravel(), model.truth.ravel(), weight)

    def sources(self, keys: Array) -> list[Array]:
        by_model = np.hsplit(keys, keys.shape[1] // len(self.tags))
        return [source for own in by_model for source in (*np.hsplit(own, len(self.tags)), own)]

    @property
    def sources_per_model(self) -> int:
        return len(self.tags) + 1


def _predicted(columns: ChunkColumns, model: Model) -> Array:
    """By tag and row."""
    if model.predictions:
        return np.array([columns.numbers[name] == 1 for name in model.predictions])
    return np.array([columns.numbers[name] >= cut for name, cut in zip(model.scores, model.thresholds, strict=True)])
