"""Rows, label coverage and dropped rows, in the shape of metrics, for the gates that watch them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalspark._api import evaluate
from evalspark._engine.labels import LABELLED, ZERO
from evalspark._inference.quantiles import normal_quantile
from evalspark._inference.wilson import wilson
from evalspark._nightly.config import NightlyConfig
from evalspark._nightly.gates.config import COUNT_METRICS, Gate
from evalspark._nightly.history.records import OVERALL
from evalspark._nightly.window import WindowRows

_NO_TEXT = dict.fromkeys(["model", "class", "note", "note_kind", "no_interval"])


def count_metrics(
    gates: Sequence[Gate],
    window: WindowRows,
    metrics: pd.DataFrame | None,
    config: NightlyConfig,
    slices: list[Any],
    confidence: float,
) -> list[pd.DataFrame]:
    """A table for each count that a gate names: overall, and by slice if a gate asks for that.

    `slices` are those that `metrics` was evaluated by, with the edges of any bins. A provisional run has no `metrics`,
    and all its predictions count as rows.
    """
    watching = [gate for gate in gates if gate.metric in COUNT_METRICS]
    by_slice = {gate.metric for gate in watching if gate.slices}
    if metrics is None:
        evaluated = pd.DataFrame({"slice_values": "{}", "rows": window.rows}, pd.Index([OVERALL], name="slice"))
    else:
        evaluated = metrics[metrics["class"].isna()].drop_duplicates("slice").set_index("slice")
    counts = evaluated[["slice_values"]].assign(present=window.rows, labelled=window.labelled)
    if slices and (by_slice if metrics is None else by_slice - {"rows"}):
        counts = _labels_by_slice(window, slices)
    counts["evaluated"] = (
        counts["present"] if metrics is None else evaluated["rows"].reindex(counts.index, fill_value=0)
    )
    counts["usable"] = counts["labelled" if config.skips_unlabelled else "present"]
    return count_tables(watching, counts, confidence)


def count_tables(gates: Sequence[Gate], counts: pd.DataFrame, confidence: float) -> list[pd.DataFrame]:
    """`counts` has a row for each slice: its `slice_values`, and rows `present`, `labelled`, `usable`, `evaluated`."""
    reach, by_slice = normal_quantile(confidence), {gate.metric for gate in gates if gate.slices}
    tables = []
    for metric in dict.fromkeys(gate.metric for gate in gates if gate.metric in COUNT_METRICS):
        part = counts if metric in by_slice else counts.loc[[OVERALL]]
        if metric == "rows":
            figures = _poisson(part["evaluated"], reach)
        elif metric == "label_coverage":
            figures = _share(part["labelled"], part["present"], reach)
        else:
            figures = _share(part["usable"] - part["evaluated"], part["usable"], reach)
        tables.append(figures.assign(metric=metric, slice_values=part["slice_values"], **_NO_TEXT).reset_index())
    return tables


def with_counts(metrics: pd.DataFrame, counts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    types = metrics.dtypes.to_dict()
    return pd.concat([metrics, *(table.reindex(columns=types).astype(types) for table in counts)], ignore_index=True)


def _labels_by_slice(window: WindowRows, slices: list[Any]) -> pd.DataFrame:
    """One more scan. The engine does it, so that these slices have the very names that the metrics' have.

    The mean absolute error of predicting 0 for a flag is the share of rows that have it.
    """
    found = evaluate(
        window.everything, task="regression", label=LABELLED, prediction=ZERO, metrics="mae", slices=slices
    )
    shares = found.metrics.set_index("slice")
    labelled = (shares["value"] * shares["rows"]).round().astype("int64")
    return shares[["slice_values"]].assign(present=shares["rows"], labelled=labelled)


def _poisson(rows: pd.Series, reach: float) -> pd.DataFrame:
    half = reach * np.sqrt(rows)
    bounds = {"lower": (rows - half).clip(lower=0), "upper": rows + half, "method": "poisson"}
    return pd.DataFrame({"value": rows.astype(float), "rows": rows, **bounds})


def _share(hits: pd.Series, rows: pd.Series, reach: float) -> pd.DataFrame:
    lower, upper = wilson(hits / rows, rows, reach)
    return pd.DataFrame({"value": hits / rows, "rows": rows, "lower": lower, "upper": upper, "method": "wilson"})
