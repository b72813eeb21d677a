"""Fit scikit-learn-style estimators and predict with them, in a worker process or a Spark task."""

import io
import pickle
import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evalspark._kernels.arrow import encode, is_array, joined

Dump = Callable[[Any, Any], None]
Outcome = tuple[int, dict[str, Any]]
"""A request's number, and the fields of its `Fit` that are now known."""


class Target(NamedTuple):
    """What is predicted. `classes` is empty for regression, and `positive` is an index, for binary tasks only."""

    classes: tuple[Any, ...]
    positive: int | None


class Categories(NamedTuple):
    """pandas' category dtype as plain values, which any version of pandas can read."""

    values: list[Any]
    ordered: bool


class Features(NamedTuple):
    """The columns to learn from, under the user's names."""

    names: Sequence[str]
    categories: Mapping[str, Categories]
    times: Mapping[str, pa.DataType]
    """The unit and zone of each column of times in the user's frame. Spark has only its own."""


class FitRequest(NamedTuple):
    """One fit to make. `train` and `test` are packed positions."""

    number: int
    estimator: bytes
    weight_parameter: str | None
    train: bytes
    test: bytes
    predict: bool
    return_model: bool


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(blob: bytes | NDArray[np.uint8]) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(blob)).read_all()


def pack_positions(positions: NDArray[np.integer[Any]]) -> bytes:
    """The steps from one position to the next are mostly 1, so they compress well."""
    return zlib.compress(np.diff(positions, prepend=0).astype(np.int32).tobytes(), 1)


def unpack_positions(packed: bytes) -> NDArray[np.int32]:
    return np.cumsum(np.frombuffer(zlib.decompress(packed), np.int32), dtype=np.int32)


def feature_frame(table: pa.Table, features: Features) -> pd.DataFrame:
    """The table's first columns as the features, with an array spread over name_0, name_1 and so on."""
    parts = []
    for name, values in zip(features.names, table.columns, strict=False):
        if name in features.categories:
            parts.append(pd.Series(_categorical(values, features.categories[name]), name=name))
        elif is_array(values.type):
            widths = np.unique(values.combine_chunks().value_lengths().fill_null(0).to_numpy())
            if len(widths) != 1:
                raise ValueError(f"the arrays in {name!r} are null or differ in length ({widths[0]} to {widths[-1]})")
            matrix = values.combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(values), widths[0])
            parts.append(pd.DataFrame(matrix).add_prefix(f"{name}_"))
        else:
            parts.append(values.cast(features.times.get(name, values.type), safe=False).to_pandas().rename(name))
    return pd.concat(parts, axis=1)


def _categorical(values: pa.ChunkedArray, categories: Categories) -> pd.Categorical:
    """The column as the user had it. A value that only the holdout has becomes a further category."""
    codes, distinct = encode(joined(values))
    # Arrow holds intervals and periods as text.
    is_text = distinct.type in (pa.string(), pa.large_string())
    positions = {str(value) if is_text else value: index for index, value in enumerate(categories.values)}
    known = len(positions)
    found = [-1 if value is None else positions.setdefault(value, len(positions)) for value in distinct.to_pylist()]
    values = [*categories.values, *list(positions)[known:]]
    return pd.Categorical.from_codes(np.array(found)[codes], values, categories.ordered)


def answers(model: Any, features: pd.DataFrame, target: Target) -> tuple[str, dict[str, pa.Array]]:
    """The kind of score that the model gives, and its `estimate` (a number, or a class's index) and `score`."""
    if not target.classes:
        return "none", {"estimate": pa.array(_finite(model.predict(features), "prediction").reshape(len(features)))}
    chances = _finite(model.predict_proba(features), "probability") if hasattr(model, "predict_proba") else None
    if chances is not None and _predicts_likeliest_class(model):
        predicted = _positions(model.classes_, target)[chances.argmax(axis=1)]
    else:
        predicted = _positions(np.asarray(model.predict(features)).reshape(len(features)), target)
    columns = {"estimate": pa.array(predicted.astype(np.float64))}
    if chances is not None:
        # A model knows only the classes that it trained on. The others get probability 0.
        aligned = np.zeros((len(features), len(target.classes)))
        aligned[:, _positions(model.classes_, target)] = chances
        if target.positive is not None:
            return "probability", columns | {"score": pa.array(aligned[:, target.positive])}
        offsets = np.arange(0, aligned.size + 1, aligned.shape[1], dtype=np.int32)
        return "probability", columns | {"score": pa.ListArray.from_arrays(offsets, aligned.ravel())}
    if target.positive is not None and hasattr(model, "decision_function"):
        margin = _finite(model.decision_function(features), "score").reshape(len(features))
        towards_positive = _positions(model.classes_, target)[-1] == target.positive
        return "margin", columns | {"score": pa.array(margin if towards_positive else -margin)}
    return "none", columns


def _predicts_likeliest_class(model: Any) -> bool:
    """These ensembles are slow to predict, and their `predict` would only work out the probabilities again."""
    kind = type(model.steps[-1][1] if hasattr(model, "named_steps") else model)
    ensembles = ("RandomForestClassifier", "ExtraTreesClassifier", "HistGradientBoostingClassifier")
    # A subclass, of the ensemble or of the pipeline, may have a threshold of its own.
    return kind.__name__ in ensembles and all(each.__module__.startswith("sklearn.") for each in (kind, type(model)))


def _finite(values: Any, what: str) -> NDArray[np.float64]:
    numbers = np.asarray(values, dtype=np.float64)
    if bad := int((~np.isfinite(numbers)).reshape(len(numbers), -1).any(axis=1).sum()):
        raise ValueError(f"the model's {what} is NaN or infinite for {bad:,} of {len(numbers):,} rows")
    return numbers


def _positions(values: Any, target: Target) -> NDArray[np.intp]:
    inverse, distinct = pd.factorize(np.asarray(values), use_na_sentinel=False)
    classes: Any = target.classes
    if distinct.dtype == np.float32:
        # Some libraries keep their classes in single precision, where 0.1 is another number.
        classes = [float(np.float32(value)) if isinstance(value, float) else value for value in classes]
    position = {value: index for index, value in enumerate(classes)}
    for value in distinct.tolist():
        if value not in position:
            raise ValueError(f"the model predicts {value!r}, which is not a class of the label. Is it a classifier?")
    return np.array([position[value] for value in distinct.tolist()], np.intp)[np.asarray(inverse, np.intp)]


class _Counter:
    """A file that only counts, so that measuring a model does not double the memory that it takes."""

    size = 0

    def write(self, data: bytes) -> None:
        self.size += memoryview(data).nbytes


def carry_out(
    rows: bytes | NDArray[np.uint8], features: Features, target: Target, dump: Dump, request: FitRequest
) -> Outcome:
    """Make a fit. `rows` has the features, then `label` and perhaps `weight`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            outcome = _fit(request, from_bytes(rows), features, target, dump)
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
    said = {f"{w.category.__name__}: {w.message}" for w in caught if issubclass(w.category, UserWarning)}
    return request.number, outcome | {"warnings": sorted(said)}


def fit_batches(
    batches: Iterable[pa.RecordBatch], requests: Sequence[FitRequest], work: Callable[[FitRequest], Outcome]
) -> Iterator[pa.RecordBatch]:
    """Carry out the requests whose positions arrive."""
    for batch in batches:
        for position in batch.column(0).to_pylist():
            yield pa.record_batch([pa.array([pickle.dumps(work(requests[position]))], pa.binary())], names=["blob"])


def _fit(request: FitRequest, table: pa.Table, features: Features, target: Target, dump: Dump) -> dict[str, Any]:
    train, test = unpack_positions(request.train), unpack_positions(request.test)
    if not len(train):
        raise ValueError("no rows are left to train on")
    # Converting before taking rows gives a column the same type in every fold, whichever holds its nulls.
    frame = feature_frame(table, features)
    label = table["label"].to_numpy()[train]
    extra = {request.weight_parameter: table["weight"].to_numpy()[train]} if request.weight_parameter else {}
    model = pickle.loads(request.estimator)
    started = time.perf_counter()
    model.fit(_take(frame, train), np.array(target.classes)[label] if target.classes else label, **extra)
    outcome: dict[str, Any] = {"fit_seconds": time.perf_counter() - started, "predictions": {}, "predict_seconds": {}}

    for part, chosen in enumerate((train, test)):
        if request.predict and len(chosen):
            started = time.perf_counter()
            outcome["score_kind"], columns = answers(model, _take(frame, chosen), target)
            outcome["predict_seconds"][part] = time.perf_counter() - started
            outcome["predictions"][part] = to_bytes(pa.table({"row": chosen, **columns}))
    if not outcome["predictions"]:
        outcome["score_kind"], _ = answers(model, _take(frame, train[:1]), target)
    if request.return_model:
        stream = io.BytesIO()
        dump(model, stream)
        return outcome | {"model": stream.getvalue(), "model_bytes": stream.tell()}
    counter = _Counter()
    dump(model, counter)
    return outcome | {"model_bytes": counter.size}


def _take(features: pd.DataFrame, rows: NDArray[np.int32]) -> pd.DataFrame:
    taken = features.take(rows)
    taken.index = pd.RangeIndex(len(rows))  # reset_index would copy the rows again.
    return taken


def beside_carried(
    packed: Iterable[tuple[int, bytes]], carried: pa.Table, class_texts: Sequence[str], names: Sequence[str]
) -> pa.Table:
    """Pairs of a group and its packed predictions become a row for each prediction, after the columns that score it.

    The first of those is the label. A class's position becomes the class, in the label's type.
    """
    tables = [(group, from_bytes(blob)) for group, blob in packed]
    groups = np.repeat([group for group, _ in tables], [len(table) for _, table in tables]).astype(np.int32)
    rows, estimate, *score = pa.concat_tables([table for _, table in tables]).combine_chunks().columns
    if class_texts:
        estimate = pa.array(class_texts, pa.string()).cast(carried.column(0).type).take(estimate.cast(pa.int32()))
    return pa.table([*carried.take(rows).columns, estimate, *score, groups], names=names)


def unpack_batches(
    batches: Iterable[pa.RecordBatch], carried: bytes, class_texts: Sequence[str], names: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """`beside_carried` for batches of such pairs."""
    for batch in filter(len, batches):
        packed = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        yield from beside_carried(packed, from_bytes(carried), class_texts, names).to_batches(max_chunksize=65_536)


def predict_batches(
    batches: Iterable[pa.RecordBatch], model: bytes, features: Features, target: Target, names: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Replace each batch's first columns, the features, with a fitted model's answers at the end."""
    fitted = pickle.loads(model)
    for batch in batches:
        if batch.num_rows:
            _, columns = answers(fitted, feature_frame(pa.Table.from_batches([batch]), features), target)
            yield pa.record_batch([*batch.columns[len(features.names) :], *columns.values()], names=names)
