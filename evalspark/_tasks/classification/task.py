"""What binary and multiclass tasks do alike."""

import numpy as np

from evalspark._kernels.losses import CALIBRATION_EDGES
from evalspark._kernels.spec import Array
from evalspark._tasks.evidence import Evidence
from evalspark._tasks.tables import ShareInterval, Tables, flattened
from evalspark._tasks.task import Task


class Classification(Task):
    estimate = "score"
    outcome_role = "classes"

    def tables(self, evidence: Evidence) -> Tables:
        c = evidence.counts
        weight, rows = c.weight / evidence.found.weight_scale, c.rows.astype(np.int64)
        cells = {"slice": c.slice, "actual": c.label, "predicted": c.prediction, "weight": weight, "rows": rows}
        return {"cells": cells}

    def chart_tables(self, evidence: Evidence, share_interval: ShareInterval | None) -> Tables:
        return {"points": points_table(evidence, evidence.found.sort.points), "calibration": _calibration(evidence)}

    def class_counts(self, tables: Tables) -> dict[str, Array]:
        cells = tables["cells"]
        actual, predicted, weight = cells["actual"], cells["predicted"], cells["weight"]
        # A cell adds to the labels of one class, and to the predictions of another.
        nothing = np.zeros(len(weight))
        return {
            "class": np.append(actual, predicted),
            "rows": np.append(cells["rows"], nothing),
            "weight": np.append(weight, nothing),
            "predicted_weight": np.append(nothing, weight),
            "hit_weight": np.append(weight * (actual == predicted), nothing),
        }


def points_table(e: Evidence, rows: Array) -> dict[str, Array]:
    """The points of one model, from `rows` of lane, threshold, true positives and false positives."""
    model, position, slices = np.unravel_index(rows[:, 0].astype(np.intp), e.found.plan.lane_shape)
    own = np.flatnonzero(model == e.model)
    own = own[np.argsort(slices[own], kind="stable")]
    tp, fp = rows[own, 2:].T / e.found.weight_scale
    return {"slice": slices[own], "class": position[own], "threshold": rows[own, 1], "tp": tp, "fp": fp}


def _calibration(e: Evidence) -> dict[str, Array]:
    sums = e.found.calibration(e.model)
    weight, stated, happened = sums.weight, sums.stated, sums.happened
    edges = np.round(CALIBRATION_EDGES, 12)
    keep = (weight > 0) & np.isfinite(stated).all(axis=1, keepdims=True)
    return flattened(
        keep, lower=edges[:-1], upper=edges[1:], weight=weight, mean_score=stated / weight, observed=happened / weight
    )
