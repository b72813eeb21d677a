"""An amount for each row."""

from typing import Any

from evalspark._kernels.needs import Needs
from evalspark._kernels.reducers.amounts import RegressionReducer
from evalspark._tasks.columns import DataColumn
from evalspark._tasks.metric import Metric
from evalspark._tasks.options import Options
from evalspark._tasks.regression import forecasts
from evalspark._tasks.regression.metrics import ABSOLUTE, LABEL, METRICS, SQUARED
from evalspark._tasks.task import Task


class Regression(Task):
    name = "regression"
    estimate = "prediction"
    own_options = ("count", "scale", "quantiles")
    metrics = METRICS
    on_request = (*forecasts.ON_REQUEST, forecasts.MASE, *forecasts.OF_QUANTILES)
    families = (forecasts.PINBALL, forecasts.TWEEDIE)
    headlines = ("rmse", "mae", "r2", "mape", "bias")
    charts = ("density", "residuals", "error_by_label")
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


TASK = Regression()
