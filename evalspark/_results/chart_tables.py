"""Summaries to the tables that a result's curves and charts are read from."""

import numpy as np

from evalspark._inference.calibration import observed_interval
from evalspark._inference.intervals import interval
from evalspark._inference.variance import Spread
from evalspark._kernels.histograms import Grid
from evalspark._kernels.losses import CALIBRATION_EDGES
from evalspark._kernels.ranks.curves import DECILES, upper_hull
from evalspark._kernels.spec import Array
from evalspark._results.tables import Columns, flattened
from evalspark._tasks.binary.metrics import CALIBRATION_RATIO
from evalspark._tasks.evidence import Evidence


def chart_tables(e: Evidence, spread: Spread | None) -> dict[str, Columns]:
    needs, made = e.found.needs, {}
    if needs.histograms:
        made.update(_regression(e))
    if needs.curves:
        made.update(points=_points(e, e.found.sort.points), calibration=_calibration(e))
    if needs.thresholds:
        made.update(
            hull=_hull(e), lift=_lift(e), scores=_scores(e), calibration_deciles=_calibration_deciles(e, spread)
        )
    if needs.thresholds and spread:
        ratio = interval(CALIBRATION_RATIO, CALIBRATION_RATIO.formula(e), spread)
        made["calibration_ratio"] = flattened(e.found.weight > 0, lower=ratio.lower, upper=ratio.upper)
    return made


def _points(e: Evidence, rows: Array) -> Columns:
    model, position, slices = np.unravel_index(rows[:, 0].astype(np.intp), e.found.plan.lane_shape)
    own = np.flatnonzero(model == e.model)
    own = own[np.argsort(slices[own], kind="stable")]
    tp, fp = rows[own, 2:].T / e.found.weight_scale
    return {"slice": slices[own], "class": position[own], "threshold": rows[own, 1], "tp": tp, "fp": fp}


def _hull(e: Evidence) -> Columns:
    """Each segment sent its own hull, so only a slice of several segments has more points to lose."""
    points = _points(e, e.found.sort.hull)
    segments = e.of_lanes(np.bincount(e.found.sort.lanes.lane, minlength=e.found.sort.lanes.count))
    keep = segments[points["slice"]] == 1
    scale = e.found.weight_scale
    for position in np.flatnonzero(segments > 1):
        rows = np.arange(*np.searchsorted(points["slice"], [position, position + 1]))
        vertices = upper_hull(np.column_stack([rows, points["tp"][rows] * scale, points["fp"][rows] * scale]))
        keep[vertices[:, 0].astype(int)] = True
    return {name: values[keep] for name, values in points.items() if name != "class"}


def _lift(e: Evidence) -> Columns:
    gained = e.of_lanes(e.found.sort.lanes.sum(e.found.sort.segments.gains))
    gain, decile = gained / gained[:, -1:], np.arange(1, DECILES + 1)
    return flattened(
        np.repeat(e.found.weight[:, None] > 0, DECILES, axis=1),
        decile=decile,
        fraction=decile / DECILES,
        gain=gain,
        lift=np.diff(gain, prepend=0) * DECILES,
        cumulative_lift=gain * DECILES / decile,
    )


def _calibration(e: Evidence) -> Columns:
    sums = e.found.calibration(e.model)
    weight, stated, happened = sums.weight, sums.stated, sums.happened
    edges = np.round(CALIBRATION_EDGES, 12)
    keep = (weight > 0) & np.isfinite(stated).all(axis=1, keepdims=True)
    return flattened(
        keep, lower=edges[:-1], upper=edges[1:], weight=weight, mean_score=stated / weight, observed=happened / weight
    )


def _calibration_deciles(e: Evidence, spread: Spread | None) -> Columns:
    def in_each_tenth(from_the_top: Array) -> Array:
        """With the lowest scores first."""
        return np.diff(e.of_lanes(e.found.sort.lanes.sum(from_the_top)), prepend=0)[:, ::-1]

    tenth, segments = e.scaled_weight[:, None] / DECILES, e.found.sort.segments
    mean_score, observed = in_each_tenth(segments.stated) / tenth, in_each_tenth(segments.gains) / tenth
    # Tenths that lie within one tie are alike. The first of them stands for all.
    starts_a_bin = np.diff(mean_score, prepend=-np.inf) > 1e-9 * mean_score + 1e-14
    bin_of_tenth = np.cumsum(starts_a_bin, axis=1)
    share = (bin_of_tenth[:, :, None] == bin_of_tenth[:, None, :]).mean(axis=2)
    mean_score, observed = np.clip(mean_score, 0, 1), np.clip(observed, 0, 1)
    lower, upper = observed_interval(observed, share, spread) if spread else (np.nan, np.nan)
    are_probabilities = np.isfinite(e.found.calibration(e.model).stated).all(axis=1, keepdims=True)
    return flattened(
        starts_a_bin & are_probabilities,
        weight=share * e.found.weight[:, None],
        mean_score=mean_score,
        observed=observed,
        observed_lower=lower,
        observed_upper=upper,
    )


def _scores(e: Evidence) -> Columns:
    edges = e.found.plan.score_edges[e.model]
    weights = e.of_lanes(e.found.sort.lanes.sum(e.found.sort.segments.histogram)) / e.found.weight_scale
    keep = np.repeat(e.found.weight[:, None] > 0, len(edges) - 1, axis=1)
    return flattened(
        keep, lower=edges[:-1], upper=edges[1:], positive=weights[:, 1] + 0.0, negative=weights[:, 0] + 0.0
    )


def _edges(grid: Grid) -> tuple[Array, Array]:
    """Each bin's ends. The outer two run to infinity."""
    inner = [float(f"{grid.start + grid.step * index:.15g}") for index in range(grid.bins + 1)]
    return np.array([-np.inf, *inner]), np.array([*inner, np.inf])


def _regression(e: Evidence) -> dict[str, Columns]:
    assert e.found.plan.grids is not None
    amounts, errors = e.found.plan.grids
    sums = e.found.second.models[e.model].histograms
    assert sums is not None
    (lower, upper), (error_lower, error_upper) = _edges(amounts), _edges(errors)
    density = sums.density.reshape(-1, amounts.width, amounts.width)
    weight = density.sum(axis=2)
    return {
        "density": flattened(
            density > 0,
            label_lower=lower[:, None],
            label_upper=upper[:, None],
            prediction_lower=lower,
            prediction_upper=upper,
            weight=density,
        ),
        "residuals": flattened(sums.residuals > 0, lower=error_lower, upper=error_upper, weight=sums.residuals),
        "error_by_label": flattened(
            weight > 0,
            lower=lower,
            upper=upper,
            weight=weight,
            mae=sums.absolute / weight,
            rmse=np.sqrt(sums.squared / weight),
            bias=sums.error / weight,
        ),
    }
