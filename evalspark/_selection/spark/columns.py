"""A problem's columns as Spark's expressions."""

from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._io.spark.columns import column, is_ml_vector
from evalspark._selection.problem import ESTIMATE, PREFIX, SCORE, Problem


def feature_values(field: T.StructField) -> Column:
    """A feature in a type that NumPy can hold."""
    value, kind = column(field.name), field.dataType
    if is_ml_vector(kind):
        return F.when(value.isNotNull(), vector_to_array(value))
    if isinstance(kind, T.ArrayType):
        return value.cast("array<double>")
    return value.cast("double") if isinstance(kind, T.DecimalType) else value


def _class_values(problem: Problem) -> Column:
    return F.array(*map(F.lit, problem.class_texts)).cast(f"array<{problem.schema[problem.label].type_name}>")


def encoded_label(problem: Problem) -> Column:
    """The label as a model learns it: a number, or its class's position."""
    label = column(problem.label)
    if not problem.class_texts:
        return label.cast("double")
    if problem.labels_are_indices:
        return label.cast("int")
    return (F.call_function("array_position", _class_values(problem), label) - 1).cast("int")


def hidden_names(problem: Problem) -> list[str]:
    return [f"{PREFIX}_carried_{index}" for index in range(len(problem.carried))]


def hidden(problem: Problem) -> list[Column]:
    """The carried columns, under names that no model will overwrite.

    `coalesce` sheds their metadata. An indexer's order of classes, recorded there, is not that of our scores.
    """
    return [F.coalesce(column(name)).alias(to) for name, to in zip(problem.carried, hidden_names(problem), strict=True)]


def for_scoring(problem: Problem, predicted: DataFrame) -> DataFrame:
    """A model's rows under the user's names, with classes in place of their positions."""
    if problem.class_texts:
        predicted = predicted.withColumn(ESTIMATE, F.get(_class_values(problem), F.col(ESTIMATE).cast("int")))
    own = dict(zip(hidden_names(problem), problem.carried, strict=True))
    own |= {ESTIMATE: problem.output_name("prediction"), SCORE: problem.output_name("score")}
    return predicted.toDF(*(own.get(name, name) for name in predicted.columns))
