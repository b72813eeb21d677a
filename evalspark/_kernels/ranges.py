"""Summarise one range: a row of numbers for each of its segments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from evalspark._kernels.curves import curve_points, decile_gains, hull_points, median_part, score_histogram
from evalspark._kernels.plan import Plan
from evalspark._kernels.rank_statistics import measure
from evalspark._kernels.segments import Segment, Side, Steps, segments
from evalspark._kernels.spec import Array

SegmentTable = dict[str, Array]
"""Arrays with a row for each segment, except `points` and `hull`, whose rows start with their lane."""

Placements = dict[str, list[Array]]
"""For each statistic and side, the placements of the entries in the order that they arrived."""


def summarise_range(pieces: list[dict[str, Any]], source: int, plan: Plan) -> tuple[SegmentTable, Placements]:
    rows: dict[str, list[Any]] = defaultdict(list)
    returned: Placements = defaultdict(list)
    sizes = [sum(len(piece["sides"][side][0]["key"]) for piece in pieces) for side in (0, 1)]
    for segment in segments(pieces, squares=plan.squares and bool(plan.needs.ranks), traced=bool(plan.homes)):
        lane = source * len(plan.slices) + segment.slice
        rows["lane"].append(lane)
        rows["weight"].append([side.own for side in segment.sides])
        if plan.needs.medians:
            rows["median"].append([median_part(side) for side in segment.sides])
            continue
        steps = Steps(segment)
        for name in plan.needs.ranks:
            numbers, place = measure(name, steps)
            rows[name].append(numbers)
            if not plan.needs.intervals:
                continue
            placements = place()
            rows[f"{name} spread"].append(
                [_spread(*pair, plan.groups) for pair in zip(segment.sides, placements, strict=True)]
            )
            if plan.homes:
                returned[name] = returned[name] or [
                    np.empty(n, p.dtype) for n, p in zip(sizes, placements, strict=True)
                ]
                for side, values, target in zip(segment.sides, placements, returned[name], strict=True):
                    target[side.origin] = values
        if plan.groups:
            rows["groups"].append([np.bincount(_groups(side), side.weight, plan.groups) for side in segment.sides])
        elif plan.squares:
            rows["square"].append(
                [len(side.key) if side.square is None else side.square.sum() for side in segment.sides]
            )
        if plan.curve_points is not None:
            _add_curves(rows, segment, steps, lane, source, plan)
    table = {
        name: np.concatenate(each) if name in ("points", "hull") else np.array(each) for name, each in rows.items()
    }
    return table, dict(returned)


def _groups(side: Side) -> Array:
    assert side.group is not None
    return side.group


def _spread(side: Side, placements: Array, groups: int) -> Array:
    """Each group's weighted placements, or for independent rows the sums of w²p and w²p²."""
    values = placements.astype(np.float64, copy=False)
    if groups:
        return np.bincount(_groups(side), values if side.weight is None else values * side.weight, groups).astype(float)
    weighted = values if side.square is None else values * side.square
    return np.array([weighted.sum(), weighted @ values])


def _add_curves(rows: dict[str, list[Any]], segment: Segment, steps: Steps, lane: int, source: int, plan: Plan) -> None:
    assert plan.curve_points is not None
    rows["points"].append(np.insert(curve_points(segment, int(plan.curve_points[segment.slice])), 0, lane, axis=1))
    if plan.spec.task == "binary":
        rows["hull"].append(np.insert(hull_points(segment, steps), 0, lane, axis=1))
        rows["gains"].append(decile_gains(steps))
        rows["histogram"].append(score_histogram(segment, plan.score_edges[source]))


def join_ranges(tables: Iterable[SegmentTable]) -> SegmentTable:
    """Join tables that are in the order of their ranges, and sort the result by lane."""
    filled = [table for table in tables if table]
    joined = {name: np.concatenate([table[name] for table in filled]) for name in filled[0]}
    order = np.argsort(joined["lane"], kind="stable")
    return {
        name: values[np.argsort(values[:, 0], kind="stable") if name in ("points", "hull") else order]
        for name, values in joined.items()
    }
