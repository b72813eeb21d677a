"""The work beside the rows for sets of tags: arrays of them, or a 0/1 column for each.

Only the tags that a row has, or is given, take memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from evalspark._kernels.arrow import encode, plain_values
from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.influences import InfluenceFunction
from evalspark._kernels.items import Items, read_items
from evalspark._kernels.reducer import Reducer, Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import CHANGED, MAX_TAGS, Array, Model, Refusal, Spec
from evalspark._kernels.state.base import Moves
from evalspark._kernels.state.cells import Cells, UnitCells
from evalspark._kernels.state.facts import marks_of
from evalspark._kernels.state.totals import Totals
from evalspark._kernels.wire import travels
from evalspark._tasks.classification.kernel import by_class

# What became of a tag in a row. The first bit says that the label has it, and the second that it is predicted.
# A tag that is on neither side has no entry, which leaves 0 for a tag that the row was not judged on.
UNJUDGED, MISS, FALSE_ALARM, HIT = 0, 1, 2, 3
OUTCOMES = 4


@travels
@dataclass
class TagCells(Cells):
    """`label` is the tag and `prediction` the outcome. A tag that is on neither side of a row takes no memory."""

    def moved(self, moves: Moves) -> TagCells:
        return replace(self, slice=moves.slices[self.slice], label=moves.classes[self.label])

    def require_few(self, classes: int) -> None:
        require_few_tags(classes)


def require_few_tags(count: int) -> None:
    if count > MAX_TAGS:
        raise Refusal(
            f"The arrays hold more than {MAX_TAGS:,} distinct tags, which is the limit. Take out the rarest, or if "
            "they are items to recommend, use task='ranking'."
        )


def cell_numbers(slices: Array, tag: Array, outcome: Array, tags: int) -> Array:
    """One sortable number for each cell, where there are so many tags."""
    return (slices.astype(np.int64) * tags + tag) * OUTCOMES + outcome


@dataclass
class TagPairs:
    """An entry for each tag that is in a row's label or prediction, or is unjudged. `tag` is a position in `tags`."""

    tags: list[Any]
    row: Array
    tag: Array
    outcome: Array

    def of_rows(self, values: Array | None) -> Array | None:
        return None if values is None else values[self.row]

    def keys(self, slicing: Slicing) -> tuple[Array, Array, Array]:
        """Each pair's slice, tag and outcome, which name its cell."""
        slices = np.zeros(len(self.row), np.int8) if slicing.codes is None else slicing.codes[self.row]
        return slices, self.tag, self.outcome


@dataclass
class TagRows(ModelRows):
    """`label` and `prediction` count each row's tags, and `hits` those that are in both."""

    hits: Array
    pairs: TagPairs
    truth: Array
    """Where `score` has a column for each tag, the labels as a matrix of that shape."""
    judged: Array | None = None
    """In the same shape, whether the row was judged on the tag. None if all were."""
    _found: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, pairs: TagPairs, size: int, custom: dict[str, Array]) -> TagRows:
        counts = np.bincount(pairs.row * OUTCOMES + pairs.outcome, minlength=size * OUTCOMES).reshape(size, OUTCOMES)
        hits, no_score = counts[:, HIT].astype(np.float64), np.empty(0)
        return cls(hits + counts[:, MISS], hits + counts[:, FALSE_ALARM], no_score, custom, hits, pairs, no_score)

    def checksum(self, marks: Array) -> tuple[float, float]:
        pairs = self.pairs
        total = float((marks_of(pairs.tags)[pairs.tag] * pairs.outcome * marks[pairs.row]).sum())
        return total, total

    def cell_of_pairs(self, cells: Array, slicings: list[Slicing], position: int) -> Array:
        """Where each pair's cell is among the model's `cells`, in one slicing. All its metrics share this work."""
        if position not in self._found:
            slicing, tags = slicings[position], len(self.pairs.tags)
            place_of = np.full(slicing.slices * tags * OUTCOMES, -1, np.int32)
            place_of[cells] = np.arange(len(cells))
            found = place_of[cell_numbers(*self.pairs.keys(slicing), tags)].astype(np.intp)
            if (found < 0).any():
                raise Refusal(CHANGED)
            self._found[position] = found
        return self._found[position]


@dataclass(frozen=True)
class TagInfluence(InfluenceFunction):
    """A row's influence is the sum of its tags', which is how an interval allows for tags that go together."""

    cells: Array
    """The numbers of the cells that are in use, in order."""
    slopes: Array
    """How far a unit of weight in each cell moves the quantity."""
    base: Array
    """By slice, how far a unit of weight in a row with no tags moves it."""

    def influences(self, model: ModelRows, slicings: list[Slicing]) -> Iterator[Array]:
        assert isinstance(model, TagRows)
        for position, slicing in enumerate(slicings):
            slopes = self.slopes[model.cell_of_pairs(self.cells, slicings, position)]
            yield np.bincount(model.pairs.row, slopes, slicing.rows) + slicing.of_rows(self.base)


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
        group, square = np.zeros(rows.size, np.int8) if rows.cluster is None else rows.cluster, rows.squared_weight()
        for position, model in enumerate(_models(rows)):
            pairs = model.pairs
            if len(pairs.tags) > len(self.tags):
                raise Refusal(CHANGED)
            groups, weights = group[pairs.row], (pairs.of_rows(rows.weight), pairs.of_rows(square))
            parts = [UnitCells.of([*pairs.keys(slicing), groups], *weights) for slicing in rows.slicings]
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

    def read_others(self, columns: ChunkColumns, spec: Spec) -> None:
        """A missing label leaves out its own tag, whatever the models say of that tag. A row needs one label."""
        if columns.invalid(spec.labels) is None:
            return
        unjudged = _unjudged(columns, spec)
        unjudged &= ~unjudged.all(axis=0)
        for names in (spec.labels, *(own for model in spec.models for own in (model.scores, model.predictions))):
            for name, rows in zip(names, unjudged, strict=False):
                columns.excuse(name, rows)

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        truth = np.array([columns.numbers[name] == 1 for name in spec.labels])
        judged = ~_unjudged(columns, spec) if columns.has_gaps else None
        models: list[ModelRows] = []
        for position, model in enumerate(spec.models):
            outcomes = truth * np.int8(MISS) + _predicted(columns, model) * np.int8(FALSE_ALARM)
            if judged is not None:
                outcomes[~judged] = UNJUDGED
            tag, row = np.nonzero(outcomes if judged is None else outcomes | ~judged)
            pairs = TagPairs(list(self.tags), row, tag, outcomes[tag, row])
            own = TagRows.of(pairs, columns.size, columns.custom(model))
            if model.scores:
                own.score, own.truth = np.array([columns.numbers[name] for name in model.scores]).T, truth.T
                if judged is not None:
                    own.judged, own.score[~judged.T] = judged.T, np.nan
                columns.count_improbable(position, own.score)
            models.append(own)
        return [], models

    def sides(self, rows: Rows, source: int) -> tuple[Unsorted, Unsorted]:
        position, tag = divmod(source, self.sources_per_model)
        model = _models(rows)[position]
        is_pool = tag == len(self.tags)

        def entries(matrix: Array) -> Array:
            return matrix.ravel() if is_pool else matrix[:, tag]

        weight = np.repeat(rows.weight, len(self.tags)) if is_pool and rows.weight is not None else rows.weight
        sides = by_class(entries(model.score), entries(model.truth), weight)
        if model.judged is not None:
            for side in sides:
                side.picked = side.picked[entries(model.judged)[side.picked]]
        return sides

    def unsorted_weight(self, totals: Totals) -> float:
        """An unjudged pair is missing from two sorts: that of its tag, and the pool."""
        tables = [model.cells for model in totals.models.values() if model.cells]
        return 2 * sum(float(cells.weight[cells.prediction == UNJUDGED].sum()) for cells in tables)

    def sources(self, keys: Array) -> list[Array]:
        by_model = np.hsplit(keys, keys.shape[1] // len(self.tags))
        return [source for own in by_model for source in (*np.hsplit(own, len(self.tags)), own)]

    @property
    def sources_per_model(self) -> int:
        return len(self.tags) + 1


def _unjudged(columns: ChunkColumns, spec: Spec) -> Array:
    """By tag and row."""
    return np.array([np.isnan(columns.numbers[name]) for name in spec.labels])


def _predicted(columns: ChunkColumns, model: Model) -> Array:
    """By tag and row."""
    if model.predictions:
        return np.array([columns.numbers[name] == 1 for name in model.predictions])
    return np.array([columns.numbers[name] >= cut for name, cut in zip(model.scores, model.thresholds, strict=True)])
