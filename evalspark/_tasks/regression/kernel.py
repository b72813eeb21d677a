"""A regression task's work beside the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from evalspark._kernels.aggregators import Aggregator, Grid, charted
from evalspark._kernels.columns import ChunkColumns
from evalspark._kernels.reducer import Reducer, Unsorted
from evalspark._kernels.rows import ModelRows, Rows
from evalspark._kernels.spec import Array, Spec
from evalspark._kernels.state.base import State
from evalspark._kernels.wire import travels

NO_SCALE = "no scale"
"""The tally of the rows that MASE and RMSSE leave out. A series whose history is flat or too short has no scale."""


class RegressionReducer(Reducer):
    """Only the labels are ever sorted, to find the medians that are the best constants for absolute errors."""

    def read_others(self, columns: ChunkColumns, spec: Spec) -> None:
        for name in ["scale", *(name for model in spec.models for name in model.quantiles.values())]:
            if columns.has(name) and name not in columns.numbers:
                columns.read_numbers(name)
        if columns.invalid(["scale"]) is not None:
            columns.excuse("scale", np.isnan(columns.numbers["scale"]))

    def models(self, columns: ChunkColumns, spec: Spec) -> tuple[list[Any], list[ModelRows]]:
        label, scale, models = columns.numbers["label"], columns.numbers.get("scale", 1.0), []
        if columns.has("scale"):
            columns.facts.tallies[NO_SCALE] = columns.rows_where(np.isnan(scale) | (scale == 0))
        for model in spec.models:
            custom = columns.custom(model)
            quantiles = {level: columns.numbers[name] for level, name in model.quantiles.items()}
            # No metric reads the prediction of a model that has only quantiles.
            prediction = columns.numbers[model.prediction] if model.prediction else np.zeros_like(label)
            models.append(ModelRows(label, prediction, np.empty(0), custom, quantiles=quantiles, scale=scale))
        return [], models

    def sides(self, rows: Rows, source: int) -> tuple[Unsorted, Unsorted]:
        """Every label twice: with its row's weight, and with that weight divided by the label's size."""
        relative = rows.weighted(np.where(rows.label != 0, 1 / np.abs(rows.label), 0))
        everything = np.arange(rows.size)
        return Unsorted(rows.label, everything, rows.weight), Unsorted(rows.label, everything, relative)

    def keys(self, rows: Rows, picked: Array) -> Array:
        return rows.label[picked, None]


@travels
@dataclass
class ErrorHistograms(State):
    """Weighted sums by slice and bin. The last three are binned by label."""

    density: Array
    residuals: Array
    error: Array
    absolute: Array
    squared: Array


@dataclass(frozen=True)
class ErrorBins(Aggregator[ErrorHistograms]):
    amounts: Grid
    errors: Grid

    def state(self, model: ModelRows, rows: Rows) -> ErrorHistograms:
        rows, amounts, errors, error = charted(rows), self.amounts, self.errors, model.error
        label_bins = amounts.locate(rows.label)
        cells = label_bins * amounts.width + amounts.locate(model.prediction)
        return ErrorHistograms(
            *rows.sum_by(cells, amounts.width**2, rows.weight),
            *rows.sum_by(errors.locate(error), errors.width, rows.weight),
            *rows.sum_by(label_bins, amounts.width, *map(rows.weighted, (error, np.abs(error), np.square(error)))),
        )
