"""The scans that look for weak slices: a loss summed over every crossing of some columns, then over a shortlist."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from evalspark._kernels.aggregators import Span
from evalspark._kernels.arrow import encode
from evalspark._kernels.losses import Loss
from evalspark._kernels.needs import Request
from evalspark._kernels.rows import ModelRows, Rows, of_one
from evalspark._kernels.spec import Array, Refusal, SliceKey
from evalspark._kernels.stages import Batches, decoded_again
from evalspark._kernels.state.base import State
from evalspark._kernels.state.totals import Totals
from evalspark._kernels.wire import travels

MOST_SHORTLISTED = 64
"""A row's slices among those of a shortlist are the bits of one number."""
GROUPS = 1024

Conditions = dict[int, int]
"""A slice: for the position of each column that it names, the code of its value."""


@dataclass(frozen=True)
class Crossing:
    """Some columns, by position. Along each axis of its cells, the last holds all the codes from there up."""

    columns: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class SearchPlan:
    """The request slices by each column alone, after all rows. An earlier scan has found those slices."""

    request: Request
    slices: list[SliceKey]
    codes: Array
    """For each of the slices, its value's code within its column."""
    loss: Loss
    centre: float
    scale: float
    """Losses are summed as (loss - centre) / scale, so that they are near zero and higher is worse."""
    weight_scale: float
    expected_loss: Callable[[Loss, ModelRows], Array] | None
    against_scores: bool
    """Whether the loss is a flag, from which each row's own expectation is taken in place of `centre`."""


@travels
@dataclass
class SliceSums(State):
    """Sums over the rows of some slices, from which follow each one's mean loss and the variance of that mean."""

    rows: Array
    weight: Array
    loss: Array
    """Each row's is multiplied by its weight, here and below."""
    weight_squared: Array
    weight_by_loss: Array
    loss_squared: Array
    """In a search against the scores, each row's variance takes the place of its square."""

    def summed(self, axis: int) -> SliceSums:
        return SliceSums(*(values.sum(axis=axis) for values in vars(self).values()))

    def __getitem__(self, index: object) -> SliceSums:
        return SliceSums(*(values[index] for values in vars(self).values()))

    def __sub__(self, other: SliceSums) -> SliceSums:
        return SliceSums(*map(np.subtract, vars(self).values(), vars(other).values()))


@travels
@dataclass
class SearchTotals(State):
    seen: Totals = field(default_factory=Totals)
    """Tells whether this scan saw the rows that the first did."""
    # From the scan of crossings
    cells: SliceSums | None = None
    """Those of one crossing after another."""
    losses: Span | None = None
    # From the scan of a shortlist
    overlaps: Array | None = None
    """For each two slices, the weight of the rows that are in both."""
    weight_by_side: Array | None = None
    loss_by_side: Array | None = None
    """Both inside and outside each slice. The losses are not centred, so a huge one on one side spoils no other sum."""
    expected: Array | None = None
    """Inside each slice, the sums of the loss and of its divisor that the model's own scores predict."""
    group_weight: Array | None = None
    group_loss: Array | None = None
    """Both by slice and group of clusters. All rows come first, as one more slice."""


@dataclass(frozen=True)
class _ChunkLosses:
    """A chunk's rows that count, or in a ranking task its queries."""

    model: ModelRows
    codes: list[Array]
    plain_loss: Array
    loss: Array
    """Centred and scaled."""
    square: Array
    row_weight: Array | None
    weight: Array | None
    """In a ratio of sums, the row's weight times its divisor."""
    count: Array | None
    cluster: Array | None

    @classmethod
    def of(cls, rows: Rows, plan: SearchPlan) -> _ChunkLosses:
        loss, weight = plan.loss.of(rows.models[0]), None if rows.weight is None else rows.weight * plan.weight_scale
        row_weight = weight
        if plan.loss.per:
            # A ratio of sums is the mean of each row's own ratio, weighted by its denominator.
            per = plan.loss.per.of(rows.models[0])
            if ((per < 0) | (per == 0) & (loss != 0)).any():
                raise Refusal(
                    "The metric is a ratio of sums, and some rows add to its numerator with a denominator of zero or "
                    "less, so they have no loss of their own. Choose a metric that is a mean, such as mae."
                )
            loss, weight = np.where(per > 0, loss / per, plan.centre), per if weight is None else weight * per
        codes = [plan.codes[slicing.dense_codes()] for slicing in rows.slicings[1:]]
        if plan.expected_loss and plan.against_scores:
            chance = plan.expected_loss(plan.loss, rows.models[0])
            centred = loss - chance
            # The variance that the scores predict and the one that is seen skew a test opposite ways. This mix cancels.
            square = (2 * chance * (1 - chance) + np.square(centred)) / 3
        else:
            centred = (loss - plan.centre) / plan.scale
            square = np.square(centred)
        return cls(rows.models[0], codes, loss, centred, square, row_weight, weight, rows.count, rows.cluster)

    @property
    def weights(self) -> Array:
        return np.ones(len(self.loss)) if self.weight is None else self.weight


def sum_crossings(plan: SearchPlan, crossings: Sequence[Crossing], batches: Batches, task: int) -> SearchTotals:
    def of_chunk(chunk: _ChunkLosses) -> SearchTotals:
        losses = Span(chunk.loss.min(keepdims=True), chunk.loss.max(keepdims=True))
        return SearchTotals(cells=_cell_sums(chunk, crossings), losses=losses)

    return _summed_by_chunk(plan, batches, plan.request.spec.sizes.small_chunk_rows, of_chunk)


def sum_shortlist(plan: SearchPlan, shortlist: Sequence[Conditions], batches: Batches, task: int) -> SearchTotals:
    def of_chunk(chunk: _ChunkLosses) -> SearchTotals:
        membership = _membership(chunk, shortlist)
        totals = _shortlist_sums(chunk, membership, len(shortlist), plan)
        if chunk.cluster is not None:
            members = [np.arange(len(membership)), *(np.flatnonzero(membership & bit) for bit in _bits(len(shortlist)))]
            group = chunk.cluster & (GROUPS - 1)
            totals.group_weight = _by_group(members, group, chunk.weights)
            totals.group_loss = _by_group(members, group, chunk.weights * chunk.loss)
        return totals

    # Each row may need a number for each slice, so the chunks are smaller than usual.
    return _summed_by_chunk(plan, batches, max(plan.request.spec.sizes.small_chunk_rows // 4, 1), of_chunk)


def _summed_by_chunk(
    plan: SearchPlan, batches: Batches, chunk_rows: int, of_chunk: Callable[[_ChunkLosses], SearchTotals]
) -> SearchTotals:
    summed = SearchTotals()
    for seen, rows in decoded_again(plan.request, plan.slices, batches, chunk_rows):
        totals = of_chunk(_ChunkLosses.of(rows, plan)) if rows else SearchTotals()
        totals.seen = seen
        summed = summed.merged(totals)
    return summed


def _cell_sums(chunk: _ChunkLosses, crossings: Sequence[Crossing]) -> SliceSums:
    if chunk.weight is None:
        rows, loss, squared = _by_cell(chunk, crossings, [None, chunk.loss, chunk.square])
        return SliceSums(rows, rows, loss, rows, loss, squared)
    weight, loss = chunk.weight, chunk.weight * chunk.loss
    squared = of_one(weight, chunk.count) * weight
    summands = [chunk.count, weight, loss, squared, squared * chunk.loss, squared * chunk.square]
    return SliceSums(*_by_cell(chunk, crossings, summands))


def _by_cell(chunk: _ChunkLosses, crossings: Sequence[Crossing], summands: list[Array | None]) -> Array:
    """Each summand's total in every cell. None counts the rows."""
    axes = {axis for crossing in crossings for axis in zip(crossing.columns, crossing.shape, strict=True)}
    codes = {(column, width): np.minimum(chunk.codes[column], width - 1) for column, width in axes}
    totals, cell = [], np.empty(len(chunk.loss), np.intp)
    for crossing in crossings:
        cell.fill(0)
        for column, width in zip(crossing.columns, crossing.shape, strict=True):
            cell *= width
            cell += codes[column, width]
        totals.append([np.bincount(cell, values, crossing.size) for values in summands])
    return np.concatenate(totals, axis=1, dtype=np.float64)


def _bits(count: int) -> Array:
    return np.uint64(1) << np.arange(count, dtype=np.uint64)


def _membership(chunk: _ChunkLosses, shortlist: Sequence[Conditions]) -> Array:
    """For each row, a bit for each slice that it is in."""
    bits = _bits(len(shortlist))
    membership = np.full(len(chunk.loss), bits.sum())
    for column in {column for conditions in shortlist for column in conditions}:
        codes = chunk.codes[column]
        wanted = np.array([conditions.get(column, -1) for conditions in shortlist])
        allowed = np.full(max(codes.max(), wanted.max()) + 1, bits[wanted < 0].sum())
        np.bitwise_or.at(allowed, wanted[wanted >= 0], bits[wanted >= 0])
        membership &= allowed[codes]
    return membership


def _shortlist_sums(chunk: _ChunkLosses, membership: Array, slices: int, plan: SearchPlan) -> SearchTotals:
    """Rows that are in the same slices are taken together, which usually leaves few."""
    kinds, distinct = encode(pa.array(membership))
    inside = (distinct.to_numpy()[:, None] & _bits(slices) != 0).astype(np.float64)
    weight, loss = np.bincount(kinds, chunk.weights), np.bincount(kinds, chunk.weights * chunk.plain_loss)
    return SearchTotals(
        expected=np.array([np.bincount(kinds, each) @ inside for each in _expected(chunk, plan)]),
        overlaps=inside.T @ (inside * weight[:, None]),
        weight_by_side=np.array([weight @ inside, weight @ (1 - inside)]),
        loss_by_side=np.array([loss @ inside, loss @ (1 - inside)]),
    )


def _expected(chunk: _ChunkLosses, plan: SearchPlan) -> list[Array]:
    weight = np.ones(len(chunk.loss)) if chunk.row_weight is None else chunk.row_weight
    if not plan.expected_loss:
        return [weight * np.nan, weight]
    parts = plan.loss, plan.loss.per
    return [weight * plan.expected_loss(each, chunk.model) if each else weight for each in parts]


def _by_group(members: list[Array], group: Array, values: Array) -> Array:
    return np.array([np.bincount(group[rows], values[rows], GROUPS) for rows in members], np.float64)
