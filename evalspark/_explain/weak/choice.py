"""From the sums of every candidate to a shortlist, and from that to the few slices that are listed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalspark._explain.weak.kernel import MOST_SHORTLISTED, Conditions, Crossing, SliceSums
from evalspark._explain.weak.loss_gaps import LossGap, ScoreGap
from evalspark._inference.bounds import FEWEST_UNITS, under
from evalspark._kernels.spec import Array

_CLEARLY = 0.05
"""The p-value under which a condition adds something to a wider slice."""


@dataclass(frozen=True)
class Screening:
    """Every candidate, tested as if rows were independent. A cell is a position in `cells`."""

    crossings: Sequence[Crossing]
    cells: SliceSums
    best: float
    min_rows: int
    confidence: float
    against_scores: bool

    @property
    def whole(self) -> SliceSums:
        return self.cells[0]

    @cached_property
    def tried(self) -> Array:
        """The cells that have a value of each of their columns, and enough rows inside and outside."""
        is_named = np.concatenate([_is_named(crossing) for crossing in self.crossings])
        is_large = np.minimum(self.cells.rows, self.whole.rows - self.cells.rows) >= self.min_rows
        return np.flatnonzero(is_named & is_large & self.gap(self.cells).can_be_tested)

    @property
    def level(self) -> float:
        """The p-value that a slice must be under, by Bonferroni's rule, for any to be listed by chance only rarely."""
        return (1 - self.confidence) / max(len(self.tried), 1)

    @property
    def standard(self) -> SliceSums:
        """What slices are set against: all rows, or else endless rows that do just as their scores say."""
        return replace(self.whole, weight=np.array(np.inf)) if self.against_scores else self.whole

    def gap(self, sums: SliceSums) -> LossGap | ScoreGap:
        return ScoreGap.of_rows(sums) if self.against_scores else LossGap.of_rows(sums, self.whole, self.best)

    def _p_value_within(self, narrow: SliceSums, wider: SliceSums) -> Array:
        if self.against_scores:
            return ScoreGap.of_rows(narrow).p_value_beyond(ScoreGap.of_rows(wider - narrow))
        return LossGap.of_rows(narrow, wider, self.best).p_value()

    def shortlist(self) -> Array:
        """The cells that are worse beyond chance and explain the most, in that order."""
        weak = self.tried[self.gap(self.cells[self.tried]).p_value() < self.level]
        weak = np.setdiff1d(weak, np.concatenate([weak[:0], *self._needlessly_narrow(weak)]))
        return weak[_largest_first(_explained(*_centred(self.cells[weak], self.standard)))][:MOST_SHORTLISTED]

    def conditions(self, cell: int) -> Conditions:
        position = int(np.searchsorted(self._starts, cell, side="right")) - 1
        crossing = self.crossings[position]
        codes = np.unravel_index(cell - self._starts[position], crossing.shape)
        return dict(zip(crossing.columns, map(int, codes), strict=True))

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(crossing.size for crossing in self.crossings[:-1])])

    def _needlessly_narrow(self, weak: Array) -> Iterator[Array]:
        """If a=1 is weak, so is a=1 & b=2 for any b. It counts only if it is worse than the rest of a=1."""
        for crossing, start in zip(self.crossings, self._starts.tolist(), strict=True):
            own = weak[(weak >= start) & (weak < start + crossing.size)]
            if len(own) and len(crossing.columns) > 1:
                table = self.cells[np.arange(start, start + crossing.size).reshape(crossing.shape)]
                codes = np.unravel_index(own - start, crossing.shape)
                for axis in range(len(codes)):
                    wider = table.summed(axis)[codes[:axis] + codes[axis + 1 :]]
                    adds_nothing = self._p_value_within(table[codes], wider) >= _CLEARLY
                    yield own[adds_nothing & (self.gap(wider).p_value() < self.level)]


def _is_named(crossing: Crossing) -> Array:
    named = np.zeros(crossing.shape, bool)
    named[(slice(-1),) * len(crossing.shape)] = True
    return named.ravel()


def _centred(sums: SliceSums, whole: SliceSums) -> tuple[Array, Array]:
    """Each slice's loss beyond that of as many average rows, and its weight times the share of the rest."""
    share = sums.weight / whole.weight
    return sums.loss - share * whole.loss, sums.weight * (1 - share)


def _explained(excess: Array, weight: Array) -> Array:
    """The squared loss that telling a slice from the rest explains. It favours much excess loss in few rows."""
    return np.asarray(np.square(excess) / weight)


def _largest_first(values: Array) -> Array:
    """Values that differ only by rounding keep their order, so that every engine breaks a tie alike."""
    return np.argsort(-(values / values.max(initial=0)).astype(np.float32), kind="stable")


def listed(sums: SliceSums, whole: SliceSums, gap: LossGap | ScoreGap, overlaps: Array, level: float) -> Iterator[int]:
    """Positions in the shortlist, by forward selection: each explains the most of what the earlier ones leave.

    This is a least-squares fit of the loss to one slice after another. A slice is dropped once its own gap in that fit
    is within chance.
    """
    excess, weight = _centred(sums, whole)
    shared = overlaps - np.outer(sums.weight, sums.weight) / whole.weight
    is_weak = gap.p_value() < level
    while True:
        unshared = np.diagonal(shared) / weight
        # The less of a slice is its own, the larger is the error of its own gap. Shrinking the gap does the same.
        own_gap = excess / np.diagonal(shared) * np.sqrt(unshared)
        left = np.flatnonzero(is_weak & ~under(unshared * gap.units, FEWEST_UNITS) & (gap.p_value(own_gap) < level))
        if not len(left):
            return
        first = int(left[_largest_first(_explained(excess[left], np.diagonal(shared)[left]))[0]])
        yield first
        along = shared[first] / shared[first, first]
        excess, shared = excess - along * excess[first], shared - np.outer(along, shared[first])
