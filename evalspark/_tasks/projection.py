"""Check the types of the columns that the options name, and choose the few that the scans read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from evalspark._core.bins import Bins
from evalspark._core.custom import MODELS_OWN, Formula, parameters_of, parts_of
from evalspark._core.errors import InputError
from evalspark._core.notes import Note
from evalspark._kernels.custom import CustomFunction
from evalspark._kernels.reducers.reducer import Reducer
from evalspark._kernels.spec import Model, Sizes, Spec
from evalspark._tasks.classification.class_order import check_names, label_indexes, names_of_scores
from evalspark._tasks.columns import DataColumn, find_column, like_label
from evalspark._tasks.custom import key_of
from evalspark._tasks.options import ModelColumns, Options
from evalspark._tasks.task import Task

Reading = Literal["values", "numbers", "arrays", "lists", "keys"]
# Matching items takes many times the memory that holds them, so their chunks are smaller.
_WORK_FOR_EACH_ITEM = 8


@dataclass(frozen=True)
class CustomColumn:
    """One custom metric's SQL, for one model."""

    metric: str
    sql: str
    placeholders: dict[str, str | float]
    """The column or number that `{score}` and its like stand for."""


@dataclass(frozen=True)
class Projection:
    """What a table feeds to a scan, under the names that the keys give. It adds `cluster`, each row's group."""

    columns: dict[str, DataColumn]
    custom: dict[str, CustomColumn]
    cluster: tuple[DataColumn, ...]
    seed: int
    notes: tuple[Note, ...] = ()
    """On how the columns were understood."""
    functions: dict[str, CustomFunction] = field(default_factory=dict)
    """Custom metrics in Python, whose arguments are among `columns`. Those in SQL are in `custom`."""

    def without_cluster(self) -> "Projection":
        return replace(self, cluster=())

    def only(self, names: Sequence[str]) -> "Projection":
        return Projection({name: self.columns[name] for name in names}, {}, (), self.seed)


class _Chooser:
    """Gives each column one projected name for each way in which it is read."""

    def __init__(self, available: Sequence[DataColumn]) -> None:
        self._available = available
        self._shared: dict[tuple[str, Reading], str] = {}
        self.chosen: dict[str, DataColumn] = {}
        self.edges: dict[str, tuple[float, ...]] = {}

    def add(self, name: str, role: str, reading: Reading) -> str:
        column = find_column(self._available, name, role)
        _require_readable(column, role, reading)
        if role in ("label", "weight", "count", "scale") and role not in self.chosen:
            alias = role
        else:
            alias = self._shared.setdefault((column.name, reading), f"c{len(self.chosen)}")
        self.chosen[alias] = column
        return alias

    def add_slice(self, name: str, bins: Bins | None) -> str:
        if bins is None:
            return self.add(name, "slice", "values")
        alias = self.add(name, "binned", "numbers")
        self.edges[alias] = tuple(map(self.chosen[alias].rounded, bins.edges or ()))
        return alias

    def add_model(self, model: ModelColumns, position: int, options: Options) -> Model:
        task = options.task
        scores: tuple[str, ...] = ()
        if model.scores:
            columns = [find_column(self._available, name, "score") for name in model.scores]
            arrays = len(columns) == 1 and (task.scores_each_class or columns[0].holds_arrays)
            scores = tuple(self.add(name, "score", "arrays" if arrays else "numbers") for name in model.scores)
        thresholds = tuple(self.chosen[alias].rounded(model.threshold) for alias in scores)
        predictions = tuple(self.add(name, "prediction", _reading_of_outcomes(task)) for name in model.predictions)
        if predictions and (task.has_classes or task.has_lists):
            _require_comparable(self.chosen["label"], self.chosen[predictions[0]])
        custom = {key: f"custom{position}_{index}" for index, key in enumerate(_expressions(options))}
        quantiles = {level: self.add(name, "quantile", "numbers") for level, name in model.quantiles.items()}
        return Model(scores, predictions, thresholds, custom, quantiles)


def plan_projection(
    available: Sequence[DataColumn], options: Options, sizes: Sizes, *, overall: bool = True
) -> tuple[Projection, Spec, Reducer]:
    """Without `overall`, the slices are evaluated but the table as a whole is not."""
    chooser = _Chooser(available)
    chosen = chooser.chosen
    options.task.check_label(find_column(available, options.label, "label"))
    labels = tuple(chooser.add(name, "label", _reading_of_outcomes(options.task)) for name in options.labels)
    for role, name in {"weight": options.weight, "count": options.count, "scale": options.scale}.items():
        if name is not None:
            chooser.add(name, role, "numbers")
    models = tuple(chooser.add_model(model, position, options) for position, model in enumerate(options.models))
    slicings: dict[frozenset[str], tuple[str, ...]] = {frozenset(): ()} if overall else {}
    for names in options.slices:
        aliases = tuple(dict.fromkeys(chooser.add_slice(name, options.bins.get(name)) for name in names))
        slicings.setdefault(frozenset(aliases), aliases)
    cluster = tuple(find_column(available, name, "cluster") for name in options.cluster)
    for column in cluster:
        _require_readable(column, "cluster", "keys")
    query = tuple(dict.fromkeys(chooser.add(name, "query", "keys") for name in options.query))

    label = options.task.column_of_classes(chosen["label"])
    classes = options.classes and tuple(like_label(value, label, "classes") for value in options.classes)
    indexes: dict[str, tuple[Any, ...]] = {}
    notes = []
    for model in models:
        scores = [chosen[alias] for alias in model.scores]
        if scores and not options.task.has_tags:
            notes += check_names(names_of_scores(scores), classes, label)
        # A predicted index is compared with the label as it stands, whatever the order of `classes`.
        if model.prediction and options.task.has_classes and _is_predicted_index(chosen[model.prediction]):
            indexes |= label_indexes(available, label, None)
        elif scores and scores[0].holds_arrays:
            indexes |= label_indexes(available, label, classes)
    by_alias = {chooser.add(name, "index", "numbers"): order for name, order in indexes.items()}

    names_of = {alias: column.name for alias, column in chosen.items()}
    cluster = cluster if options.confidence else ()
    if cluster:
        names_of["cluster"] = ", ".join(column.name for column in cluster)
    if options.task.has_lists:
        sizes = replace(sizes, chunk_bytes=sizes.chunk_bytes // _WORK_FOR_EACH_ITEM)
    spec = Spec(models, tuple(slicings.values()), names_of, sizes, by_alias, query, edges=chooser.edges, labels=labels)
    if options.task.has_tags:
        spec = replace(spec, has_tags=True, lists_tags=bool(classes) or options.task.has_tag_columns)
    projection = Projection(dict(chosen), {}, cluster, options.seed, tuple(notes))
    for model in models:
        for key, alias in model.custom.items():
            metric, formula = _expressions(options)[key]
            placeholders = _placeholders(model, spec, options)
            if isinstance(formula, str):
                projection.custom[alias] = CustomColumn(metric, formula, placeholders)
            else:
                projection.functions[alias] = _bound(metric, formula, placeholders, available, projection.columns)
    return projection, spec, options.task.reducer(options, label, classes)


def _bound(
    metric: str,
    function: Callable[..., Any],
    placeholders: dict[str, str | float],
    available: Sequence[DataColumn],
    projected: dict[str, DataColumn],
) -> CustomFunction:
    """The function with a column or a constant for each parameter. Its columns are added to `projected`."""
    columns, constants = {}, {}
    for parameter in parameters_of(function):
        if parameter in MODELS_OWN and parameter not in placeholders:
            known = ", ".join(placeholders)
            raise InputError(f"The custom metric {metric!r} takes {parameter}, but this model has only {known}.")
        given = placeholders.get(parameter, parameter)
        if isinstance(given, str):
            column = find_column(available, given, f"custom metric {metric}'s")
            columns[parameter] = f"argument{list(available).index(column)}"
            projected[columns[parameter]] = column
        else:
            constants[parameter] = given
    required = tuple(alias for parameter, alias in columns.items() if parameter in MODELS_OWN)
    return CustomFunction(metric, function, columns, constants, required)


def _expressions(options: Options) -> dict[str, tuple[str, Formula]]:
    """For each part of each custom metric, the metric's name and the part's formula."""
    return {
        key_of(name, part): (name, sql) for name, each in options.custom.items() for part, sql in parts_of(each).items()
    }


def _reading_of_outcomes(task: Task) -> Reading:
    return "lists" if task.has_lists else "values" if task.has_classes else "numbers"


def _is_predicted_index(column: DataColumn) -> bool:
    """MLlib's classifiers mark their predictions as nominal."""
    return column.attributes.get("type") == "nominal" and column.holds_numbers


def _placeholders(model: Model, spec: Spec, options: Options) -> dict[str, str | float]:
    roles = {"label": spec.labels, "score": model.scores, "prediction": model.predictions}
    known: dict[str, str | float] = {role: spec.names[own[0]] for role, own in roles.items() if len(own) == 1}
    if options.task.has_threshold and not model.predictions:
        known["threshold"] = model.threshold
    return known


def _require_readable(column: DataColumn, role: str, reading: Reading) -> None:
    described = f"The {role} column {column.name!r} has type {column.type_name}"
    hint = " If it holds the predicted class, pass it as prediction." if role == "score" else ""
    if reading in ("values", "keys") and not (column.holds_values or (reading == "keys" and column.holds_bytes)):
        raise InputError(f"{described}, but must hold text, numbers, booleans or dates. Derive such a column from it.")
    if reading == "arrays" and not column.holds_arrays:
        raise InputError(
            f"{described}, but a multiclass score is a Vector, an array of numbers or a list of columns.{hint}"
        )
    if reading == "lists" and not (column.items and column.items.holds_values and column.items.value_type is not bool):
        raise InputError(
            f"{described}, but must hold arrays of text or numbers. From an array of structs, select one field."
        )
    if reading == "numbers" and not column.holds_numbers:
        raise InputError(f"{described}, but must hold numbers. Cast it to double.{hint}")


def _require_comparable(label: DataColumn, prediction: DataColumn) -> None:
    # Spark gives a type even to arrays that are all empty, so the scan judges arrays by the items that they have.
    is_typed = label.items is None and prediction.items is None
    label, prediction = label.items or label, prediction.items or prediction
    if is_typed and (label.value_type is str) != (prediction.value_type is str):
        raise InputError(
            f"The label column {label.name!r} has type {label.type_name} but the prediction column "
            f"{prediction.name!r} has type {prediction.type_name}, so they can never be equal. Give both "
            "the same class values; after a StringIndexer, use the indexed label."
        )
    if label.kind_of_time and prediction.kind_of_time and label.kind_of_time != prediction.kind_of_time:
        raise InputError(
            f"The label column {label.name!r} holds {label.kind_of_time} but the prediction column "
            f"{prediction.name!r} holds {prediction.kind_of_time}, so they can never be equal. Cast both to one type."
        )
