"""What is to be learnt: the label, the features and the columns that score a prediction."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from pyspark.ml.functions import vector_to_array
from pyspark.ml.regression import Regressor
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._core.custom import all_sql
from evalspark._core.errors import InputError, listing, suggestion
from evalspark._core.options import OPTIONS
from evalspark._engine.opening import open_table
from evalspark._engine.quantile_edges import with_edges
from evalspark._io.source import Uses
from evalspark._kernels.fitting import Categories, Target
from evalspark._selection.candidates import Candidate
from evalspark._selection.mllib import stages
from evalspark._selection.names import ESTIMATE, PREFIX, SCORE, unused
from evalspark._spark.columns import column, find_field, is_ml_vector
from evalspark._spark.frames import as_spark
from evalspark._tasks import task_named
from evalspark._tasks.options import Options, parse_options
from evalspark._tasks.task import Task
from evalspark.splits import MovingWindow

_OPTIONS = [option.name for option in OPTIONS if option.belongs_to("tune")]
_OWN_ARGUMENTS = ("features", "fit_weight", "parallelism", "progress", "metric")


def plain_values(field: T.StructField) -> Column:
    """A feature in a type that NumPy can hold."""
    value, kind = column(field.name), field.dataType
    if is_ml_vector(kind):
        return F.when(value.isNotNull(), vector_to_array(value))
    if isinstance(kind, T.ArrayType):
        return value.cast("array<double>")
    return value.cast("double") if isinstance(kind, T.DecimalType) else value


@dataclass(frozen=True)
class Problem:
    data: DataFrame
    """After the survey, only the valid rows."""
    task: Task
    label: str
    features: list[str]
    categories: dict[str, Categories]
    """The features that came with pandas' category dtype, which Spark lacks."""
    fit_weight: str | None
    schema: T.StructType
    options: Options
    has_threshold: bool
    """Whether classes come from the caller's threshold rather than from the model."""
    carried: list[str]
    """The columns that scoring reads, the label first. They travel beside the predictions."""
    horizon: str | None
    """Where the splitter gives test rows a horizon, the name of that column, which the data lacks."""

    # Known once the rows have been surveyed.
    target: Target = field(default=Target((), None))
    class_texts: list[str] = field(default_factory=list)
    """The classes as Spark writes them."""
    needs_complete_features: bool = False
    rows: int = 0
    dropped: int = 0
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_arguments(
        cls,
        data: Any,
        splitter: object,
        task_name: str,
        label: str,
        features: object,
        fit_weight: str | None,
        given: Mapping[str, Any],
    ) -> "Problem":
        """Check a call against the schema. `given` holds the options of `evaluate`."""
        task = task_named(task_name)
        task.check_fitting()
        frame = as_spark(data)
        schema, options = frame.schema, _options(task, label, given)
        for name, count in Counter(name.lower() for name in schema.names).items():
            if count > 1:
                find_field(schema, name, "data")  # Raises, with the remedy.
        found = find_field(schema, label, "label")
        if isinstance(found.dataType, T.NullType):
            raise InputError(f"The label column {found.name!r} has no values. Check the step that wrote the data.")
        fit_weight = _number_column(schema, fit_weight, "fit_weight")
        options = replace(options, weight=_number_column(schema, options.weight, "weight"))
        if not task.has_classes:
            _number_column(schema, label, "label")
        if not isinstance(found.dataType, T.NumericType | T.StringType | T.BooleanType):
            raise InputError(f"The label column {found.name!r} must hold text, numbers or booleans. Cast it.")
        horizon = unused("horizon", schema.names) if isinstance(splitter, MovingWindow) else None
        names, carried = _features(schema, features, found.name), _scoring_columns(schema, found.name, options, horizon)
        categories, has_threshold = _categories(data, names), given.get("threshold") is not None
        return cls(
            frame, task, found.name, names, categories, fit_weight, schema, options, has_threshold, carried, horizon
        )

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @property
    def plain_slices(self) -> tuple[tuple[str, ...], ...]:
        """The slices that need no horizon, which only the test rows of a fold have."""
        return tuple(names for names in self.options.slices if all(name.lower() != self.horizon for name in names))

    def with_edges(self) -> "Problem":
        """Quantile bins are found once, so that every model's rows and the holdout's are cut in the same places."""
        options = self.options
        in_the_data = {name: each for name, each in options.bins.items() if name.lower() != self.horizon}
        for name in in_the_data:
            _number_column(self.schema, name, "binned")
        found = with_edges(open_table(self.data, Uses()), in_the_data, options.count)
        return replace(self, options=replace(options, bins=options.bins | found))

    def vector_input(self, estimator: Any) -> str | None:
        """The column in which to hand an MLlib estimator the assembled features."""
        return stages.vector_input(estimator, self.columns) if self.features else None

    def check_suits(self, candidate: Candidate) -> None:
        if not candidate.distributed:
            if not self.features:
                raise InputError(f"{candidate.name} needs features=, the list of columns to learn from.")
            return
        estimator, predictor = candidate.estimator, stages.predictor_of(candidate.estimator)
        label = stages.setting(predictor, "labelCol")
        if self.task.has_classes and (label is None or isinstance(predictor, Regressor)):
            raise InputError(f"{type(predictor).__name__} is not a classifier. Use one, or task='regression'.")
        # The label is written to labelCol, where an earlier stage could take it for the feature that it replaced.
        replaces = label and label.lower() in (name.lower() for name in self.columns if name != self.label)
        matters = replaces and (predictor.isSet("labelCol") or predictor is not estimator)
        if matters and not stages.makes_own_label(estimator):
            raise InputError(
                f"{candidate.name} has labelCol={label!r}, which is a column of the data, but label is {self.label!r}. "
                "Make them the same: classes of any type are indexed for it."
            )
        if self.fit_weight and not predictor.hasParam("weightCol"):
            raise InputError(f"{type(predictor).__name__} cannot train with weights. Leave out fit_weight.")
        wanted = stages.vector_input(estimator, self.columns)
        if wanted and not self.features and wanted not in self.columns:
            raise InputError(
                f"{candidate.name} reads the column {wanted!r}, which is not in the data. Pass features=[...] to have "
                "it assembled."
            )
        for name in self.features if wanted else []:
            kind = self.schema[name].dataType
            if not isinstance(kind, T.NumericType | T.BooleanType) and not is_ml_vector(kind):
                raise InputError(
                    f"The feature {name!r} is {kind.simpleString()}, but MLlib takes numbers, booleans and Vectors. "
                    "Convert it, or pass a Pipeline that does (StringIndexer for text) and leave features out."
                )

    @property
    def labels_are_indices(self) -> bool:
        return self.target.classes == tuple(range(len(self.target.classes)))

    def _class_values(self) -> Column:
        return F.array(*map(F.lit, self.class_texts)).cast(T.ArrayType(self.schema[self.label].dataType))

    def encoded_label(self) -> Column:
        """The label as a model learns it: a number, or its class's position."""
        if not self.task.has_classes:
            return column(self.label).cast("double")
        if self.labels_are_indices:
            return column(self.label).cast("int")
        return (F.call_function("array_position", self._class_values(), column(self.label)) - 1).cast("int")

    @property
    def hidden_names(self) -> list[str]:
        return [f"{PREFIX}_carried_{index}" for index in range(len(self.carried))]

    def hidden(self) -> list[Column]:
        """The carried columns, under names that no model will overwrite.

        `coalesce` sheds their metadata. An indexer's order of classes, recorded there, is not that of our scores.
        """
        return [F.coalesce(column(name)).alias(to) for name, to in zip(self.carried, self.hidden_names, strict=True)]

    def output_name(self, role: str) -> str:
        """What a model's `prediction` or `score` is called beside the carried columns."""
        return unused(f"model_{role}", self.columns)

    def names_for_engine(self, names: Iterable[str]) -> list[str]:
        """A trainer's column names in the user's terms."""
        own = dict(zip(self.hidden_names, self.carried, strict=True))
        own |= {ESTIMATE: self.output_name("prediction"), SCORE: self.output_name("score")}
        return [own.get(name, name) for name in names]

    def for_engine(self, predicted: DataFrame) -> DataFrame:
        """A trainer's rows in the user's terms, with classes in place of their positions."""
        if self.task.has_classes:
            predicted = predicted.withColumn(ESTIMATE, F.get(self._class_values(), F.col(ESTIMATE).cast("int")))
        return predicted.toDF(*self.names_for_engine(predicted.columns))


def _options(task: Task, label: str, given: Mapping[str, Any]) -> Options:
    for name in given:
        if name in ("score", "prediction"):
            raise InputError(f"Leave out {name}=: each fitted model supplies it.")
        if name not in _OPTIONS:
            raise InputError(f"Unknown option {name!r}. {suggestion(name, (*_OPTIONS, *_OWN_ARGUMENTS))}")
    given = {name: value for name, value in given.items() if value is not None}
    if "threshold" in given and not task.has_positive_class:
        raise InputError(f"threshold does not apply to a {task.name} task. Remove it, or check task.")
    score, prediction = SCORE if task.has_classes else None, None if "threshold" in given else ESTIMATE
    return parse_options(task=task.name, label=label, score=score, prediction=prediction, **given)


def _number_column(schema: T.StructType, name: str | None, role: str) -> str | None:
    """The column's name as the data spells it."""
    found = None if name is None else find_field(schema, name, role)
    if found and not isinstance(found.dataType, T.NumericType):
        kind = found.dataType.simpleString()
        raise InputError(f"The {role} column {found.name!r} is {kind}, but must hold numbers. Cast it to double.")
    return found.name if found else None


def _categories(data: object, features: list[str]) -> dict[str, Categories]:
    dtypes = data.dtypes.items() if isinstance(data, pd.DataFrame) else ()
    return {
        str(name): Categories(dtype.categories.tolist(), bool(dtype.ordered))
        for name, dtype in dtypes
        if isinstance(dtype, pd.CategoricalDtype) and str(name) in features
    }


def _features(schema: T.StructType, features: Any, label: str) -> list[str]:
    if features is None:
        return []
    given = features if isinstance(features, Iterable) and not isinstance(features, str) else [features]
    fields = [find_field(schema, name, "feature") for name in given]
    names = [field.name for field in fields]
    if not names:
        raise InputError("features is empty. List the columns to learn from.")
    if label in names:
        raise InputError(f"The label {label!r} is among the features, which would give the answer away. Remove it.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"features lists {listing(repeated)} more than once. List each column once.")
    for found in fields:
        kind = found.dataType
        numbers = isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType)
        if not (numbers or is_ml_vector(kind) or isinstance(kind, T.AtomicType)):
            raise InputError(
                f"The feature {found.name!r} is {kind.simpleString()}. Spread it over plain columns, an array of "
                "numbers or a Vector."
            )
    return names


def _scoring_columns(schema: T.StructType, label: str, options: Options, horizon: str | None) -> list[str]:
    named = [label, *filter(None, [options.weight])]
    named += [find_field(schema, name, role).name for role in ("count", "scale") if (name := getattr(options, role))]
    sliced = [name for names in options.slices for name in names if name.lower() != horizon]
    if unused("horizon", schema.names) == "horizon" and "horizon" in sliced:
        raise InputError("The data has no column 'horizon', and only MovingWindow adds one. Use it, or drop the slice.")
    named += [find_field(schema, name, "slice").name for name in sliced]
    named += [find_field(schema, name, "cluster").name for name in options.cluster]
    # Any column whose name appears in a custom expression may be one that it reads.
    text = " ".join(all_sql(options.custom)).replace("``", "`")
    named += [name for name in schema.names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE)]
    return list(dict.fromkeys(named))
