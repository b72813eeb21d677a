"""Linear models as SQL over the feature columns, which predicts several times faster than their `transform`."""

import math
from collections.abc import Sequence
from typing import Any

from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.ml.regression import LinearRegression, LinearRegressionModel
from pyspark.sql import Column
from pyspark.sql import functions as F

ESTIMATORS = (LogisticRegression, LinearRegression)
# A longer sum nests too deeply for Spark's code generator.
MOST_FEATURES = 100


def answers(model: Any, features: Sequence[str], positive: int | None) -> tuple[Column, Column | None] | None:
    """The estimate and any score, by MLlib's own formulas, or None for another kind of model.

    `features` are plain names of double columns.
    """
    if type(model) is LinearRegressionModel:
        return _margin(model, features), None
    if type(model) is not LogisticRegressionModel or positive is None or model.coefficientMatrix.numRows != 1:
        return None
    threshold = model.getThreshold()
    if not 0 < threshold < 1:
        return None
    margin = _margin(model, features)
    first = 1 / (1 + F.exp(margin))
    return (margin > math.log(threshold / (1 - threshold))).cast("double"), 1 - first if positive else first


def _margin(model: Any, features: Sequence[str]) -> Column:
    # One text, as each Column operator is a round trip to the JVM.
    terms = [
        f"{name} * double('{weight!r}')"
        for name, weight in zip(features, model.coefficients.toArray().tolist(), strict=True)
    ]
    return F.expr(" + ".join(terms)) + F.lit(model.intercept)
