"""The mergeable state that a scan builds up: sums, maxima, moments and sparse counts by slice."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from evalspark._kernels.rows import check_widths, too_many_classes
from evalspark._kernels.slicing import check_slice_count
from evalspark._kernels.spec import MAX_CELLS, MAX_CLASSES, MAX_SLICES, Array, Refusal, SliceKey, Spec

Table = tuple[list[Array], list[Array]]
"""Sparse sums: columns of integer keys, sorted and unique together, and columns of values."""

_FEW_CELLS = 9


class Totals(TypedDict):
    """Plain containers only: the classes of this package cannot be unpickled where it is not installed."""

    slices: list[SliceKey]
    """What the first axis of every array stands for. Empty where the driver has already numbered the slices."""
    classes: list[Any]
    sums: dict[Any, Array]
    peaks: dict[Any, Array]
    moments: dict[Any, Array]
    """Weight, a pivot near the mean, and the weighted sums of deviations from it and of their squares."""
    cells: dict[int, Table]
    """For each model, sums keyed by slice, label and prediction, and in the second scan by one thing more."""
    facts: Counter[Any]
    samples: list[tuple[Array, Array]]
    """Sampled rows: their slice in each slicing, and the values that will be sorted."""
    refusal: str | None


def no_totals(refusal: str | None = None) -> Totals:
    return Totals(
        slices=[], classes=[], sums={}, peaks={}, moments={}, cells={}, facts=Counter(), samples=[], refusal=refusal
    )


def tally(keys: Sequence[Array], values: Sequence[Array | None]) -> Table:
    """Sum each of `values` over the rows that share their keys. None counts the rows."""
    shape = [int(key.max(initial=0)) + 1 for key in keys]
    if math.prod(shape) <= _FEW_CELLS and all(value is None for value in values):
        return _count_few(keys, shape, len(values))
    flat = keys[0].astype(np.intp)
    for key, size in zip(keys[1:], shape[1:], strict=True):
        flat *= size
        flat += key
    if math.prod(shape) <= max(4 * len(flat), 1 << 16):
        counts = np.bincount(flat)
        used = np.flatnonzero(counts)
        sums = [(counts if value is None else np.bincount(flat, value))[used] for value in values]
    else:
        used, inverse = np.unique(flat, return_inverse=True)
        sums = [np.bincount(inverse, value) for value in values]
    return [key.astype(np.int32) for key in np.unravel_index(used, shape)], [each.astype(np.float64) for each in sums]


def _count_few(keys: Sequence[Array], shape: list[int], copies: int) -> Table:
    """For a handful of cells, comparing bytes is several times quicker than `bincount`."""
    flat = np.zeros(len(keys[0]), np.int8)
    for key, size in zip(keys, shape, strict=True):
        if size > 1:
            flat *= size
            flat += key.astype(np.int8, copy=False)
    counts = np.array([np.count_nonzero(flat == cell) for cell in range(math.prod(shape))], np.float64)
    used = np.flatnonzero(counts)
    return [key.astype(np.int32) for key in np.unravel_index(used, shape)], [counts[used] for _ in range(copies)]


def join_tables(tables: Sequence[Table]) -> Table:
    keys, values = ([np.concatenate(parts) for parts in zip(*side, strict=True)] for side in zip(*tables, strict=True))
    return tally(keys, values)


def join_moments(a: Array, b: Array) -> Array:
    """Move both sides to a pivot near the joint mean. Nearby pivots subtract exactly, so large offsets cost nothing."""
    weight = a[:, 0] + b[:, 0]
    share = np.divide(b[:, 0], weight, out=np.zeros_like(weight), where=weight > 0)
    pivot = np.where(a[:, 0] > 0, a[:, 1] + (b[:, 1] - a[:, 1]) * share, b[:, 1])
    first, second = np.zeros_like(weight), np.zeros_like(weight)
    for part in (a, b):
        shift = np.where(part[:, 0] > 0, part[:, 1] - pivot, 0)
        first += part[:, 2] + part[:, 0] * shift
        second += part[:, 3] + shift * (2 * part[:, 2] + part[:, 0] * shift)
    return np.column_stack([weight, pivot, first, second])


def reindex(totals: Totals, slices: list[SliceKey], classes: list[Any]) -> Totals:
    """The same totals over these slices and classes, which include its own."""
    if totals["slices"] == slices and totals["classes"] == classes:
        return totals
    to_slice, to_class = _moves(totals["slices"], slices), _moves(totals["classes"], classes)

    def moved(arrays: dict[Any, Array], fill: float) -> dict[Any, Array]:
        result = {name: np.full((len(slices), *values.shape[1:]), fill) for name, values in arrays.items()}
        for name, values in arrays.items():
            result[name][to_slice] = values
        return result

    return {
        **totals,
        "slices": slices,
        "classes": classes,
        "sums": moved(totals["sums"], 0.0),
        "peaks": moved(totals["peaks"], -np.inf),
        "moments": moved(totals["moments"], 0.0),
        "cells": {
            model: ([to_slice[keys[0]], to_class[keys[1]], to_class[keys[2]]], values)
            for model, (keys, values) in totals["cells"].items()
        },
        "samples": [(to_slice[where], values) for where, values in totals["samples"]],
    }


def _moves(old: list[Any], new: list[Any]) -> Array:
    position = {key: index for index, key in enumerate(new)}
    return np.array([position[key] for key in old], np.int32)


def merge(a: Totals, b: Totals, spec: Spec) -> Totals:
    """Raises Refusal once the result would pass a limit."""
    if a["refusal"] or b["refusal"]:
        raise Refusal(a["refusal"] or b["refusal"])
    facts = a["facts"].copy()
    facts.update(b["facts"])
    if spec.task == "multiclass":
        check_widths(facts)
    slices, classes = list(dict.fromkeys(a["slices"] + b["slices"])), list(dict.fromkeys(a["classes"] + b["classes"]))
    if len(slices) > MAX_SLICES:
        check_slice_count(len(slices), spec.slicings[Counter(key[0] for key in slices).most_common(1)[0][0]], spec)
    if len(classes) > MAX_CLASSES or sum(key[0] == "value" for key in facts) > MAX_CLASSES:
        raise Refusal(too_many_classes("The labels and predictions have"))
    a, b = reindex(a, slices, classes), reindex(b, slices, classes)
    cells = _joined(a["cells"], b["cells"], lambda *tables: join_tables(tables))
    if sum(len(keys[0]) for keys, _ in cells.values()) > MAX_CELLS:
        raise Refusal(
            f"The confusion counts for these classes, slices and models have more than {MAX_CELLS:,} cells in use, "
            "which is the limit. Use fewer slices or models in one call, or leave out intervals."
        )
    return Totals(
        slices=slices,
        classes=classes,
        sums=_joined(a["sums"], b["sums"], np.add),
        peaks=_joined(a["peaks"], b["peaks"], np.maximum),
        moments=_joined(a["moments"], b["moments"], join_moments),
        cells=cells,
        facts=facts,
        samples=a["samples"] + b["samples"],
        refusal=None,
    )


def _joined(a: dict[Any, Any], b: dict[Any, Any], join: Callable[[Any, Any], Any]) -> dict[Any, Any]:
    return {**a, **b, **{name: join(a[name], b[name]) for name in a.keys() & b.keys()}}
