"""The counts that add up from night to night, as metrics do not. History stores them in the shape of metrics."""

import numpy as np
import pandas as pd

from evalspark._nightly.history.records import COUNT_PREFIX, METRIC_COLUMNS
from evalspark._results.comparison import Comparison
from evalspark._results.evaluation import Evaluation


def summable_counts(result: Evaluation | Comparison | None) -> list[pd.DataFrame]:
    """A table for each model that has classes. With weights, a count is a sum of weights."""
    models = [result[name] for name in result.models] if isinstance(result, Comparison) else [result]
    return [_counts(model) for model in models if model is not None and model.classes]


def _counts(result: Evaluation) -> pd.DataFrame:
    described = [(each.name, each.values_json, each.rows, each.weight) for each in result._slices]
    slices = pd.DataFrame(described, columns=["slice", "slice_values", "rows", "weight"])
    by_class = pd.DataFrame(result._task.class_counts(result._tables)).groupby(["slice", "class"]).sum()
    positives, predicted, hits = (by_class[name] for name in ("weight", "predicted_weight", "hit_weight"))
    counts = pd.DataFrame({"positives": positives, "tp": hits, "fp": predicted - hits, "fn": positives - hits})
    if np.isnan(result._task.positives(result._tables, len(slices))).all():
        # A class has no row on a night that lacks it, so its true negatives would not add up.
        counts = counts.reset_index("class")
        counts["class"] = [str(result.classes[at]) for at in counts["class"]]  # type: ignore[index]
    else:
        # The positive class comes first, and the other's hits are its true negatives.
        both = counts.reindex(pd.MultiIndex.from_product([slices.index, (0, 1)]), fill_value=0.0)
        counts = both.xs(0, level=1).assign(tn=both["tp"].xs(1, level=1), **{"class": None})
    kept = counts[["class", "positives"]] if result._lacks_threshold else counts
    rows = kept.melt("class", var_name="metric", ignore_index=False).join(slices)
    rows = rows.assign(model=result.model, metric=COUNT_PREFIX + rows["metric"], method=None, note=None)
    return rows.reset_index(drop=True).reindex(columns=list(METRIC_COLUMNS))
