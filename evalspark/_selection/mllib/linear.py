"""Linear models as SQL over the feature columns, which predicts several times faster than their `transform`."""

import math
from collections.abc import Sequence
from typing import Any

from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.ml.regression import LinearRegression, LinearRegressionModel
from pyspark.sql import Column
from pyspark.sql import functions as F

from evalspark._selection.problem import ESTIMATE, SCORE

ESTIMATORS = (LogisticRegression, LinearRegression)
# A longer sum nests too deeply for Spark's code generator.
MOST_FEATURES = 100


def answers(model: Any, features: Sequence[str], positive: int | None) -> tuple[str, list[Column]] | None:
    """As `MllibModel.answers`, by MLlib's own formulas, or None for another kind of model.

    `features` are plain names of double columns.
    """
    if type(model) is LinearRegressionModel:
        return "none", [_margin(model, features).alias(ESTIMATE)]
    if type(model) is not LogisticRegressionModel or positive is None or model.coefficientMatrix.numRows != 1:
        return None
    threshold = model.getThreshold()
    if not 0 < threshold < 1:
        return None
    margin = _margin(model, features)
    estimate = (margin > math.log(threshold / (1 - threshold))).cast("double")
    of_class_0 = 1 / (1 + F.exp(margin))
    return "probability", [estimate.alias(ESTIMATE), (1 - of_class_0 if positive else of_class_0).alias(SCORE)]


def _margin(model: Any, features: Sequence[str]) -> Column:
    # One text, as each Column operator is a round trip to the JVM.
    terms = [
        f"{name} * double('{weight!r}')"
        for name, weight in zip(features, model.coefficients.toArray().tolist(), strict=True)
    ]
    return F.expr(" + ".join(terms)) + F.lit(model.intercept)
