"""Rows, label coverage and dropped rows, in the shape of metrics, for the gates that watch them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pyspark.sql import functions as F
from scipy import stats

from evalspark._api import evaluate
from evalspark._nightly.gate_config import COUNT_METRICS, Gate
from evalspark._nightly.records import METRIC_COLUMNS, OVERALL
from evalspark._nightly.window import LABELLED, WindowRows

_ZERO = "__evalspark_zero"


def count_metrics(
    gates: Sequence[Gate],
    window: WindowRows,
    metrics: pd.DataFrame,
    slices: Sequence[str | list[str]] | None,
    confidence: float,
) -> list[pd.DataFrame]:
    """A table for each count that a gate names: overall, and by slice if a gate asks for that."""
    watching = [gate for gate in gates if gate.metric in COUNT_METRICS]
    by_slice = {gate.metric for gate in watching if gate.slices}
    evaluated = metrics[metrics["class"].isna()].drop_duplicates("slice").set_index("slice")
    counts = evaluated[["slice_values"]].assign(present=window.rows, labelled=window.labelled)
    if slices and by_slice - {"rows"}:
        counts = _labels_by_slice(window, slices)
    counts["evaluated"] = evaluated["rows"].reindex(counts.index, fill_value=0)
    counts["usable"] = counts["present" if window.usable_rows == window.rows else "labelled"]

    reach = stats.norm.isf((1 - confidence) / 2)
    tables = []
    for metric in dict.fromkeys(gate.metric for gate in watching):
        part = counts if metric in by_slice else counts.loc[[OVERALL]]
        if metric == "rows":
            figures = _poisson(part["evaluated"], reach)
        elif metric == "label_coverage":
            figures = _wilson(part["labelled"], part["present"], reach)
        else:
            figures = _wilson(part["usable"] - part["evaluated"], part["usable"], reach)
        table = figures.assign(metric=metric, slice_values=part["slice_values"]).reset_index()
        tables.append(table.assign(**{"model": None, "class": None, "note": None}).reindex(columns=[*METRIC_COLUMNS]))
    return tables


def _labels_by_slice(window: WindowRows, slices: Sequence[str | list[str]]) -> pd.DataFrame:
    """One more scan. The engine does it, so that these slices have the very names that the metrics' have."""
    flags = window.everything.withColumns({LABELLED: F.col(LABELLED).cast("double"), _ZERO: F.lit(0.0)})
    found = evaluate(flags, task="regression", label=LABELLED, prediction=_ZERO, metrics=["mae"], slices=slices)
    shares = found.metrics.set_index("slice")
    labelled = (shares["value"] * shares["rows"]).round().astype("int64")
    return shares[["slice_values"]].assign(present=shares["rows"], labelled=labelled)


def _poisson(rows: pd.Series, reach: float) -> pd.DataFrame:
    half = reach * np.sqrt(rows)
    bounds = {"lower": (rows - half).clip(lower=0), "upper": rows + half, "method": "poisson"}
    return pd.DataFrame({"value": rows.astype(float), "rows": rows, **bounds})


def _wilson(hits: pd.Series, rows: pd.Series, reach: float) -> pd.DataFrame:
    share = hits / rows
    centre = (hits + reach**2 / 2) / (rows + reach**2)
    half = reach * np.sqrt(rows * share * (1 - share) + reach**2 / 4) / (rows + reach**2)
    bounds = {"lower": (centre - half).clip(0, share), "upper": (centre + half).clip(share, 1), "method": "wilson"}
    return pd.DataFrame({"value": share, "rows": rows, **bounds})
