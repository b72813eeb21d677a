"""A multiclass task's work beside the rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.reducer import Reducer, Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import Array, Model, Refusal, Spec
from evalspark._kernels.state.facts import require_one_width
from evalspark._tasks.classification.kernel import NO_SCORE, ClassReducer, by_class, rows_by_value, scores_of


@dataclass(frozen=True)
class MulticlassReducer(ClassReducer):
    """A source is one class's score in one model: `model * classes + class`."""

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        self.count_unlike_label(columns)
        scores = [self._checked_score(columns, model, spec) if model.scores else NO_SCORE for model in spec.models]
        widths = list({score.shape[1] for score in scores if len(score)})
        require_one_width(widths)
        if self.classes is not None or widths:
            classes = list(self.classes or range(widths[0]))
        else:
            classes = list(dict.fromkeys(value for coded in columns.coded.values() for value in rows_by_value(coded)))
        position_of = {value: position for position, value in enumerate(classes)}
        positions = {}
        for name, coded in columns.coded.items():
            positions[name] = np.array([position_of.get(value, 0) for value in coded.values], np.intp)[coded.codes]
            if strays := {value: rows for value, rows in rows_by_value(coded).items() if value not in position_of}:
                columns.facts.class_values[name] = Counter(strays)
        models = []
        for model, score in zip(spec.models, scores, strict=True):
            prediction = positions[model.prediction] if model.prediction else score.argmax(axis=1)
            models.append(ModelRows(positions["label"], prediction, score, columns.custom(model)))
        return classes, models

    def _checked_score(self, columns: ChunkColumns, model: Model, spec: Spec) -> Array:
        score, name = scores_of(columns, model), spec.names[model.scores[0]]
        if (width := score.shape[1]) < 2:
            raise Refusal(f"Score column {name!r} has 1 value a row. Give one for each class, or use task='binary'.")
        if self.classes is not None and width != len(self.classes):
            raise Refusal(
                f"Score column {name!r} has {width} values a row, but classes lists {len(self.classes)}. "
                "List one class for each value, in the same order."
            )
        return score

    def sides(self, rows: Rows, source: int) -> tuple[Unsorted, Unsorted]:
        model, position = divmod(source, len(rows.classes))
        return by_class(rows.models[model].score[:, position], rows.label == position, rows.weight)

    def with_classes(self, classes: list[Any]) -> Reducer:
        return replace(self, classes=tuple(classes))

    @property
    def sources_per_model(self) -> int:
        return len(self.classes or ())
