"""A binary task's work beside the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalspark._kernels.columns import ChunkColumns, Coded
from evalspark._kernels.reducer import Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import Array, Refusal, Spec
from evalspark._tasks.binary.costs_kernel import PricedRows, stake_of
from evalspark._tasks.classification.kernel import NO_SCORE, ClassReducer, by_class, rows_by_value, scores_of


@dataclass(frozen=True)
class BinaryReducer(ClassReducer):
    positive: Any
    positive_index: int
    """Where the positive class is in a score of two numbers."""
    costs: dict[str, str | float]
    """Each is a number, or a column's projected name."""
    sorts_by_stake: bool = False

    def read_others(self, columns: ChunkColumns, spec: Spec) -> None:
        super().read_others(columns, spec)
        names = {key: cost for key, cost in self.costs.items() if isinstance(cost, str)}
        if not names:
            return
        is_positive = _is_value(columns.coded["label"], self.positive).view(bool)
        applies = {"fn": is_positive, "tp": is_positive, "fp": ~is_positive, "tn": ~is_positive}
        for name in names.values():
            if name not in columns.numbers:
                columns.read_numbers(name)
                # What a default loses may be known only for the loans that defaulted.
                columns.excuse(name, ~np.any([applies[key] for key in names if names[key] == name], axis=0))
        costs = self._costs_of(columns)
        for wrong, right in (("fn", "tp"), ("fp", "tn")):
            if blamed := names.get(wrong) or names.get(right):
                is_cheaper = applies[wrong] & (costs[wrong] < costs[right])
                columns.fault(blamed, "such that a mistake is cheaper than the right answer", is_cheaper)

    def _costs_of(self, columns: ChunkColumns) -> dict[str, Array | float]:
        return {key: columns.numbers[cost] if isinstance(cost, str) else cost for key, cost in self.costs.items()}

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        self.count_unlike_label(columns)
        is_positive = {}
        for name, coded in columns.coded.items():
            columns.facts.class_values[name] = rows_by_value(coded)
            is_positive[name] = _is_value(coded, self.positive)
        models: list[ModelRows] = []
        for position, model in enumerate(spec.models):
            score = (
                self.positive_score(scores_of(columns, model), spec.names[model.scores[0]])
                if model.scores
                else NO_SCORE
            )
            columns.count_improbable(position, score)
            prediction = is_positive[model.prediction] if model.prediction else (score >= model.threshold).view(np.int8)
            models.append(
                PricedRows(is_positive["label"], prediction, score, columns.custom(model), self._costs_of(columns))
            )
        return [False, True], models

    def positive_score(self, score: Array, name: str) -> Array:
        if score.ndim == 1:
            return score
        if (width := score.shape[1]) > 2:
            raise Refusal(
                f"Score column {name!r} has {width} values a row, too many for 2 classes. Use task='multiclass'."
            )
        return np.ascontiguousarray(score[:, self.positive_index if width == 2 else 0])

    def key_reader(self, spec: Spec) -> Callable[[ChunkColumns], Array] | None:
        names = [model.scores[0] for model in spec.models if len(model.scores) == 1]

        def keys(columns: ChunkColumns) -> Array:
            return -np.column_stack([self.positive_score(columns.numbers[name], spec.names[name]) for name in names])

        return keys if len(names) == len(spec.models) else None

    def outcomes(self, label: Array, prediction: Array) -> Array:
        """The rows of one cell of the confusion matrix have like influences."""
        return np.asarray(2 * label + prediction, np.int8)

    def sides(self, rows: Rows, source: int) -> tuple[Unsorted, Unsorted]:
        model, is_positive = rows.models[source], rows.label.view(bool)
        if not self.sorts_by_stake:
            return by_class(model.score, is_positive, rows.weight)
        stakes = rows.weighted(stake_of(model))
        negative, positive = (np.flatnonzero(side & (stakes > 0)) for side in (~is_positive, is_positive))
        return Unsorted(0.0 - model.score, negative, stakes), Unsorted(0.0 - model.score, positive, stakes)

    def presorting(self) -> BinaryReducer:
        return replace(self, sorts_by_stake=True)


def _is_value(coded: Coded, wanted: Any) -> Array:
    """1 for the rows that have the value, and 0 for the others."""
    matching = [code for code, value in enumerate(coded.values) if value == wanted]
    found = coded.codes == matching[0] if len(matching) == 1 else np.isin(coded.codes, matching)
    return np.asarray(found).view(np.int8)
