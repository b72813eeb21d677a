"""Any evalspark metric as a `pyspark.ml` Evaluator.

CrossValidator(estimator=..., estimatorParamMaps=..., evaluator=Evaluator(task="binary", metric="roc_auc"))
"""

import math as _math
from typing import Any as _Any

from evalspark._core.errors import InputError as _InputError
from evalspark._core.errors import pyspark_required as _pyspark_required

with _pyspark_required():
    import pyspark as _pyspark
    from pyspark.ml import evaluation as _evaluation
    from pyspark.ml import util as _util
    from pyspark.ml.param import Param as _Param
    from pyspark.ml.param import Params as _Params
    from pyspark.sql import DataFrame as _DataFrame

    from evalspark._api import evaluate as _evaluate
    from evalspark._core.custom import IDEALS as _IDEALS
    from evalspark._selection.scoring import objective_of as _objective_of
    from evalspark._tasks import task_named as _task_named

__all__ = ["Evaluator"]

_FORMAT_VERSION = 1


def _param(name: str, doc: str) -> "_Param[_Any]":
    return _Param(_Params._dummy(), name, doc)


class Evaluator(_evaluation.Evaluator, _util.DefaultParamsReadable["Evaluator"], _util.DefaultParamsWritable):
    """Scores a model's output with one metric. The arguments are those of `evalspark.evaluate`.

    With neither `score` nor `prediction`, it reads MLlib's usual columns: `prediction`, and `probability` or else,
    for a binary task, `rawPrediction`. `better` gives a custom metric its direction. A metric that is best at zero
    or one is returned as its distance from that. An undefined one is an error: MLlib's validators would choose a NaN.

    >>> predictions = spark.sql("SELECT * FROM VALUES (1.0, 2.0), (3.0, 3.0) AS rows(label, prediction)")
    >>> es.ml.Evaluator(task="regression", metric="mae").evaluate(predictions)
    0.5
    """

    task = _param("task", "binary, multiclass or regression")
    metric = _param("metric", "the metric's name")
    label = _param("label", "the column of true classes or values")
    score = _param("score", "the column of scores")
    prediction = _param("prediction", "the column of predicted classes or values")
    weight = _param("weight", "the column of sampling weights")
    count = _param("count", "the column that says how many rows each stands for")
    scale = _param("scale", "the column that MASE divides errors by")
    positive = _param("positive", "the positive class")
    classes = _param("classes", "the classes, in the order of the scores")
    threshold = _param("threshold", "the least score that is predicted positive")
    costs = _param("costs", "the cost of each kind of error")
    custom = _param("custom", "names and SQL expressions of custom metrics")
    better = _param("better", "a custom metric's direction: higher, lower or zero")
    on_invalid = _param("on_invalid", "error or drop")

    def __init__(
        self,
        *,
        task: str | None = None,
        metric: str | None = None,
        label: str = "label",
        score: str | list[str] | None = None,
        prediction: str | None = None,
        weight: str | None = None,
        count: str | None = None,
        scale: str | None = None,
        positive: str | float | None = None,
        classes: list[_Any] | None = None,
        threshold: float | None = None,
        costs: dict[str, float | str] | list[list[float]] | None = None,
        custom: dict[str, str | dict[str, str]] | None = None,
        better: str | None = None,
        on_invalid: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.setParams(**given)
        # MLlib's reader builds an empty evaluator and fills it in afterwards.
        if task is not None or metric is not None:
            self._direction()

    def setParams(self, **params: _Any) -> "Evaluator":
        """Change any of the constructor's arguments."""
        for name, value in params.items():
            if value is None:
                self.clear(self.getParam(name))
            else:
                # NumPy's values cannot be saved.
                self.set(self.getParam(name), value.tolist() if hasattr(value, "tolist") else value)
        return self

    def _options(self) -> dict[str, _Any]:
        return {param.name: value for param, value in self.extractParamMap().items()}

    def _direction(self) -> str:
        options = self._options()
        if "task" not in options or "metric" not in options:
            raise _InputError("Give a task and a metric, as in Evaluator(task='binary', metric='roc_auc').")
        return _objective_of(options["metric"], options.get("better"), options["task"], options.get("custom")).better

    def isLargerBetter(self) -> bool:
        return self._direction() == "higher"

    def _evaluate(self, dataset: _DataFrame) -> float:
        direction, options = self._direction(), self._options()
        metric = options.pop("metric")
        options.pop("better", None)
        if "score" not in options and "prediction" not in options:
            options |= _usual_columns(dataset.columns, options)
        result = _evaluate(dataset, metrics=[metric], **options)
        value = result[metric]
        if _math.isnan(value):
            note = result.metrics.loc[result.metrics["metric"] == metric, "note"].iloc[0]
            raise _InputError(
                f"{metric} is undefined here: {str(note).rstrip('.')}. Use stratified folds or another metric, or "
                "evalspark.tune, which sets such candidates aside."
            )
        return abs(value - _IDEALS[direction]) if direction in _IDEALS else value

    def write(self) -> _util.MLWriter:
        return _Writer(self)


def _usual_columns(columns: list[str], options: dict[str, _Any]) -> dict[str, str]:
    task = _task_named(options["task"])
    usual = {"probability": task.outcome_role == "classes", "rawPrediction": "positive" in task.own_options}
    found = next(({"score": name} for name, suits in usual.items() if suits and name in columns), {})
    # A threshold makes classes from the score, in place of the model's own.
    return found if found and "threshold" in options else found | {"prediction": "prediction"}


class _Writer(_util.DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        # Spark 3.5 saves through the SparkContext, which later versions lack on Connect.
        home = self.sc if _pyspark.__version__.startswith("3.") else self.sparkSession
        self.saveMetadata(self.instance, path, home, extraMetadata={"format_version": _FORMAT_VERSION})
