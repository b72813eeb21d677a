"""Lay a contest's scores out as the tables that results hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalspark._selection.contest import Entry, needs_pooling
from evalspark._selection.fits import PARTS, TEST, TRAIN
from evalspark._selection.folds import Folds
from evalspark._selection.ranking import spread, standard_error
from evalspark._selection.scoring import Score

# The share of distinct rows in a bootstrap sample, as Efron rounds it.
IN_BAG = 0.632


def fold_rows(entry: Entry, folds: Folds) -> list[dict[str, Any]]:
    return [
        {
            "fold": folds.names[fit.fold],
            "part": PARTS[part],
            "metric": metric,
            "value": score.value,
            "fit_seconds": fit.fit_seconds,
            "predict_seconds": fit.predict_seconds[part],
            "model_bytes": float(fit.model_bytes),
            "rows": score.rows,
            "baseline": score.baseline,
            "note": score.note,
        }
        for fit in (entry.fits if entry.error is None else [])
        for part in (TRAIN, TEST)
        for metric, score in entry.scores[fit.fold, part].items()
    ]


def summary_table(entry: Entry, folds: Folds, pooled: Mapping[str, Score]) -> pd.DataFrame:
    """A mean is NaN where any fold is: leaving out the folds that lack a class would bias it."""
    rows = []
    for metric in entry.metrics:
        for part in (TRAIN, TEST):
            values, mean = entry.values(metric, part), float(np.mean(entry.values(metric, part)))
            whole = pooled.get(metric) if part == TEST else None
            chosen = whole if whole and needs_pooling([entry], metric) else None
            rows.append(
                {
                    "metric": metric,
                    "part": PARTS[part],
                    "score": chosen.value if chosen else mean,
                    "mean": mean,
                    "std": spread(values),
                    "standard_error": error_of(entry, folds, metric, part, whole, pooled=bool(chosen)),
                    "min": float(np.min(values)),
                    "max": float(np.max(values)),
                    "folds": int(np.isfinite(values).sum()),
                    "baseline": chosen.baseline if chosen else mean_baseline(entry, metric, part),
                    "pooled": whole.value if whole else math.nan,
                }
            )
    return pd.DataFrame(rows)


def error_of(entry: Entry, folds: Folds, metric: str, part: int, whole: Score | None, pooled: bool) -> float:
    """From the spread of the folds or, where they give none, from the interval on all test rows."""
    if pooled or len(entry.fits) == 1:
        return whole.standard_error if whole else math.nan
    return standard_error(entry.values(metric, part), folds.independent)


def mean_baseline(entry: Entry, metric: str, part: int) -> float:
    return float(np.mean([score.baseline for score in entry.series(metric, part)]))


def bootstrap_table(summary: pd.DataFrame, apparent: Mapping[str, Score]) -> pd.DataFrame:
    tested = summary[summary["part"] == "test"]
    table = pd.DataFrame(
        {
            "metric": tested["metric"].to_numpy(),
            "apparent": [apparent[metric].value if apparent else math.nan for metric in tested["metric"]],
            "out_of_bag": tested["score"].to_numpy(),
        }
    )
    return table.assign(estimate_632=(1 - IN_BAG) * table["apparent"] + IN_BAG * table["out_of_bag"])


def costs_of(entry: Entry) -> dict[str, float]:
    """The mean over folds of what one fit took."""
    fits: Sequence[Any] = entry.fits if entry.error is None else []
    columns = {
        "fit_seconds": [fit.fit_seconds for fit in fits],
        "predict_seconds": [fit.predict_seconds[TEST] for fit in fits],
        "model_bytes": [fit.model_bytes for fit in fits],
    }
    return {name: float(np.mean(values)) if values else math.nan for name, values in columns.items()}
