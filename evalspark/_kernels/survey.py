"""The first scan's work on a chunk: everything that needs no sort and no knowledge of the other chunks."""

from __future__ import annotations

import zlib

import numpy as np

from evalspark._kernels.losses import CALIBRATION_BINS, calibration, loss
from evalspark._kernels.rows import Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array, Needs, SliceKey, Spec
from evalspark._kernels.totals import Totals, join_tables, no_totals, tally


def census(rows: Rows) -> Totals:
    """What every scan records, so that the driver can tell whether two scans saw the same rows."""
    totals = no_totals()
    totals["sums"] = {"rows": rows.valid, "dropped": rows.dropped}
    totals["facts"] = rows.facts
    return totals


def survey(rows: Rows, slices: list[SliceKey], spec: Spec, needs: Needs) -> Totals:
    totals = census(rows)
    totals["slices"], totals["classes"] = slices, rows.classes
    if not rows.size:
        return totals
    sums = totals["sums"]
    sums["weight"] = rows.sum(rows.weight)
    for model, prediction in enumerate(rows.predictions):
        for name in needs.losses:
            values = loss(name, rows, model)
            sums[model, name] = rows.sum(rows.weighted(values))
            if np.isnan(sums[model, name]).any():
                sums[model, name, "undefined"] = rows.sum(np.isnan(values))
        if rows.classes:
            totals["cells"][model] = join_tables(
                [tally([each.dense_codes(), rows.label, prediction], [rows.weight, None]) for each in rows.slicings]
            )
        if needs.calibration:
            _add_calibration(sums, rows, model)
    for key, values in _spanned(rows, spec, needs).items():
        for end, signed in (("max", values), ("min", -values)):
            totals["peaks"][key, end] = np.max([slicing.maximum(signed) for slicing in rows.slicings], axis=0)
    for name in needs.moments:
        values, weight = _moment_inputs(name, rows)
        totals["moments"][name] = np.sum([_moments(slicing, values, weight) for slicing in rows.slicings], axis=0)
    if needs.medians:
        sums["zero labels"] = rows.sum(rows.label == 0)
    return totals


def add_sample(totals: Totals, rows: Rows, rate: float) -> None:
    """The sample only balances the ranges of the sort. Seeding it by the chunk makes even the rounding repeat."""
    random = np.random.default_rng(zlib.crc32(rows.label[:1024].tobytes()))
    picked = random.integers(0, rows.size, random.binomial(rows.size, rate)) if rows.size else np.empty(0, int)
    if len(picked):
        where = np.column_stack([slicing.dense_codes()[picked] for slicing in rows.slicings])
        values = (
            -np.column_stack([score[picked] for score in rows.scores]) if rows.classes else rows.label[picked, None]
        )
        totals["samples"].append((where, values))


def _add_calibration(sums: dict[object, Array], rows: Rows, model: int) -> None:
    bins, stated, happened = calibration(rows, model)
    parts = {"weight": rows.weight, "stated": rows.weighted(stated), "happened": rows.weighted(happened)}
    for name, values in parts.items():
        by_bin = [slicing.sum_by(bins, CALIBRATION_BINS, values) for slicing in rows.slicings]
        sums[model, "calibration", name] = np.sum(by_bin, axis=0)
    if np.isnan(sums[model, "calibration", "stated"]).any():
        sums[model, "ece", "undefined"] = rows.sum(np.isnan(stated))


def _spanned(rows: Rows, spec: Spec, needs: Needs) -> dict[object, Array]:
    """The quantities whose least and greatest values are kept."""
    if spec.task == "regression":
        return {"label": rows.label, **{(model, "error"): p - rows.label for model, p in enumerate(rows.predictions)}}
    if spec.task == "binary" and needs.charts:
        return {(model, "score"): score for model, score in enumerate(rows.scores)}
    return {}


def _moment_inputs(name: str, rows: Rows) -> tuple[Array, Array | None]:
    if name == "log label":
        return np.log1p(rows.label), rows.weight
    if name == "relative label":
        return rows.label, rows.weighted(1 / np.square(rows.label))
    return rows.label, rows.weight


def _moments(slicing: Slicing, values: Array, weight: Array | None) -> Array:
    total = slicing.sum(weight)
    weighted = values if weight is None else values * weight
    pivot = np.divide(slicing.sum(weighted), total, out=np.zeros_like(total), where=total > 0)
    deviation = values - slicing.of_rows(pivot)
    weighted = deviation if weight is None else deviation * weight
    return np.column_stack([total, pivot, slicing.sum(weighted), slicing.sum(weighted * deviation)])
