"""A binary task's work beside the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalspark._kernels.columns import ChunkColumns, Coded
from evalspark._kernels.reducer import Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import Array, Refusal, Spec
from evalspark._tasks.classification.kernel import NO_SCORE, ClassReducer, by_class, rows_by_value, scores_of


@dataclass(frozen=True)
class BinaryReducer(ClassReducer):
    positive: Any
    positive_index: int
    """Where the positive class is in a score of two numbers."""

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        self.count_unlike_label(columns)
        is_positive = {}
        for name, coded in columns.coded.items():
            columns.facts.class_values[name] = rows_by_value(coded)
            is_positive[name] = _is_value(coded, self.positive)
        models = []
        for position, model in enumerate(spec.models):
            score = (
                self.positive_score(scores_of(columns, model), spec.names[model.scores[0]])
                if model.scores
                else NO_SCORE
            )
            columns.count_improbable(position, score)
            prediction = is_positive[model.prediction] if model.prediction else (score >= model.threshold).view(np.int8)
            models.append(ModelRows(is_positive["label"], prediction, score, columns.custom(model)))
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
        return by_class(rows.models[source].score, rows.label.view(bool), rows.weight)


def _is_value(coded: Coded, wanted: Any) -> Array:
    """1 for the rows that have the value, and 0 for the others."""
    matching = [code for code, value in enumerate(coded.values) if value == wanted]
    found = coded.codes == matching[0] if len(matching) == 1 else np.isin(coded.codes, matching)
    return np.asarray(found).view(np.int8)
