"""Where a model puts the relevant items of many queries at once, averaged over all the orders of tied items."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evalspark._kernels.ranks.sorting import sorted_order
from evalspark._kernels.spec import Array


@dataclass(frozen=True)
class Ties:
    """Groups of items with one score, by query and then from the top. Groups with no gain may be left out."""

    query: Array
    above: Array
    """How many items of the query are ranked higher."""
    size: Array
    relevant: Array
    gain: Array
    """The sum of the items' gains."""

    @classmethod
    def by_score(cls, query: Array, score: Array, relevant: Array, gain: Array) -> Ties:
        """The arguments have an entry for each item."""
        order = _best_first(query, score)
        query, score = query[order], score[order]
        opens_tie = _differs_from_last(query) | _differs_from_last(score)
        starts = np.append(np.flatnonzero(opens_tie), len(order))
        hits = np.flatnonzero((gain > 0)[order])
        tie_of_hit = np.searchsorted(starts, hits, side="right") - 1
        first_hits = np.flatnonzero(_differs_from_last(tie_of_hit))
        start, end = starts[tie_of_hit[first_hits]], starts[tie_of_hit[first_hits] + 1]
        return cls(
            query[start],
            start - np.searchsorted(query, query[start]),
            end - start,
            np.add.reduceat(relevant[order[hits]].astype(np.intp), first_hits),
            np.add.reduceat(gain[order[hits]], first_hits),
        )

    @classmethod
    def of_listed(cls, query: Array, above: Array) -> Ties:
        """Relevant items with a gain of 1 and no ties."""
        ones = np.ones(len(query), np.intp)
        return cls(query, above, ones, ones, ones)

    def one_for_each_query(self, sizes: Array) -> Ties:
        """The same items, all tied. `sizes` counts each query's items, including those with no gain."""
        relevant, gain = (np.bincount(self.query, values, len(sizes)) for values in (self.relevant, self.gain))
        return Ties(np.arange(len(sizes)), np.zeros_like(sizes), sizes, relevant.astype(np.intp), gain)

    def with_gain(self) -> Ties:
        return Ties(*(values[self.gain > 0] for values in vars(self).values()))


class ExpectedOrder:
    """Every rank that a relevant item may have, with the expected value there of what each metric adds up."""

    def __init__(self, ties: Ties, queries: int) -> None:
        self._queries = queries
        self._top: dict[float, Array] = {}
        before = np.cumsum(ties.relevant) - ties.relevant
        relevant_above = before - before[np.searchsorted(ties.query, ties.query)]
        passed_by = ties.above - relevant_above + (ties.size - ties.relevant) / 2
        self.misordered = np.bincount(ties.query, ties.relevant * passed_by, queries)
        """For each query, the pairs in which an irrelevant item is above a relevant one. A tied pair is half."""

        tie = np.repeat(np.arange(len(ties.size)), ties.size)
        size, relevant, depth = ties.size[tie], ties.relevant[tie], depth_in_group(tie)
        self.query, self.rank = ties.query[tie], ties.above[tie] + depth + 1
        self.hit = relevant / size
        """The chance that the item at the rank is relevant."""
        self.discounted_gain = ties.gain[tie] / size / np.log2(self.rank + 1)
        # If this item is relevant, each tied one above it is so with a chance of (relevant - 1) / (size - 1).
        hits_so_far = relevant_above[tie] + 1 + depth * (relevant - 1) / np.maximum(size - 1, 1)
        self.precision = self.hit * hits_so_far / self.rank
        """The precision down to the rank if its item is relevant, and otherwise 0."""
        self.first_hit = (relevant_above[tie] == 0) * _first_in_tie(size, relevant, depth)
        """The chance that the query's first relevant item is at the rank."""
        self.reciprocal_rank = self.first_hit / self.rank

    def total(self, values: Array, k: float) -> Array:
        """For each query, the sum of one of the arrays above over its top k ranks."""
        if k not in self._top:
            self._top[k] = np.flatnonzero(self.rank <= k)
        return np.bincount(self.query[self._top[k]], values[self._top[k]], self._queries).astype(np.float64)


def chance_below_cut(query: Array, item: Array, score: Array, k: int) -> Array:
    """For each result, the chance that it is not in its query's top k.

    For a copy of an item in one tie, that is given that the earlier copies are not either.
    """
    order = _best_first(query, score)
    tie = np.cumsum(_differs_from_last(query[order]) | _differs_from_last(score[order])) - 1
    size = np.bincount(tie)[tie]
    places = np.clip(k - depth_in_group(query[order]) + depth_in_group(tie), 0, size)
    at_cut = np.flatnonzero((places > 0) & (places < size))
    at_cut = at_cut[np.lexsort((item[order[at_cut]], tie[at_cut]))]
    is_first_copy = _differs_from_last(tie[at_cut]) | _differs_from_last(item[order[at_cut]])
    size[at_cut] -= depth_in_group(np.cumsum(is_first_copy))
    chance = np.empty(len(order))
    chance[order] = np.maximum(1 - places / size, 0)
    return chance


def depth_in_group(group: Array) -> Array:
    """For group numbers that ascend, how many entries of its group come before each entry."""
    sizes = np.bincount(group)
    return np.asarray(np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes))


def _best_first(query: Array, score: Array) -> Array:
    """Two plain sorts are several times as fast as np.lexsort."""
    by_score, _ = sorted_order(-score)
    keys = query[by_score] << 32 | np.arange(len(query))
    keys.sort()
    return np.asarray(by_score[keys & 0xFFFFFFFF])


def _differs_from_last(values: Array) -> Array:
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


def _first_in_tie(size: Array, relevant: Array, depth: Array) -> Array:
    """The chance that a tie's first relevant item has `depth` others above it.

    That is a running product within each tie, found by doubling its reach. A running sum of logarithms over all the
    ties would take one pass, but would let one query's rounding spill into the next.
    """
    chance = np.where(depth > 0, np.maximum(size - relevant - depth + 1, 0), relevant) / (size - depth)
    reach, unfinished = 1, np.flatnonzero(depth)
    while len(unfinished):
        chance[unfinished] *= chance[unfinished - reach]
        reach *= 2
        unfinished = unfinished[depth[unfinished] >= reach]
    return np.asarray(chance)
