"""The work beside the rows for the mean of a score."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from evalspark._kernels.aggregators import Aggregator, Grid, charted
from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.reducer import Reducer
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import Array, Spec
from evalspark._kernels.state.base import State
from evalspark._kernels.wire import travels


class MeanReducer(Reducer):
    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        """The score also fills the places of the label and the prediction, which no metric here reads."""
        models = []
        for model in spec.models:
            score = columns.numbers[model.scores[0]]
            models.append(ModelRows(score, score, score, columns.custom(model)))
        return [], models


@travels
@dataclass
class ScoreHistogram(State):
    weight: Array
    """By slice and bin."""


@dataclass(frozen=True)
class ScoreBins(Aggregator[ScoreHistogram]):
    grid: Grid

    def state(self, model: ModelRows, rows: Rows) -> ScoreHistogram:
        return ScoreHistogram(*charted(rows).sum_by(self.grid.locate(model.score), self.grid.width, rows.weight))
