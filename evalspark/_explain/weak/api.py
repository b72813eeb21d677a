"""`find_slices`."""

import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evalspark._core.bins import Bins
from evalspark._core.custom import Definition
from evalspark._core.errors import InputError
from evalspark._core.notes import Note, NoteKind
from evalspark._engine.job import Job
from evalspark._engine.opening import open_table, uses_of
from evalspark._explain.weak.candidates import require_few_crossings, with_bins
from evalspark._explain.weak.losses import for_one_loss
from evalspark._explain.weak.result import WeakSlices
from evalspark._explain.weak.search import SearchLimits, SliceSearch
from evalspark._tasks.options import parse_options
from evalspark._tasks.task import Options

_OWN_ARGUMENTS = ("data", "columns", "metric", "depth", "categories", "min_rows", "top")


def find_slices(
    data: Any,
    *,
    task: str,
    label: str | Sequence[str] | None = None,
    columns: Sequence[str | Bins],
    score: str | Sequence[str] | None = None,
    prediction: str | Sequence[str] | None = None,
    metric: str | None = None,
    depth: int = 2,
    categories: Sequence[str] = (),
    min_rows: int = 30,
    top: int = 10,
    quantiles: Mapping[float, str] | None = None,
    query: str | Sequence[str] | None = None,
    item: str | None = None,
    gain: str = "linear",
    empty_queries: str | None = None,
    relevant_from: float | None = None,
    unretrieved: str = "count",
    better: str = "higher",
    weight: str | None = None,
    count: str | None = None,
    scale: str | None = None,
    positive: Any = None,
    classes: Sequence[Any] | None = None,
    threshold: float | None = None,
    custom: Mapping[str, Definition] | None = None,
    costs: Mapping[str, float | str] | Sequence[Sequence[float]] | None = None,
    on_invalid: str = "error",
    confidence: float = 0.95,
    cluster: str | Sequence[str] | None = None,
    seed: int = 0,
    engine: str = "auto",
    title: str | None = None,
) -> WeakSlices:
    """Search columns and their crossings for the slices where a model does worst, in a few scans of the data.

    A slice is listed only if it is worse than the other rows by more than chance gives among so many candidates. The
    one that explains most of the excess loss with the fewest rows leads. One that a listed slice explains is dropped.

    Args:
        columns: The columns to search, or their `bins`. Numbers with more than 31 values are cut into fifths.
        metric: A mean of the rows' losses. By default the one that the options call for, and else log loss, error
            rate or squared error. With `costs` and no `threshold` it is the cost at the best threshold, which takes
            three more scans to find. For a binary score, `"calibration"` finds the slices whose share of positives
            differs from their mean score, in either direction.
        depth: How many columns one slice may name.
        categories: Those of the columns whose numbers are names, such as a store's, and so are never binned.
        min_rows: The fewest rows that a slice may have, or leave outside it.
        top: The most slices to list.
        confidence: A model that is equally good everywhere gets an empty table at least this often.

    The other arguments are those of `evaluate`.

    >>> random = np.random.default_rng(0)
    >>> rows = pd.DataFrame(random.integers(5, size=(20_000, 3)), columns=["a", "b", "c"]).assign(y=0.0)
    >>> rows["p"] = random.normal(size=20_000) * np.where((rows["a"] == 1) & (rows["c"] == 3), 2, 1)
    >>> found = es.find_slices(rows, task="regression", label="y", prediction="p", columns=["a", "b", "c"])
    >>> found.table["slice"].tolist()
    ['a=1 & c=3']
    """
    shared = {name: value for name, value in locals().items() if name not in _OWN_ARGUMENTS}
    options = _first_evaluation(columns, metric, **shared)
    if options.confidence is None:
        raise InputError("find_slices tests every slice, so it needs confidence, such as 0.95.")
    limits = SearchLimits(_count("depth", depth), _count("min_rows", min_rows), _count("top", top), options.confidence)
    require_few_crossings(len(options.slices), limits.depth)

    unbinned = _names(categories)
    uses = uses_of(options).binning_all_but(unbinned)
    table = open_table(data, uses, options.engine, has_sql=options.has_sql)
    notes = [Note(NoteKind.READING, wording) for wording in table.notes]
    # An empty cell has no mean, and is never tried.
    with np.errstate(all="ignore"):
        if (chosen := options.task.forecast_event) and metric == chosen.name and metric not in options.custom:
            # This first evaluation shows whether the scores are probabilities.
            options = replace(options, metrics=("brier",))
        else:
            options, chosen, remarks = for_one_loss(table, options, metric)
            notes += remarks
        Job.plan(table, options)  # Raises before any scan.
        job = Job.plan(table, with_bins(table, options, unbinned))
        return SliceSearch(job, chosen, limits, [*notes, *job.projection.notes]).run()


def _first_evaluation(columns: Any, metric: str | None, **shared: Any) -> Options:
    """The options of the evaluation that a search starts with, which slices by each column alone."""
    if not isinstance(metric, str | None):
        raise InputError(f"metric must be the name of one metric, not {metric!r}.")
    options = parse_options(**shared, slices=columns, metrics=metric, charts=False)
    if not options.slices or any(len(names) > 1 for names in options.slices):
        raise InputError("columns must be a list of column names or bins, as in ['a', 'b']. The search crosses them.")
    return options


def _names(categories: Any) -> list[str]:
    names = list(categories) if isinstance(categories, Collection) and not isinstance(categories, str) else [categories]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"categories must be a list of column names, not {categories!r}.")
    return names


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}.")
    return int(value)
