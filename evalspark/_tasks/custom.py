"""Metrics that the user wrote in SQL."""

import math

import numpy as np

from evalspark._core.custom import Definition, direction_of, parts_of
from evalspark._kernels.losses import Domain, Loss
from evalspark._tasks.metric import Metric, mean_loss, ratio_of_sums


def key_of(metric: str, part: str) -> str:
    """Where `ModelRows.custom` has the values of a metric's mean, numerator or denominator."""
    return f"custom {part} of {metric}"


def custom_metric(name: str, definition: Definition) -> Metric:
    sql = parts_of(definition)
    keys = {part: key_of(name, part) for part in sql}
    finite = Domain(
        lambda rows: np.logical_and.reduce([np.isfinite(rows.custom[key]) for key in keys.values()]),
        "a null, NaN or infinite value of the expression; coalesce it",
    )

    def loss(part: str, per: Loss | None = None) -> Loss:
        return Loss(keys[part], lambda rows: rows.custom[keys[part]], finite, per)

    traits = {"better": direction_of(definition), "interval": "normal", "low": -math.inf, "requires": "classes"}
    if "mean" in sql:
        return mean_loss(name, f"Mean of {sql['mean']}.", loss("mean"), **traits)
    explanation = f"Sum of {sql['numerator']}, over the sum of {sql['denominator']}."
    ratio = loss("numerator", per=loss("denominator"))
    return ratio_of_sums(name, explanation, ratio, "the denominator adds up to zero", **traits)
