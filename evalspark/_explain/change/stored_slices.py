"""Part a change with no rows at hand, from the slices of two evaluations."""

import json

import numpy as np
import pandas as pd

from evalspark._explain.change.result import Breakdown, Change, ChangeHeader
from evalspark._explain.change.steps import Mixture, Waypoints, shared_shares
from evalspark._results.slices import OVERALL
from evalspark._tasks.metric import Metric


def from_stored_slices(before: pd.DataFrame, after: pd.DataFrame, metric: Metric) -> Change | None:
    """Each side has the rows of `Evaluation.metrics` for this metric. The result has no intervals.

    None if the slices do not determine the answer: the metric is no mean over rows, or the sides share no slice.
    """
    if not metric.is_row_mean:
        return None
    earlier, later = (_by_slicing(side) for side in (before, after))
    overall = [float(side.loc[side["slice"] == OVERALL, "value"].iloc[0]) for side in (before, after)]
    breakdowns = [
        _breakdown([earlier[columns], slices], overall, metric)
        for columns, slices in later.items()
        if columns in earlier and slices.index.isin(earlier[columns].index).any()
    ]
    return Change._of(ChangeHeader(metric.name, metric.better), breakdowns) if breakdowns else None


def _by_slicing(side: pd.DataFrame) -> dict[tuple[str, ...], pd.DataFrame]:
    """The slices that have some weight, indexed by name."""
    slices = side[(side["slice"] != OVERALL) & (side["weight"] > 0)].drop_duplicates("slice").set_index("slice")
    columns = [tuple(json.loads(values)) for values in slices["slice_values"]]
    return {wanted: slices[[each == wanted for each in columns]] for wanted in dict.fromkeys(columns)}


def _breakdown(sides: list[pd.DataFrame], overall: list[float], metric: Metric) -> Breakdown:
    values_by_name = sides[0]["slice_values"].to_dict() | sides[1]["slice_values"].to_dict()
    before, after = (
        _mixture(side.reindex(list(values_by_name)), value, metric) for side, value in zip(sides, overall, strict=True)
    )
    shares = shared_shares(before, after)
    steps = Waypoints(before, before.with_shares(shares), after.with_shares(shares), after)
    return Breakdown([json.loads(values) for values in values_by_name.values()], steps)


def _mixture(slices: pd.DataFrame, overall: float, metric: Metric) -> Mixture:
    rows, weight = (np.nan_to_num(slices[name].to_numpy(float)) for name in ("rows", "weight"))
    shares = weight / weight.sum()
    return Mixture(overall, slices["value"].to_numpy(float), rows, shares, shares, bool(metric.root_of))
