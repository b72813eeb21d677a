"""The influences on a metric of all rows, added up by the slice that each row is in.

A slice's own metric says nothing of this. A row's influence on the AUC of all rows, say, depends on the rows of other
slices too. The sums tell how that AUC would move if the slice grew, and how much noise the slice's rows bring to it.
"""

from __future__ import annotations

import numpy as np

from evalspark._kernels.influences import InfluenceFunction
from evalspark._kernels.rows import Rows, of_one
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array
from evalspark._kernels.state.totals import Totals

OUTCOMES = 4
WEIGHTS = ""
"""The name under which the weights themselves are added up. No metric has it."""


def attributed(
    influence: Array, slicings: list[Slicing], outcome: Array, weight: Array | None, count: Array | None
) -> Array:
    """By slice and outcome: the sum of the influences, of their products with the weights, and of their squares."""
    single = of_one(influence, count)
    summands = influence, single if weight is None else single * weight, single * influence
    by_slicing = [
        [each.sum_cells(each.cells(outcome, OUTCOMES), OUTCOMES, values) for values in summands] for each in slicings
    ]
    return np.asarray(np.moveaxis(np.sum(by_slicing, axis=0), 0, -1))


def add_attribution(totals: Totals, rows: Rows, functions: dict[str, list[InfluenceFunction]], outcome: Array) -> None:
    """For the first model. The first slicing must be that of all rows."""
    overall = {name: next(own[0].influences(rows.models[0], rows.slicings)) for name, own in functions.items()}
    for name, values in {WEIGHTS: np.ones(rows.size), **overall}.items():
        totals.attribution[name] = attributed(rows.weighted(values), rows.slicings, outcome, rows.weight, rows.count)
