"""The metrics of hard classes that binary and multiclass tasks share, and the parts that their own are made of."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from evalspark._core.errors import listing
from evalspark._core.notes import NoteKind
from evalspark._kernels.losses import Loss
from evalspark._kernels.needs import Needs
from evalspark._kernels.ranks.statistics import AUC, RankStatistic
from evalspark._kernels.rows import ModelRows
from evalspark._kernels.spec import Array
from evalspark._tasks.counts import Quantity
from evalspark._tasks.evidence import Estimate, Evidence, Summed
from evalspark._tasks.metric import Best, BestConstant, Metric

FEW_ROWS = 5
UNLABELLED, AS_ZERO = "leaves out what no label has", "counted as 0 where undefined"

# The formulas that classes and tags share.
MACRO, WEIGHTED = r"\frac1K \sum_k m_k", r"\sum_k n_k m_k / \sum_k n_k"
OF_CLASS = {
    "precision": "TP_k / (TP_k + FP_k)",
    "recall": "TP_k / (TP_k + FN_k)",
    "f1": "2 TP_k / (2 TP_k + FP_k + FN_k)",
    "roc_auc": "P(p_k^+ > p_k^-) + P(p_k^+ = p_k^-)/2",
}


def commonest(value: Callable[[Array, Array], Array]) -> BestConstant:
    """`value` takes the commonest class's share and the number of classes among the labels."""

    def best(e: Evidence) -> Best:
        shares = e.counts.shares
        # Rounding in weighted sums must not decide a tie.
        winners = np.argmax(shares >= shares.max(axis=1, keepdims=True) - 1e-12, axis=1)
        return [e.classes[i] for i in winners], value(shares.max(axis=1), np.count_nonzero(shares, axis=1) * 1.0)

    return best


def frequencies(value: Callable[[Array], Array]) -> BestConstant:
    """Scores equal to the classes' shares, which `value` takes. For rank metrics, any constant does as well."""
    return lambda e: (e.counts.constant_scores, value(e.counts.shares))


def chance_level(value: float) -> BestConstant:
    """For a metric on which every constant score has this value, provided that the labels have two classes."""
    return frequencies(lambda shares: np.where(np.count_nonzero(shares, axis=1) > 1, value, np.nan))


def cheapest(e: Evidence) -> Best:
    assert e.costs is not None
    expected = e.counts.shares @ e.costs
    least = expected.min(axis=1, keepdims=True)
    return [e.classes[i] for i in np.argmax(expected <= least + 1e-12 * np.abs(least), axis=1)], least[:, 0]


def share(part: Quantity, whole: Quantity, reason: str) -> Estimate:
    return Estimate.of(part / whole, whole).unless(whole.value == 0, reason)


def balanced_accuracy(e: Evidence) -> Estimate:
    c = e.counts
    labelled = c.actual.value > 0
    estimate = Estimate.of((c.hits / c.actual).or_zero().sum() / labelled.sum(axis=1), *e.counts.sides)
    unlabelled = ~labelled & (c.present | c.listed)
    return with_small_classes(noting_classes(estimate, UNLABELLED, unlabelled, e), e)


def noting_classes(estimate: Estimate, remark: str, classes: Array, e: Evidence) -> Estimate:
    """Add the remark to each slice in which the mask `classes` holds any, and name them."""

    def note(at: Any) -> str:
        names = [e.classes[position] for position in np.flatnonzero(classes[at])]
        return f"{remark}: {e.counts.nouns[len(names) > 1]} {listing(names, 5)}"

    return estimate.noting(classes.any(axis=1), note)


def with_small_classes(estimate: Estimate, e: Evidence, averaged: Array | None = None) -> Estimate:
    """An unweighted average gives a tiny class a full vote, and its few rows cannot show how noisy that vote is.

    `averaged` marks the classes that have a vote. By default they are those that some label has.
    """
    averaged = e.counts.label_rows > 0 if averaged is None else averaged
    small = (averaged & (e.counts.label_rows < FEW_ROWS)).sum(axis=1)
    reason = f"too many {e.counts.nouns[1]} have under {FEW_ROWS} rows"
    return estimate.without_interval(small * 5 > averaged.sum(axis=1), reason)


def _others(weights: Array) -> Array:
    others: Array = weights.sum(axis=1, keepdims=True) - weights
    return others


def mcc(e: Evidence) -> Estimate:
    c = e.counts
    spread = c.bilinear(c.actual, c.actual, _others).sqrt() * c.bilinear(c.predicted, c.predicted, _others).sqrt()
    estimate = Estimate.of((c.bilinear(c.actual, c.predicted, _others) - c.wrong * c.total) / spread, *e.counts.sides)
    estimate.unless(np.count_nonzero(c.actual.value, axis=1) == 1, "all labels are the same class")
    return estimate.unless(np.count_nonzero(c.predicted.value, axis=1) == 1, "all predictions are the same class")


def kappa(power: int, e: Evidence) -> Estimate:
    """One minus observed over expected disagreement, where a miss counts as its distance to this power."""
    c, positions = e.counts, np.arange(len(e.classes)) if e.positions is None else e.positions
    observed = c.linear(np.abs(positions[c.label] - positions[c.prediction]) ** power) if power else c.wrong
    expected = c.bilinear(c.actual, c.predicted, lambda weights: _distances(weights, positions, power))
    estimate = Estimate.of(1 - observed * c.total / expected, *e.counts.sides)
    return estimate.unless(c.present.sum(axis=1) == 1, "all labels and predictions are the same class")


def _distances(weights: Array, positions: Array, power: int) -> Array:
    """For each class, the sum over all classes of weight times distance to this power, without the square matrix."""
    if power == 0:
        return _others(weights)
    total = weights.sum(axis=1, keepdims=True)
    centred = positions - positions[weights.argmax(axis=1), None]
    moment = (weights * centred).sum(axis=1, keepdims=True)
    if power == 2:
        result = total * centred**2 - 2 * moment * centred + (weights * centred**2).sum(axis=1, keepdims=True)
    else:
        # Classes are in the order of their positions.
        result = centred * (2 * weights.cumsum(axis=1) - total) + moment - 2 * (weights * centred).cumsum(axis=1)
    return np.asarray(result)


def cost(e: Evidence) -> Estimate:
    assert e.costs is not None
    c = e.counts
    estimate = Estimate.of(c.linear(e.costs[c.label, c.prediction]) / c.total)
    estimate.bounds = float(e.costs.min()), float(e.costs.max())
    return estimate


def rank_estimate(name: str, e: Evidence) -> Estimate:
    settled = e.found.sort.settled[name]
    return Estimate(e.of_lanes(settled.value), Summed(name), cut=e.cut(name) if settled.cut else None)


def noting_inversion(auc: Estimate) -> Estimate:
    return auc.noting(auc.value < 0.5 - 1e-12, "the AUC is under 0.5: the score may be inverted", NoteKind.INVERTED)


def rank_metric(
    name: str, explanation: str, formula: Callable[[Evidence], Estimate], statistic: RankStatistic, **traits: Any
) -> Metric:
    return Metric(name, explanation, formula, requires="scores", needs=Needs(ranks=(statistic,)), **traits)


auc_metric = partial(rank_metric, statistic=AUC, interval="delong")
proportion = partial(Metric, interval="wilson")
_agreement = partial(Metric, interval="normal", low=-1.0, baseline=commonest(lambda p, _: p * 0))
COMMONEST = commonest(lambda p, _: p)

# Some proportions, written as means over rows.
RIGHT = Loss("right", lambda rows: rows.label == rows.prediction)
WRONG = Loss("wrong", lambda rows: rows.label != rows.prediction)


def share_of_rows(name: str, explanation: str, loss: Loss, if_no_rows: str = "", **traits: Any) -> Metric:
    """A proportion whose loss needs only a row's label and prediction, and so can be worked out for a whole cell.

    `if_no_rows` says why it is undefined, if the loss is a share of some rows and there are none.
    """

    def formula(e: Evidence) -> Estimate:
        cells = ModelRows(e.counts.label, e.counts.prediction, np.empty(0), {})
        part = e.counts.linear(loss.of(cells))
        if loss.per:
            return share(part, e.counts.linear(loss.per.of(cells)), if_no_rows)
        return Estimate.of(part / e.counts.total)

    return proportion(name, explanation, formula, loss=loss, **traits)


ACCURACY = share_of_rows(
    "accuracy", "Share of rows given the right class.", RIGHT, baseline=COMMONEST, latex=r"P(\hat y = y)"
)
ACCURACIES = (
    ACCURACY,
    share_of_rows(
        "error_rate",
        "Share of rows given the wrong class.",
        WRONG,
        better="lower",
        baseline=commonest(lambda p, _: 1 - p),
        latex=r"P(\hat y \ne y)",
    ),
    Metric(
        "balanced_accuracy",
        "Recall averaged over the classes, so that a rare class counts as much as a common one.",
        balanced_accuracy,
        baseline=commonest(lambda _, classes: 1 / classes),
        latex=r"\frac1K \sum_k P(\hat y = k \mid y = k)",
    ),
)


AGREEMENTS = (
    _agreement(
        "mcc",
        "Correlation between labels and predictions: 0 is guessing and 1 is perfect.",
        mcc,
        latex=r"\mathrm{corr}(y, \hat y)",
    ),
    _agreement(
        "kappa",
        "Agreement between labels and predictions beyond what chance would give.",
        partial(kappa, 0),
        latex=r"1 - P(\hat y \ne y) / P(\hat y' \ne y)",
    ),
    _agreement(
        "kappa_linear",
        "Kappa for ordered classes, where a miss counts by its distance.",
        partial(kappa, 1),
        latex=r"1 - E[\lvert\hat y - y\rvert] / E[\lvert\hat y' - y\rvert]",
        with_two_classes="kappa",
        requires="ordered classes",
    ),
    _agreement(
        "kappa_quadratic",
        "Kappa for ordered classes, where a miss counts by its squared distance.",
        partial(kappa, 2),
        latex=r"1 - E[(\hat y - y)^2] / E[(\hat y' - y)^2]",
        with_two_classes="kappa",
        requires="ordered classes",
    ),
)

COST = Metric(
    "cost",
    "Mean cost of a row, under the costs given for each kind of outcome.",
    cost,
    better="lower",
    low=-math.inf,
    high=math.inf,
    requires="costs",
    baseline=cheapest,
    latex=r"E[c(y, \hat y)]",
)
