"""`check_split`: at most four scans of train and three of test, however many columns they have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._core.calendar import TICK, epoch_micros, parse_zone
from evalspark._core.errors import InputError, counted, listing
from evalspark._results.split_check import SplitCheck
from evalspark._spark.columns import column, find_field
from evalspark._spark.frames import as_spark
from evalspark._spark.times import TimeColumn
from evalspark._tasks import task_named
from evalspark.splits import _findings
from evalspark.splits._histograms import Axis, cut_points, histograms, is_comparable, is_timelike
from evalspark.splits._keys import KeyNames, key_names
from evalspark.splits._overlap import overlaps
from evalspark.splits._spark.keys import SparkKey
from evalspark.splits._spark.lookup import spare_names

_MOST_GUESSED_CLASSES = 20
_MOST_CLASSES = 20_000
[_IS_TEST] = spare_names(1)


def check_split(
    train: DataFrame,
    test: DataFrame,
    key: KeyNames = None,
    time: str | None = None,
    label: str | None = None,
    columns: str | Sequence[str] | None = None,
    *,
    task: str | None = None,
    timezone: str = "UTC",
) -> SplitCheck:
    """Look for the usual causes of misleading validation: too little data, leaks, and sides that differ.

    `key` names the unit that should be on one side only, and `time` the column by which train should come first.
    `columns` are the features to compare: by default every other number, text and boolean column. `task` says whether
    the label holds classes; without it, text, booleans and up to 20 whole numbers do.

    >>> check = es.check_split(spark.range(200), spark.range(190, 300), key="id", columns=[])
    >>> check.findings[["check", "value"]].values.tolist()
    [['shared_keys', 10.0], ['duplicate_rows', 10.0]]
    """
    sides = as_spark(train, "train"), as_spark(test, "test")
    has_classes = None if task is None else task_named(task).has_classes
    zone = parse_zone(timezone)
    names = _Names.find(*sides, key, time, label, columns)
    both = _stack(*sides, names)
    schema = both.schema
    when = TimeColumn.find(both, names.time, zone) if names.time else None
    compared = [schema[name] for name in names.compared if is_comparable(schema[name].dataType)]
    if names.label and names.label not in (field.name for field in compared):
        kind = schema[names.label].dataType.simpleString()
        raise InputError(f"The label column {names.label!r} is {kind}. Name a column of classes or numbers.")
    if names.label and has_classes is False and not isinstance(schema[names.label].dataType, T.NumericType):
        raise InputError(f"The label column {names.label!r} is not a number, as regression needs. Cast it.")
    is_test = column(_IS_TEST)
    keyed = SparkKey(both, names.key) if names.key else None
    survey = _survey(both, is_test, keyed, when, names.label)
    findings = [*_findings.one_sided(names.one_sided), *_findings.sizes(survey.train_rows, survey.test_rows)]
    if not survey.train_rows or not survey.test_rows:
        return SplitCheck(survey.train_rows, survey.test_rows, ["columns", "size"], findings)

    units = {"row": SparkKey(both, list(names.in_test))} | ({"key": keyed} if keyed else {})
    if names.content and len(names.content) < len(names.in_test):
        units["content"] = SparkKey(both, names.content)
    shared = overlaps(both, is_test, units)
    axes = [_axis(field, names.label, has_classes, survey) for field in compared]
    axes = cut_points(both.where(~is_test), axes, units["row"], shared["row"].train_units)
    later = None
    if when and survey.first_tested:
        # In UTC, because adding to a local time would lose track of a repeated hour.
        after = survey.first_tested.astimezone(parse_zone("UTC")) + TICK
        later = F.coalesce(*(clock.micros >= clock.reading(after) for clock in when.clocks()))
    counts, later_rows = histograms(both, is_test, axes, later, survey.train_rows, survey.test_rows)

    if keyed:
        findings += _findings.keys(shared["key"], ", ".join(names.key), survey.missing_keys)
    if when and survey.first_tested:
        findings += _findings.time_order(when.name, later_rows, survey.train_rows, survey.first_tested)
    distinct = {histogram.axis.field.name: histogram.distinct for histogram in counts}
    values = [distinct.get(name, math.inf) for name in names.content]
    findings += _findings.duplicates(shared["row"], shared.get("content"), values)
    findings += _findings.not_compared([name for name in names.compared if name not in distinct])
    shifts, differences = _findings.distributions(counts)
    ran = {
        "columns": True,
        "size": True,
        "class_size": any(axis.is_label and not axis.numeric for axis in axes),
        "duplicate_rows": True,
        "shared_keys": keyed,
        "time_order": when,
        "label_shift": names.label,
        "feature_shift": any(not axis.is_label for axis in axes),
        "unseen_categories": any(not axis.is_label and not axis.numeric for axis in axes),
    }
    checked = [name for name, did in ran.items() if did]
    return SplitCheck(survey.train_rows, survey.test_rows, checked, [*findings, *differences], shifts)


@dataclass(frozen=True)
class _Names:
    """The columns by their role, as train spells them."""

    in_test: dict[str, str]
    """For each column on both sides, test's spelling."""
    one_sided: list[str]
    key: list[str]
    time: str | None
    label: str | None
    features: list[str]
    content: list[str]
    """What a model sees of a row, and its label."""

    @classmethod
    def find(
        cls,
        train: DataFrame,
        test: DataFrame,
        key: KeyNames,
        time: str | None,
        label: str | None,
        columns: str | Sequence[str] | None,
    ) -> "_Names":
        ours, theirs = train.schema, test.schema
        spelt = {name.strip().lower() for name in theirs.names}
        common = [find_field(ours, name, "train") for name in ours.names if name.strip().lower() in spelt]
        in_test = {field.name: find_field(theirs, field.name, "test").name for field in common}
        if not in_test:
            raise InputError(f"train and test share no column: {listing(ours.names)} against {listing(theirs.names)}.")
        one_sided = [name for name in ours.names if name not in in_test]
        one_sided += [name for name in theirs.names if name not in in_test.values()]

        def on_both(name: str, role: str) -> str:
            found = find_field(ours, name, role).name
            if found not in in_test:
                raise InputError(f"The {role} column {name!r} is in train but not in test. Add it, or leave it out.")
            return found

        keys = [on_both(name, "key") for name in key_names(key)]
        time = None if time is None else on_both(time, "time")
        label = None if label is None else on_both(label, "label")
        if columns is None:
            content = [name for name in in_test if name not in keys]
            features = [name for name in content if name != time and not is_timelike(ours[name].dataType)]
        else:
            listed = columns if isinstance(columns, Sequence) and not isinstance(columns, str) else [columns]
            features = list(dict.fromkeys(on_both(name, "feature") for name in listed))
            content = list(dict.fromkeys([*features, *filter(None, [label])])) if features else []
        return cls(in_test, one_sided, keys, time, label, [name for name in features if name != label], content)

    @property
    def compared(self) -> list[str]:
        return [self.label, *self.features] if self.label else self.features


def _stack(train: DataFrame, test: DataFrame, names: _Names) -> DataFrame:
    """Both sides' shared columns in one frame, in which Spark widens numbers to a common type."""
    schemas = train.schema, test.schema
    firsts, seconds = [], []
    for ours, theirs in names.in_test.items():
        kinds = schemas[0][ours].dataType, schemas[1][theirs].dataType
        numbers = all(isinstance(kind, T.NumericType) for kind in kinds)
        blank = any(isinstance(kind, T.NullType) for kind in kinds)
        if not numbers and not blank and kinds[0].simpleString() != kinds[1].simpleString():
            raise InputError(
                f"The column {ours!r} is {kinds[0].simpleString()} in train and {kinds[1].simpleString()} in test, "
                "so its values cannot be matched. Cast one side, or drop the column."
            )
        # Without ANSI, Spark would round whole numbers to fit a float.
        widen = numbers and kinds.count(T.FloatType()) == 1
        firsts.append(column(ours).cast("double").alias(ours) if widen else column(ours))
        seconds.append(column(theirs))
    return train.select(*firsts, F.lit(False).alias(_IS_TEST)).union(test.select(*seconds, F.lit(True)))


@dataclass(frozen=True)
class _Survey:
    train_rows: int
    test_rows: int
    missing_keys: int
    first_tested: datetime | None
    label_values: int
    """An estimate."""
    fractional_label: bool


def _survey(
    both: DataFrame, is_test: Column, key: SparkKey | None, time: TimeColumn | None, label: str | None
) -> _Survey:
    clocks = time.clocks() if time else []
    labels = column(label) if label else F.lit(0)
    numbers = labels if label and isinstance(both.schema[label].dataType, T.NumericType) else F.lit(0)
    found = both.agg(
        F.count_if(~is_test).alias("train"),
        F.count_if(is_test).alias("test"),
        F.count_if(key.missing if key else F.lit(False)).alias("missing"),
        (time.audit() if time else F.lit(0)).alias("audit"),
        F.array(*(F.min(F.when(is_test, clock.micros)) for clock in clocks)).cast("array<long>").alias("first"),
        F.approx_count_distinct(labels).alias("labels"),
        F.count_if(F.nanvl(numbers.cast("double") % 1, F.lit(0.0)) != 0).alias("fractions"),
    ).collect()[0]
    if time:
        time.require_clean(found.audit)
    firsts = [clock.moment(micros) for clock, micros in zip(clocks, found.first, strict=True) if micros is not None]
    first = min(firsts, key=epoch_micros) if firsts else None
    return _Survey(found.train, found.test, found.missing, first, found.labels, found.fractions > 0)


def _axis(field: T.StructField, label: str | None, has_classes: bool | None, survey: _Survey) -> Axis:
    numeric = isinstance(field.dataType, T.NumericType) or is_timelike(field.dataType)
    if field.name != label:
        return Axis(field, numeric, is_label=False)
    if has_classes is None:
        numeric &= survey.fractional_label or survey.label_values > _MOST_GUESSED_CLASSES
    else:
        numeric = not has_classes
    if not numeric and survey.label_values > _MOST_CLASSES:
        raise InputError(
            f"The label column {field.name!r} has about {counted(survey.label_values, 'class')}, and the limit is "
            f"{_MOST_CLASSES:,}. For a number, cast it and pass task='regression'."
        )
    return Axis(field, numeric, is_label=True)
