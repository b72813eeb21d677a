"""The second scan's sums for intervals.

A row's influence on a mean is its weight times its distance from that mean. The variance of the mean is the sum of
squared influences: of single rows where rows are independent, or of hashed groups of clusters where they are not.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from evalspark._kernels.losses import CALIBRATION_BINS, calibration, loss
from evalspark._kernels.rows import Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array
from evalspark._kernels.totals import Totals, join_tables, tally

Centres = dict[str, list[Any]]
"""For each quantity and model, the first scan's findings by slice that its influence is measured from."""


def add_spread(totals: Totals, rows: Rows, centres: Centres, groups: int) -> None:
    """`rows.cluster` holds group numbers below `groups`, or is None for independent rows."""
    sums = totals["sums"]
    ones = np.ones(rows.size)
    add_influences(
        sums, "weight", rows.slicings, [iter([rows.weighted(ones)] * len(rows.slicings))], rows.cluster, groups
    )
    for name, by_model in centres.items():
        influences = [_influences(name, rows, model, centre) for model, centre in enumerate(by_model)]
        add_influences(sums, name, rows.slicings, influences, rows.cluster, groups)
    if rows.classes:
        # Independent rows are paired through the champion's prediction, and clustered rows through their group.
        extra = rows.predictions[0] if rows.cluster is None else rows.cluster
        weight = rows.weight if rows.weight is None or rows.cluster is not None else np.square(rows.weight)
        for model, prediction in enumerate(rows.predictions):
            tables = [tally([each.dense_codes(), rows.label, prediction, extra], [weight]) for each in rows.slicings]
            totals["cells"][model] = join_tables(tables)


def add_influences(
    sums: dict[Any, Array],
    name: str,
    slicings: list[Slicing],
    influences: list[Iterator[Array]],
    group: Array | None,
    groups: int,
) -> None:
    """Add up each model's influences, of which there is an array for each slicing."""

    def add(key: tuple[int, str, str], values: Array) -> None:
        sums[key] = sums[key] + values if key in sums else values

    for slicing, *by_model in zip(slicings, *influences, strict=True):
        for model, influence in enumerate(by_model):
            if group is not None:
                add((model, name, "groups"), slicing.sum_by(group, groups, influence))
                continue
            add((model, name, "square"), slicing.sum(influence * influence))
            if model:
                add((model, name, "cross"), slicing.sum(influence * by_model[0]))


def _influences(name: str, rows: Rows, model: int, centre: Any) -> Iterator[Array]:
    if name == "r2":
        unexplained, mean = centre
        squared = loss("squared", rows, model)
        for each in rows.slicings:
            yield rows.weighted(squared - each.of_rows(unexplained) * np.square(rows.label - each.of_rows(mean)))
    elif name == "ece":
        ece, signs = centre
        bins, stated, happened = calibration(rows, model)
        for each in rows.slicings:
            sign = signs.ravel()[bins if each.codes is None else each.codes * CALIBRATION_BINS + bins]
            yield rows.weighted(sign * (happened - stated) - each.of_rows(ece))
    else:
        values = loss(name, rows, model)
        for each in rows.slicings:
            yield rows.weighted(values - each.of_rows(centre))
