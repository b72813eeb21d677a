"""Rank statistics in two halves: what one segment adds, and how a lane's segments settle into a value.

A lane is one slice of one sorted source. An entry's influence on a statistic, per unit of weight, is
`scale * placement + offset`. Its range can work out the placement; scale and offset wait until the lane has settled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from evalspark._kernels.segments import NEGATIVE, POSITIVE, Steps
from evalspark._kernels.spec import Array

Part = tuple[list[float], Callable[[], list[Array]]]
"""A segment's numbers, and a function that gives the placements of its negative and positive entries."""

ROUNDING = 1e-12


@dataclass
class Lanes:
    """The segments of some lanes, sorted by lane and then by key."""

    lane: Array
    weight: Array
    """Of each segment and side."""
    count: int

    def sum(self, values: Array) -> Array:
        totals = np.zeros((self.count, *values.shape[1:]))
        np.add.at(totals, self.lane, values)
        return totals

    def maximum(self, values: Array) -> Array:
        peaks = np.full(self.count, -np.inf)
        np.fmax.at(peaks, self.lane, values)
        return peaks

    def first(self, mask: Array) -> Array:
        """Each lane's first segment where `mask` holds, or -1."""
        found = np.full(self.count, -1)
        lanes, index = np.unique(self.lane[mask], return_index=True)
        found[lanes] = np.flatnonzero(mask)[index]
        return found

    def later(self, values: Array) -> Array:
        """For each segment, the sum of `values` over the rest of its lane."""
        clean = np.nan_to_num(values)
        running = np.cumsum(clean)
        rest: Array = running[np.searchsorted(self.lane, self.lane, side="right") - 1] - running
        return rest


@dataclass
class Settled:
    value: Array
    scale: Array
    offset: Array
    """By segment and side."""
    cut: Array = field(default_factory=lambda: np.empty((0, 3)))
    """For a statistic taken at one threshold: each lane's threshold, true positives and false positives."""


def measure(name: str, steps: Steps) -> Part:
    kind, limit = _parse(name)
    if kind == "roc_auc":
        return _auc(steps)
    if kind == "average_precision":
        return _average_precision(steps)
    return _ks(steps) if kind == "ks" else _recall_at(kind, limit, steps)


def settle(name: str, lanes: Lanes, parts: Array) -> Settled:
    kind, limit = _parse(name)
    totals = lanes.sum(lanes.weight)
    if kind == "roc_auc":
        value = lanes.sum(parts[:, 0]) / totals[:, POSITIVE]
        scale = 1 / totals[lanes.lane]
        return Settled(value, scale, -scale * value[lanes.lane, None])
    if kind == "average_precision":
        value = lanes.sum(parts[:, 0]) / totals[:, POSITIVE]
        scale = np.repeat(1 / totals[lanes.lane, POSITIVE, None], 2, axis=1)
        offset = np.column_stack([-lanes.later(parts[:, 2]), lanes.later(parts[:, 1]) - value[lanes.lane]])
        return Settled(value, scale, offset * scale)
    return _settle_cut(kind, limit, lanes, parts, totals)


def _parse(name: str) -> tuple[str, float]:
    kind, _, limit = name.rpartition("_")
    return (kind, float(limit)) if name.startswith("recall_at_") else (name, 0.0)


def _auc(steps: Steps) -> Part:
    """A placement is the share of the other class that a row beats, with ties counting half (DeLong)."""
    beaten = (steps.negatives - (steps.fp_before + steps.fp) / 2) / steps.negatives

    def placements() -> list[Array]:
        shares = steps.tp_steps / steps.positives
        beating = steps.of_negatives(shares, count_ties=True)
        if steps.through is not steps.above:
            beating = (beating + steps.of_negatives(shares, count_ties=False)) / 2
        return [beating, steps.of_positives(beaten)]

    return [float(steps.gained @ beaten)], placements


def _average_precision(steps: Steps) -> Part:
    """A row counts at its own threshold, and moves the precision of every threshold at or below its score."""
    predicted = steps.tp + steps.fp
    precision = steps.tp / predicted
    share = steps.gained / predicted
    lift, drag = share * (1 - precision), share * precision

    def placements() -> list[Array]:
        lifts, drags = np.cumsum(lift[::-1])[::-1], np.append(np.cumsum(drag[::-1])[::-1], 0)
        return [steps.of_negatives(-drags, count_ties=False), steps.of_positives(precision + lifts)]

    return [float(steps.gained @ precision), float(lift.sum()), float(drag.sum())], placements


def _ks(steps: Steps) -> Part:
    """TPR - FPR peaks just after a positive score, and bottoms out just before one."""
    after = steps.tp / steps.positives - steps.fp / steps.negatives
    before = steps.fp_before / steps.negatives - steps.tp_before / steps.positives
    gaps = np.maximum(after, before)
    if not len(gaps):
        return _cut_at(steps, -1, -np.inf, [1.0, 0.0])
    peak = gaps.max()
    best = int(np.argmax(gaps >= peak - ROUNDING))
    inverted = before[best] > after[best] + ROUNDING
    return _cut_at(steps, best, peak, [-1.0 if inverted else 1.0, 0.0], just_before=inverted)


def _recall_at(kind: str, limit: float, steps: Steps) -> Part:
    """The recall at two neighbouring limits gives the curve's slope, which is how noise in the limit reaches recall."""
    rate = steps.fp / steps.negatives if kind == "recall_at_fpr" else steps.tp / (steps.tp + steps.fp)

    def last_within(bound: float) -> tuple[int, float]:
        allowed = np.flatnonzero(
            rate <= bound * (1 + ROUNDING) if kind == "recall_at_fpr" else rate >= bound - ROUNDING
        )
        return (int(allowed[-1]), steps.tp[allowed[-1]] / steps.positives) if len(allowed) else (-1, -np.inf)

    return _cut_at(steps, *last_within(limit), [last_within(limit + step * _reach(limit))[1] for step in (-1, 1)])


def _reach(limit: float) -> float:
    return 0.3 * min(limit, 1 - limit)


def _cut_at(steps: Steps, index: int, merit: float, extra: list[float], just_before: bool = False) -> Part:
    """The segment's best threshold, or none for index -1. A placement says whether the entry is predicted positive."""
    if index < 0:
        numbers, negatives = [merit, np.inf, 0.0, 0.0], 0
    elif just_before:
        numbers, negatives = [merit, np.nan, steps.tp_before[index], steps.fp_before[index]], steps.above[index]
    else:
        numbers, negatives = [merit, 0.0 - steps.key[index], steps.tp[index], steps.fp[index]], steps.through[index]

    def placements() -> list[Array]:
        positives = np.arange(len(steps.key)) < index + (not just_before)
        return [np.arange(len(steps.negative.key)) < negatives, steps.of_positives(positives)]

    return numbers + extra, placements


def _settle_cut(kind: str, limit: float, lanes: Lanes, parts: Array, totals: Array) -> Settled:
    merit = lanes.maximum(parts[:, 0])
    slack = ROUNDING if kind == "ks" else 0
    winner = lanes.first((parts[:, 0] >= merit[lanes.lane] - slack) & (parts[:, 0] > -np.inf))
    best = np.where(winner[:, None] >= 0, parts[winner], [0, np.inf, 0, 0, 0, 0])
    tp, fp = best[:, 2], best[:, 3]
    rates = np.column_stack([fp, tp]) / totals
    # The influence is gain * (predicted positive) + base, by lane and side.
    gain = 1 / totals
    if kind == "ks":
        gain *= np.column_stack([-best[:, 4], best[:, 4]])
        base = -gain * rates
    else:
        low, high = (np.maximum(lanes.maximum(parts[:, column]), 0) for column in (4, 5))
        slope = np.abs(high - low) / np.float64(2 * _reach(limit))
        gain[:, NEGATIVE] *= -slope if kind == "recall_at_fpr" else 0
        base = -gain * rates
        if kind == "recall_at_precision":
            gain += np.column_stack([-tp, fp]) * (slope / np.square(tp + fp))[:, None]
    position = (np.arange(len(parts)) - winner[lanes.lane])[:, None]
    gains = gain[lanes.lane]
    return Settled(
        np.maximum(merit, 0), gains * (position == 0), base[lanes.lane] + gains * (position < 0), best[:, 1:4]
    )


def settle_all(names: tuple[str, ...], table: dict[str, Array], shape: tuple[int, int, int]) -> dict[str, Settled]:
    """Settle a table of segments whose lanes are numbered by (model, class, slice), of which `shape` has the counts.

    With several classes, the averages of their AUCs are added; those have a value for each model and slice.
    """
    lanes = Lanes(table["lane"], table["weight"], shape[0] * shape[1] * shape[2])
    settled = {name: settle(name, lanes, table[name]) for name in names}
    auc = settled.get("roc_auc")
    if auc is not None and "square" in table:
        # DeLong's variances have n - 1 below the line. With weights, n is the effective number of rows.
        rows = (np.square(lanes.sum(lanes.weight)) / lanes.sum(table["square"]))[lanes.lane]
        correction = np.sqrt(np.where(rows > 1 + 1e-9, rows / (rows - 1), 1))
        auc.scale, auc.offset = auc.scale * correction, auc.offset * correction
    if auc is not None and shape[1] > 1:
        defined = np.isfinite(auc.value).reshape(shape)
        support = lanes.sum(lanes.weight)[:, POSITIVE].reshape(shape) * defined
        for name, weights in (("roc_auc_macro", defined * 1.0), ("roc_auc_weighted", support)):
            total = weights.sum(axis=1, keepdims=True)
            values = np.nan_to_num(auc.value).reshape(shape)
            value = (weights * values).sum(axis=1, keepdims=True) / total
            share = (weights / total).ravel()[lanes.lane, None]
            scale, offset = (np.where(share > 0, share * each, 0) for each in (auc.scale, auc.offset))
            if name == "roc_auc_weighted":
                # A row also adds to the weight of its own class.
                offset[:, POSITIVE] += ((values - value) / total).ravel()[lanes.lane]
            settled[name] = Settled(value.ravel(), scale, offset)
    return settled
