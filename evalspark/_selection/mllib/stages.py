"""Look inside an MLlib estimator: its stages, the columns that they read and write, and their parameters."""

import math
import re
from typing import Any

from pyspark.ml import Pipeline, PipelineModel, classification, regression
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.param import Param

from evalspark._core.errors import InputError, listing, suggestion
from evalspark._selection.problem import Problem, unused

# Row order changes these fits by rounding alone.
_ORDER_FREE = (
    classification.LogisticRegression,
    classification.NaiveBayes,
    regression.LinearRegression,
    regression.GeneralizedLinearRegression,
)
# The fields of a tree node: split, children, prediction, impurity, gain and counts.
_NODE_BYTES = 72
_ANSWERS = ("predictionCol", "rawPredictionCol", "probabilityCol")


def stages_of(estimator: Any) -> list[Any]:
    """The stages in the order that rows pass through them. A validator stands for the estimator that it tunes."""
    if isinstance(estimator, Pipeline | PipelineModel):
        stages = estimator.getStages() if isinstance(estimator, Pipeline) else estimator.stages
        return [inner for stage in stages for inner in stages_of(stage)]
    if hasattr(estimator, "bestModel"):
        return stages_of(estimator.bestModel)
    return stages_of(estimator.getEstimator()) if estimator.hasParam("estimator") else [estimator]


def predictor_of(estimator: Any) -> Any:
    """The last stage that predicts."""
    for stage in reversed(stages_of(estimator)):
        if stage.hasParam("predictionCol"):
            return stage
    raise InputError(f"{type(estimator).__name__} makes no predictions. End it with a classifier or a regressor.")


def setting(stage: Any, name: str) -> Any:
    """A parameter's value, or None where the stage has none."""
    return stage.getOrDefault(name) if stage.hasParam(name) and stage.isDefined(name) else None


def _columns(stage: Any, *parameters: str) -> list[str]:
    values = [setting(stage, parameter) for parameter in parameters]
    return [name for value in values if value for name in ([value] if isinstance(value, str) else value)]


def written_by(stage: Any) -> list[str]:
    if isinstance(stage, SQLTransformer):
        return re.findall(r"\bAS\s+`?(\w+)", stage.getStatement(), flags=re.IGNORECASE)
    if stage.hasParam("formula"):
        return _columns(stage, "featuresCol", "labelCol")
    return _columns(stage, "outputCol", "outputCols", *_ANSWERS)


def vector_input(estimator: Any, columns: list[str]) -> str | None:
    """Where the estimator looks for a vector of features that it does not assemble itself."""
    written: set[str] = set()
    for stage in stages_of(estimator):
        if not stage.hasParam("formula"):
            for name in _columns(stage, "inputCol", "inputCols", "featuresCol"):
                expected = name in ("features", setting(stage, "featuresCol"))
                if name not in written and (expected or name not in columns):
                    return name
        written.update(written_by(stage))
    return None


def assembled_input(problem: Problem, estimator: Any) -> str | None:
    """The column in which to hand the estimator the problem's features, if it takes them as a vector."""
    return vector_input(estimator, problem.columns) if problem.features else None


def sparing_features(estimator: Any, features: list[str], columns: list[str]) -> Any:
    """A copy that overwrites nothing that it learns from. Given a feature `prediction`, it predicts `prediction_`."""
    stages, predictor = stages_of(estimator), predictor_of(estimator)
    read = [*features, *(name for stage in stages[: stages.index(predictor)] for name in _inputs(stage, columns))]
    spared = {name.lower() for name in read} & {name.lower() for name in columns}
    written = [(predictor, parameter) for parameter in _ANSWERS]
    if features and (vector := vector_input(estimator, columns)):
        inputs = [(stage, parameter) for stage in stages for parameter in ("inputCol", "featuresCol")]
        written += [pair for pair in inputs if setting(*pair) == vector]
    moved = {stage.getParam(parameter): name for stage, parameter in written if (name := setting(stage, parameter))}
    return estimator.copy({param: unused(name, columns) for param, name in moved.items() if name.lower() in spared})


def _inputs(stage: Any, columns: list[str]) -> list[str]:
    """The columns that a stage names, and any word of its SQL or formula. A formula's dot means them all."""
    words = re.findall(r"[\w.]+", setting(stage, "formula") or setting(stage, "statement") or "")
    return columns if "." in words else [*words, *_columns(stage, "inputCol", "inputCols")]


def has_formula(estimator: Any) -> bool:
    return any(stage.hasParam("formula") for stage in stages_of(estimator))


def makes_own_label(estimator: Any) -> bool:
    """Whether an earlier stage, such as a StringIndexer, writes the column that the predictor learns."""
    predictor = predictor_of(estimator)
    earlier = [name for stage in stages_of(estimator) if stage is not predictor for name in written_by(stage)]
    return setting(predictor, "labelCol") in earlier


def columns_read(estimator: Any) -> list[str] | None:
    """Every column that the estimator may read, or None where only running it would tell."""
    if stages_of(estimator) != [estimator] or not type(estimator).__module__.startswith("pyspark.ml"):
        return None
    return _columns(estimator, *(param.name for param in estimator.params if param.name.endswith("Col")))


def may_drop_rows(estimator: Any) -> bool:
    return columns_read(estimator) is None or setting(estimator, "coldStartStrategy") == "drop"


def ignores_row_order(estimator: Any) -> bool:
    return type(estimator) in _ORDER_FREE


def find_param(estimator: Any, key: object) -> tuple[str, Param[Any]]:
    """The parameter that a grid's key means, and its name for display.

    A key is a Param, a name that one stage has, or `Stage.name` with the stage's class or position.
    """
    owners = []
    for stage in stages_of(estimator):
        owners += [stage, *([stage.getClassifier()] if setting(stage, "classifier") else [])]
    if isinstance(estimator, Pipeline):
        owners.append(estimator)
    classes = [type(owner).__name__ for owner in owners]
    known = [(index, param) for index, owner in enumerate(owners) for param in owner.params]

    def full_name(index: int, param: Param[Any]) -> str:
        return f"{classes[index] if classes.count(classes[index]) == 1 else index}.{param.name}"

    if isinstance(key, Param):
        found = [(index, param) for index, param in known if param == key]
        if not found:
            raise InputError(f"The grid's parameter {key} belongs to another estimator. Use this one's, or its name.")
        shared = sum(param.name == key.name for _, param in known) > 1
        return full_name(*found[0]) if shared else key.name, key
    stage, _, name = str(key).replace("__", ".").rpartition(".")
    found = [(i, p) for i, p in known if p.name == name and stage.lower() in ("", str(i), classes[i].lower())]
    if not found:
        choices = dict.fromkeys(full_name(index, param) if stage else param.name for index, param in known)
        raise InputError(f"{type(estimator).__name__} has no parameter {key!r}. {suggestion(key, choices)}")
    if len(found) > 1:
        raise InputError(f"Several stages have {key!r}. Use one of {listing(full_name(*pair) for pair in found)}.")
    return str(key), found[0][1]


def estimated_bytes(model: Any) -> float:
    """The size of a fitted predictor from its coefficients or tree nodes. MLlib has no public measure of its own."""
    kind = type(model)
    if isinstance(model, classification.OneVsRestModel):
        return sum(estimated_bytes(inner) for inner in model.models)
    for nodes in ("totalNumNodes", "numNodes"):
        if hasattr(kind, nodes):
            return float(_NODE_BYTES * getattr(model, nodes))
    for names in (("coefficientMatrix", "interceptVector"), ("coefficients",), ("theta", "pi"), ("linear", "factors")):
        if hasattr(kind, names[0]):
            return float(sum(getattr(model, name).toArray().nbytes for name in names))
    if isinstance(model, classification.MultilayerPerceptronClassificationModel):
        return float(model.weights.toArray().nbytes)
    return math.nan
