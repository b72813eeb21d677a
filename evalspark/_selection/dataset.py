"""One scan before any fit: count the rows, find the invalid ones and list the classes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._core.errors import InputError, counted, listing
from evalspark._kernels.arrow import plain_value
from evalspark._kernels.fitting import Target
from evalspark._selection.candidates import Candidate
from evalspark._selection.problem import Problem
from evalspark._spark.columns import column, described, find_field
from evalspark._tasks.columns import like_label
from evalspark.splits import Splitter
from evalspark.splits._spark.keys import SparkKey

MOST_CLASSES = 1_000


class _Census(NamedTuple):
    valid: DataFrame
    rows: int
    dropped: int
    notes: list[str]
    classes: dict[Any, str]
    """Each class, and the text that Spark writes for it."""


def survey(problem: Problem, candidates: Sequence[Candidate]) -> Problem:
    """The problem with what the rows tell. Invalid rows are dropped here, before the split."""
    # scikit-learn has estimators that accept missing values. MLlib has none.
    assembled = any(candidate.distributed and problem.vector_input(candidate.estimator) for candidate in candidates)
    problem = replace(problem, needs_complete_features=assembled)
    found = _scan(problem, problem.data, "data")
    problem = replace(problem, data=found.valid, rows=found.rows, dropped=found.dropped, notes=found.notes)
    if not problem.task.has_classes:
        return problem
    target = _target(problem, sorted(found.classes))
    texts = [found.classes.get(value, str(value)) for value in target.classes]
    return replace(problem, target=target, class_texts=texts)


def survey_holdout(problem: Problem, holdout: DataFrame) -> tuple[DataFrame, list[str]]:
    """Check the holdout now, as it is not read again until the search is over."""
    needed = dict.fromkeys([*problem.features, *problem.carried])
    found = {find_field(holdout, name, "holdout's").name: name for name in needed}
    holdout = holdout.toDF(*(found.get(name, name) for name in holdout.columns))
    for name in needed:
        ours, theirs = problem.schema[name].dataType, holdout.schema[name].dataType
        if type(ours) is not type(theirs) and not all(isinstance(kind, T.NumericType) for kind in (ours, theirs)):
            raise InputError(
                f"{name!r} is {ours.simpleString()} in the data but {theirs.simpleString()} in the holdout. Cast one."
            )
    rows, _, _, notes, classes = _scan(problem, holdout, "holdout")
    if unknown := [value for value in classes if value not in problem.target.classes]:
        remedy = "Correct or remove those rows." if problem.task.has_positive_class else "List every class in classes=."
        raise InputError(f"The holdout's label has {listing(unknown)}, which the data lacks. {remedy}")
    if classes:
        label = column(problem.label).cast(problem.schema[problem.label].dataType)
        rows = rows.select(*(label.alias(name) if name == problem.label else column(name) for name in rows.columns))
    return rows, notes


def shared_keys(data: DataFrame, holdout: DataFrame, splitter: Splitter) -> list[str]:
    """A note if the holdout is not the untouched sample that it should be."""
    key = SparkKey(data, splitter.key)
    if any(field.name not in holdout.columns for field in key.fields):
        return []
    ours = data.select(key.fingerprint.alias("key"))
    theirs = holdout.select(SparkKey(holdout, [field.name for field in key.fields]).fingerprint.alias("key"))
    if shared := theirs.join(ours, "key", "left_semi").count():
        return [
            f"The holdout is not untouched: it shares its key ({key}) with the data in {counted(shared, 'row')}, so "
            "its scores may be too good."
        ]
    return []


def _faults(problem: Problem, schema: T.StructType, training: bool) -> dict[str, Column]:
    def unusable(name: str) -> Column:
        if isinstance(schema[name].dataType, T.FloatType | T.DoubleType):
            # Spark sorts NaN above infinity.
            return column(name).isNull() | (F.abs(column(name)) >= math.inf)
        return column(name).isNull()

    faults = {f"the label {problem.label!r} is null, NaN or infinite": unusable(problem.label)}
    for name in filter(None, (problem.options.weight, problem.fit_weight if training else None)):
        faults[f"the weight {name!r} is negative, null, NaN or infinite"] = unusable(name) | (column(name) < 0)
    for name in problem.features if problem.needs_complete_features else []:
        faults[f"the feature {name!r} is null, NaN or infinite, which MLlib refuses"] = unusable(name)
    return faults


def _scan(problem: Problem, data: DataFrame, role: str) -> _Census:
    """`role` is "data" or "holdout"."""
    faults = _faults(problem, data.schema, training=role == "data")
    invalid = reduce(or_, faults.values())
    counts = [F.count("*"), F.count_if(invalid), *map(F.count_if, faults.values())]
    texts = {}
    if not problem.task.has_classes:
        found = [list(row) for row in data.agg(*counts).collect()]
    else:
        grouped = data.groupBy(F.when(~invalid, column(problem.label)).alias("class")).agg(*counts)
        rows = grouped.withColumn("text", F.col("class").cast("string")).limit(MOST_CLASSES + 2).collect()
        kind = data.schema[problem.label].dataType
        texts = {_class_value(row[0], kind): row[-1] for row in rows if row[0] is not None}
        found = [list(row[1:-1]) for row in rows]
    if len(texts) > MOST_CLASSES:
        raise InputError(
            f"The label {problem.label!r} has over {MOST_CLASSES:,} classes, which is the limit. If it is a quantity, "
            "use task='regression'."
        )
    total, dropped, *by_cause = [sum(values) for values in zip(*found, strict=True)] or [0] * len(counts)
    causes = "; ".join(f"in {count:,}, {cause}" for cause, count in zip(faults, by_cause, strict=True) if count)
    if dropped and problem.options.on_invalid != "drop":
        raise InputError(
            f"The {role} has {counted(dropped, 'invalid row')} of {total:,}: {causes}. Correct them, or pass "
            "on_invalid='drop' to leave them out."
        )
    if total == dropped:
        raise InputError(f"The {role} has no valid rows{f' ({causes})' if causes else ''}. Check it and its filters.")
    if not dropped:
        return _Census(data, total, 0, [], texts)
    note = f"Dropped {counted(dropped, 'invalid row')} from the {role}: {causes}."
    return _Census(data.where(~invalid), total - dropped, dropped, [note], texts)


def _class_value(value: Any, kind: T.DataType) -> Any:
    """A class as the engine knows it. A float column's 0.1 is 0.1, though Spark hands it over as 0.10000000149."""
    return plain_value(float(str(np.float32(value))) if isinstance(kind, T.FloatType) else value)


def _target(problem: Problem, seen: list[Any]) -> Target:
    options, label = problem.options, problem.schema[problem.label]
    has = f"The label {problem.label!r} has"
    if len(seen) < 2:
        raise InputError(f"{has} only the class {seen[0]!r}, so there is nothing to learn. Check the data's filters.")

    def as_class(value: Any, option: str) -> Any:
        return _class_value(like_label(value, described(label), option), label.dataType)

    listed = [as_class(value, "classes") for value in options.classes or seen]
    if unlisted := [value for value in seen if value not in listed]:
        raise InputError(f"{has} {listing(unlisted)}, which classes= lacks. List every class.")
    if not problem.task.has_positive_class:
        return Target(tuple(listed), None)
    if len(seen) > 2:
        raise InputError(f"{has} {len(seen):,} classes ({listing(seen)}), not two. Use task='multiclass'.")
    if options.positive is None and seen not in ([0, 1], [-1, 1]):
        raise InputError(f"{has} the classes {listing(seen)}. Say which is positive, as in positive={seen[1]!r}.")
    positive = seen[1] if options.positive is None else as_class(options.positive, "positive")
    if positive not in seen:
        raise InputError(f"positive is {positive!r}, but the classes of {problem.label!r} are {listing(seen)}.")
    # MLlib's class 1 is the positive one, unless the label already says otherwise.
    classes = seen if seen == [0, 1] or positive == seen[1] else seen[::-1]
    return Target(tuple(classes), classes.index(positive))
