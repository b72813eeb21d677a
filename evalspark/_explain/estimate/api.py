"""`estimate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evalspark._core.bins import Bins, parse_slices, spelt_slices
from evalspark._core.errors import InputError
from evalspark._core.names import name_key
from evalspark._engine.opening import TableRequest, open_tables, uses_of
from evalspark._explain.estimate.result import Estimation
from evalspark._explain.estimate.scans import estimated
from evalspark._tasks.options import parse_options
from evalspark._tasks.task import Options

METRICS = ("roc_auc", "f1", "precision", "recall", "average_precision", "accuracy")


def estimate(
    current: Any,
    *,
    reference: Any,
    task: str,
    label: str,
    score: str | Sequence[str],
    prediction: str | None = None,
    threshold: float | None = None,
    positive: Any = None,
    classes: Sequence[Any] | None = None,
    weight: str | None = None,
    count: str | None = None,
    metrics: str | Sequence[str] | None = None,
    slices: Sequence[str | Bins | Sequence[str | Bins]] | None = None,
    parts: str | Bins | None = None,
    on_invalid: str = "error",
    confidence: float = 0.95,
    engine: str = "auto",
    title: str | None = None,
) -> Estimation:
    """Estimate a binary model's metrics on rows that have no labels yet, overall and for up to 1,000 slices.

    An isotonic map from score to outcome is fitted on the reference, and each current row counts as that share of a
    positive. So it assumes that a score still means what it did: it follows a change in the traffic, and cannot see one
    in the outcomes. A range comes from how wrong the estimate was on held-out parts of the reference, and from chance.

    Args:
        current: The rows to estimate for, in any form that `evaluate` takes. A label among them is not read.
        reference: Rows with labels that the same model scored, and that it was not trained on.
        task: "binary".
        metrics: Any that `evaluate` gives with no costs. By default ROC AUC, F1, precision, recall, average precision
            and accuracy.
        parts: The column of the reference, or its `bins`, whose values are held out in turn. Give periods as long as
            the current one, such as days, and the ranges allow for how those differ. By default ten random parts.
        confidence: The level of the ranges.

    The other arguments are those of `evaluate`.

    >>> random = np.random.default_rng(0)
    >>> p = random.random(20_000)
    >>> labelled, today = {"p": p, "y": random.random(20_000) < p}, {"p": random.uniform(0.3, 0.7, 5_000)}
    >>> found = es.estimate(today, reference=labelled, task="binary", label="y", score="p", metrics="roc_auc")
    >>> found.table[["metric", "slice", "value", "reference"]].round(1)
        metric    slice  value  reference
    0  roc_auc  overall    0.6        0.8
    """
    given = {name: value for name, value in locals().items() if name not in ("current", "reference")}
    options, by_part = estimate_options(**given)
    tables = open_tables(requests(current, reference, options, by_part), engine)
    # An undefined figure is NaN by design, and gets a note.
    with np.errstate(all="ignore"):
        return estimated(tables[0], tables[1], options, by_part, float(confidence))


def estimate_options(
    parts: Any = None, metrics: Any = None, confidence: Any = 0.95, **given: Any
) -> tuple[Options, Options | None]:
    """The options that evaluate the reference, and those that evaluate each of its parts."""
    if given["task"] != "binary" or given.get("score") is None or confidence is None:
        raise InputError("An estimate needs a binary task, a score column and a confidence for its ranges.")
    given |= {"metrics": METRICS if metrics is None else metrics, "charts": True}
    options = replace(parse_options(**given, confidence=confidence), confidence=None)
    if parts is None:
        return options, None
    [columns], bins = parse_slices([parts])
    if len(columns) > 1 or any(name_key(name) == name_key(columns[0]) for names in options.slices for name in names):
        raise InputError("parts must be one column that is not among the slices, such as the day.")
    slices = spelt_slices([columns + names for names in ((), *options.slices)], options.bins | bins)
    given["slices"] = slices
    return options, parse_options(**given)


def requests(current: Any, reference: Any, options: Options, by_part: Options | None) -> list[TableRequest]:
    return [
        TableRequest(current, uses_of(replace(options, labels=())), "the current data"),
        TableRequest(reference, uses_of(by_part or options), "the reference data"),
    ]
