"""The reducers for ranking. Their `Rows` have a row for each query."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evalspark._kernels.arrow import encode, null_mask
from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.items import Items, pair_keys, read_items, row_of
from evalspark._kernels.reducer import Reducer
from evalspark._kernels.regrouping import name_of_query
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.slicing import Slicing, sliced_by
from evalspark._kernels.spec import MAX_QUERY_ROWS, Array, Refusal, Spec
from evalspark._tasks.ranking.order_kernel import ExpectedOrder, Ties, depth_in_group


@dataclass
class Truth:
    """What the labels say of each query."""

    relevant: Array
    irrelevant: Array
    """Lists do not tell how many there are, and have 0."""
    gain: Array
    counted: Array
    """Whether the query is part of the means."""
    ideal: ExpectedOrder
    _random: ExpectedOrder | None = field(default=None, init=False)

    def random_order(self) -> ExpectedOrder:
        """All of a query's candidates are tied."""
        if self._random is None:
            query = np.flatnonzero(self.relevant)
            size, relevant = (self.relevant + self.irrelevant)[query], self.relevant[query]
            self._random = ExpectedOrder(Ties(query, 0 * query, size, relevant, self.gain[query]), len(self.relevant))
        return self._random


@dataclass
class RankedRows(ModelRows):
    truth: Truth
    order: ExpectedOrder

    @classmethod
    def of(cls, truth: Truth, ties: Ties, custom: dict[str, Array]) -> RankedRows:
        """The label and the prediction serve only to check that two scans saw the same rows."""
        order = ExpectedOrder(ties, len(truth.relevant))
        return cls(truth.relevant, -order.total(order.discounted_gain, np.inf), np.empty(0), custom, truth, order)

    def with_constant(self, constant: Array) -> RankedRows:
        return replace(self, order=self.truth.random_order())


@dataclass(frozen=True)
class _QueryReducer(Reducer):
    exponential_gain: bool
    counts_empty: bool

    unit = "queries"

    def truth(self, ideal: Ties, irrelevant: Array, columns: ChunkColumns) -> Truth:
        queries = len(irrelevant)
        relevant = np.bincount(ideal.query, ideal.relevant, queries).astype(np.intp)
        empty, full = np.count_nonzero(relevant == 0), np.count_nonzero((relevant > 0) & (irrelevant == 0))
        columns.facts.tallies.update({"queries": queries, "nothing relevant": int(empty), "all relevant": int(full)})
        gain = np.bincount(ideal.query, ideal.gain, queries)
        return Truth(relevant, irrelevant, gain, (relevant > 0) | self.counts_empty, ExpectedOrder(ideal, queries))


class CandidateReducer(_QueryReducer):
    """For a row per candidate. A chunk has all the rows of its queries, and a column `query` that numbers them."""

    def read_outcome(self, columns: ChunkColumns, name: str) -> None:
        columns.read_numbers(name)
        columns.fault(name, "negative", (columns.numbers[name] < 0) & np.isfinite(columns.numbers[name]))

    def read_others(self, columns: ChunkColumns, spec: Spec) -> None:
        for name in spec.query:
            columns.fault(name, "null", null_mask(columns.arrow(name)))
        shared = {name: "slice" for names in spec.slicings for name in names}
        for name, role in {**shared, "weight": "weight", "cluster": "cluster"}.items():
            if columns.has(name):
                _require_one_value_per_query(columns, name, role, spec)

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        models = []
        for model in spec.models:
            score = columns.numbers[model.scores[0]]
            if score.ndim == 2 and score.shape[1] != 2:
                raise Refusal(
                    f"The score {spec.names[model.scores[0]]!r} has {score.shape[1]} values a row. Ranking takes one "
                    "number, or a binary classifier's two. Select the one to rank by."
                )
            score = score if score.ndim == 1 else score[:, 1]
            models.append(ModelRows(columns.numbers["label"], np.zeros(len(score)), score, columns.custom(model)))
        return [], models

    def units(self, rows: Rows, columns: ChunkColumns) -> Rows:
        query = columns.arrow("query").to_numpy()
        if columns.kept is not None:
            query = query[columns.kept]
        # Queries whose rows were all dropped leave gaps in the numbers.
        query = (np.cumsum(np.bincount(query) > 0) - 1)[query]
        sizes, relevant = np.bincount(query), rows.label > 0
        of_relevant, gain = query[relevant], np.zeros(rows.size)
        gain[relevant] = self._gains(of_relevant, rows.label[relevant], len(sizes))
        ideal = Ties.by_score(of_relevant, rows.label[relevant], relevant[relevant], gain[relevant])
        truth = self.truth(ideal, sizes - np.bincount(of_relevant, None, len(sizes)), columns)
        models: list[ModelRows] = []
        for model in rows.models:
            custom = {metric: np.bincount(query, values) / sizes for metric, values in model.custom.items()}
            models.append(RankedRows.of(truth, Ties.by_score(query, model.score, relevant, gain), custom))

        one = _one_row_of_each(query)
        weight = np.ones(len(one)) if rows.weight is None else rows.weight[one]
        cluster = None if rows.cluster is None else rows.cluster[one]
        slicings = [Slicing(None if by.codes is None else by.codes[one], by.slices, len(one)) for by in rows.slicings]
        return Rows(truth.relevant, weight, cluster, models, [], slicings)

    def _gains(self, query: Array, label: Array, queries: int) -> Array:
        """Scaled by the query's largest label. That leaves NDCG as it is, and 2^label cannot overflow."""
        largest = np.zeros(queries)
        np.maximum.at(largest, query, label)
        if self.exponential_gain:
            return np.asarray(np.exp2(label - largest[query]) * -np.expm1(-np.log(2) * label))
        return np.asarray(label / largest[query])


def _one_row_of_each(query: Array) -> Array:
    rows = np.zeros(query.max(initial=-1) + 1, np.intp)
    rows[query] = np.arange(len(query))
    return rows


def _require_one_value_per_query(columns: ChunkColumns, name: str, role: str, spec: Spec) -> None:
    query, invalid = columns.arrow("query").to_numpy(), columns.invalid()
    valid = np.arange(len(query)) if invalid is None else np.flatnonzero(~invalid)
    values = columns.numbers[name] if role == "weight" else encode(sliced_by(columns.arrow(name), name, spec))[0]
    query, values = query[valid], values[valid]
    if (differs := values != values[_one_row_of_each(query)][query]).any():
        named = name_of_query(map(columns.arrow, spec.query), int(valid[differs.argmax()]), spec)
        raise Refusal(
            f"The {role} column {spec.names[name]!r} varies within the query {named}. Ranking metrics are means over "
            f"whole queries, so give all of a query's rows one {role}, or add the column to query."
        )


class ListReducer(_QueryReducer):
    """For a row per query, with arrays of the relevant items and of the recommended ones."""

    def read_outcome(self, columns: ChunkColumns, name: str) -> None:
        items = read_items(columns, name, ranked=name != "label")
        if np.bincount(items.row).max(initial=0) > MAX_QUERY_ROWS:
            raise Refusal(f"A list has more than {MAX_QUERY_ROWS:,} items, which is the limit. Keep only its top.")
        if name != "label":
            keys = np.sort(pair_keys([items])[0][~null_mask(items.values)])
            twice = np.bincount(row_of(keys[1:][keys[1:] == keys[:-1]]), None, len(columns.arrow(name))) > 0
            columns.fault(name, "an array with an item twice", twice)

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        names = ["label", *(str(model.prediction) for model in spec.models)]
        labels, *lists = (Items.of(columns.arrow(name), columns.kept) for name in names)
        wanted, *offered = pair_keys([labels, *lists])
        wanted = np.sort(wanted)
        wanted = wanted[np.diff(wanted, prepend=-1) > 0]
        ideal = Ties.of_listed(row_of(wanted), depth_in_group(row_of(wanted)))
        truth = self.truth(ideal, np.zeros(columns.size, np.intp), columns)
        models: list[ModelRows] = []
        for model, items, keys in zip(spec.models, lists, offered, strict=True):
            hits = np.append(wanted, -1)[np.searchsorted(wanted, keys)] == keys
            ties = Ties.of_listed(items.row[hits], depth_in_group(items.row)[hits])
            models.append(RankedRows.of(truth, ties, columns.custom(model)))
        return [], models
