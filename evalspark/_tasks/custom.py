"""Metrics that the user wrote, in SQL or in Python."""

import math

import numpy as np

from evalspark._core.custom import Definition, as_text, direction_of, parts_of, takes
from evalspark._kernels.losses import Domain, Loss
from evalspark._tasks.metric import Metric, mean_loss, ratio_of_sums


def key_of(metric: str, part: str) -> str:
    """Where `ModelRows.custom` has the values of a metric's mean, numerator or denominator."""
    return f"custom {part} of {metric}"


def custom_metric(name: str, definition: Definition) -> Metric:
    formulas = parts_of(as_text(definition))
    keys = {part: key_of(name, part) for part in formulas}
    finite = Domain(
        lambda rows: np.logical_and.reduce([np.isfinite(rows.custom[key]) for key in keys.values()]),
        "a null, NaN or infinite value of the expression; coalesce it",
    )

    def loss(part: str, per: Loss | None = None) -> Loss:
        return Loss(keys[part], lambda rows: rows.custom[keys[part]], finite, per)

    requires = "classes" if takes(definition, "threshold") else "its own columns"
    traits = {"better": direction_of(definition), "interval": "normal", "low": -math.inf, "requires": requires}
    if "mean" in formulas:
        return mean_loss(name, f"Mean of {formulas['mean']}.", loss("mean"), **traits)
    explanation = f"Sum of {formulas['numerator']}, over the sum of {formulas['denominator']}."
    ratio = loss("numerator", per=loss("denominator"))
    return ratio_of_sums(name, explanation, ratio, "the denominator adds up to zero", **traits)
