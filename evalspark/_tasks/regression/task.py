"""An amount for each row."""

from typing import Any

import numpy as np

from evalspark._kernels.histograms import Grid
from evalspark._kernels.needs import Needs
from evalspark._kernels.reducers.amounts import RegressionReducer
from evalspark._kernels.spec import Array
from evalspark._tasks.columns import DataColumn
from evalspark._tasks.evidence import Evidence
from evalspark._tasks.metric import Metric
from evalspark._tasks.options import Options
from evalspark._tasks.regression import forecasts
from evalspark._tasks.regression.metrics import ABSOLUTE, LABEL, METRICS, SQUARED
from evalspark._tasks.tables import ShareInterval, Tables, flattened
from evalspark._tasks.task import Task


class Regression(Task):
    name = "regression"
    estimate = "prediction"
    own_options = ("count", "scale", "quantiles")
    metrics = METRICS
    on_request = (*forecasts.ON_REQUEST, forecasts.MASE, *forecasts.OF_QUANTILES)
    families = (forecasts.PINBALL, forecasts.TWEEDIE)
    headlines = ("rmse", "mae", "r2", "mape", "bias")
    chart_needs = Needs(losses=(SQUARED, ABSOLUTE), moments=(LABEL,), spans=("label", "error"), histograms=True)

    def default_metrics(self, options: Options) -> tuple[Metric, ...]:
        levels = sorted({level for model in options.models for level in model.quantiles})
        pinballs = [forecasts.pinball(f"pinball_{level}", level) for level in levels]
        return (*self.metrics, forecasts.MASE, *pinballs, *forecasts.OF_QUANTILES)

    def lacking(self, metric: Metric, options: Options) -> str | None:
        for_all = " for every model" * (len(options.models) > 1)
        if metric.requires == "quantiles":
            has_ends = all(len(model.quantiles) > 1 for model in options.models)
            return None if has_ends else f"quantiles at two or more levels{for_all}"
        if not all(model.prediction or metric.quantile in model.quantiles for model in options.models):
            return f"a prediction column{for_all}"
        return "scale, such as a column from naive_scale" if metric.requires == "scale" and not options.scale else None

    def reducer(self, options: Options, label: DataColumn, classes: tuple[Any, ...] | None) -> RegressionReducer:
        return RegressionReducer()

    def chart_tables(self, evidence: Evidence, share_interval: ShareInterval | None) -> Tables:
        assert evidence.found.plan.grids is not None
        amounts, errors = evidence.found.plan.grids
        sums = evidence.found.second.models[evidence.model].histograms
        assert sums is not None
        (lower, upper), (error_lower, error_upper) = _edges(amounts), _edges(errors)
        density = sums.density.reshape(-1, amounts.width, amounts.width)
        weight = density.sum(axis=2)
        return {
            "density": flattened(
                density > 0,
                label_lower=lower[:, None],
                label_upper=upper[:, None],
                prediction_lower=lower,
                prediction_upper=upper,
                weight=density,
            ),
            "residuals": flattened(sums.residuals > 0, lower=error_lower, upper=error_upper, weight=sums.residuals),
            "error_by_label": flattened(
                weight > 0,
                lower=lower,
                upper=upper,
                weight=weight,
                mae=sums.absolute / weight,
                rmse=np.sqrt(sums.squared / weight),
                bias=sums.error / weight,
            ),
        }


def _edges(grid: Grid) -> tuple[Array, Array]:
    """Each bin's ends. The outer two run to infinity."""
    inner = [float(f"{grid.start + grid.step * index:.15g}") for index in range(grid.bins + 1)]
    return np.array([-np.inf, *inner]), np.array([*inner, np.inf])


TASK = Regression()
