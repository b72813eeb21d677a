"""Metrics of the positive class, from confusion counts and from probabilities."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from evalspark._kernels.influences import InfluenceFunction, MeanInfluence, RatioInfluence
from evalspark._kernels.losses import Loss
from evalspark._kernels.needs import Needs
from evalspark._kernels.spec import Array
from evalspark._tasks.classification.baselines import chance_level
from evalspark._tasks.classification.kernel import CALIBRATION_SUMS, PROBABILITIES
from evalspark._tasks.classification.metrics import RIGHT, WRONG, proportion, share
from evalspark._tasks.classification.probabilities import LOG_LOSS, log_loss_of_base_rate
from evalspark._tasks.counts import Counts, Quantity
from evalspark._tasks.evidence import Estimate, Evidence, Summed
from evalspark._tasks.metric import NUMBER, Best, BestConstant, Family, Metric


class BinaryCounts(Counts):
    """Class 1 is the positive one."""

    listed = True

    @cached_property
    def outcomes(self) -> tuple[Quantity, ...]:
        """The true positives, false positives, false negatives and true negatives."""
        cells = ((1, 1), (0, 1), (1, 0), (0, 0))
        return tuple(self.linear((self.label == label) & (self.prediction == called)) for label, called in cells)

    @property
    def sides(self) -> tuple[Quantity, ...]:
        tp, fp, fn, tn = self.outcomes
        return tp + fn, fp + tn

    @property
    def constant_scores(self) -> list[Any]:
        return list(self.shares[:, 1].tolist())


def _outcomes(e: Evidence) -> tuple[Quantity, ...]:
    return cast(BinaryCounts, e.counts).outcomes


def precision(e: Evidence) -> Estimate:
    tp, fp, _, _ = _outcomes(e)
    return share(tp, tp + fp, "nothing is predicted positive")


def recall(e: Evidence) -> Estimate:
    tp, _, fn, _ = _outcomes(e)
    return share(tp, tp + fn, "no label is positive")


def specificity(e: Evidence) -> Estimate:
    _, fp, _, tn = _outcomes(e)
    return share(tn, fp + tn, "no label is negative")


def fpr(e: Evidence) -> Estimate:
    _, fp, _, tn = _outcomes(e)
    return share(fp, fp + tn, "no label is negative")


def fnr(e: Evidence) -> Estimate:
    tp, _, fn, _ = _outcomes(e)
    return share(fn, tp + fn, "no label is positive")


def npv(e: Evidence) -> Estimate:
    _, _, fn, tn = _outcomes(e)
    return share(tn, tn + fn, "nothing is predicted negative")


def selection_rate(e: Evidence) -> Estimate:
    tp, fp, _, _ = _outcomes(e)
    return Estimate.of((tp + fp) / e.counts.total)


def f_beta(beta: float, e: Evidence) -> Estimate:
    tp, fp, fn, _ = _outcomes(e)
    hits, involved = tp * (1 + beta**2), tp + fp + fn
    estimate = Estimate.of(hits / (hits + fn * beta**2 + fp), involved)
    return estimate.unless(involved.value == 0, "no label or prediction is positive")


def normalized_entropy(e: Evidence) -> Estimate:
    _, entropy = log_loss_of_base_rate(e)
    loss = e.mean(LOG_LOSS)
    influence = Summed("normalized_entropy", 1 / (e.scaled_weight * entropy))
    estimate = Estimate(loss.value / entropy, influence, e.counts.sides)
    estimate.notes = loss.notes
    return estimate.unless(np.count_nonzero(e.counts.actual.value, axis=1) == 1, "all labels are the same class")


def _influence_on_entropy(e: Evidence, is_tested: bool) -> dict[str, InfluenceFunction]:
    base_rates, entropy = log_loss_of_base_rate(e)
    ratio = e.found.mean(e.model, LOG_LOSS) / entropy
    return {"normalized_entropy": RatioInfluence(LOG_LOSS, np.array(base_rates), ratio)}


def calibration_ratio(e: Evidence) -> Estimate:
    sums, (positives, _) = e.found.state(CALIBRATION_SUMS, e.model), e.counts.sides
    ratio = sums.stated.sum(axis=1) / sums.happened.sum(axis=1)
    estimate = Estimate(ratio, Summed("calibration_ratio", 1 / positives.value), e.counts.sides)
    estimate.unless_outside(PROBABILITIES, sums.undefined_rows)
    return estimate.unless(positives.value == 0, "no label is positive")


def _influence_on_calibration(e: Evidence, is_tested: bool) -> dict[str, InfluenceFunction]:
    score_per_positive = Loss("score", lambda rows: rows.score, per=_POSITIVE)
    return {"calibration_ratio": MeanInfluence(score_per_positive, calibration_ratio(e).value)}


def always_positive(value: Callable[[Array], Array]) -> BestConstant:
    """`value` takes the share of positive labels."""
    return lambda e: ([e.classes[1]] * len(e.found.rows), value(e.counts.shares[:, 1]))


def always_negative(e: Evidence) -> Best:
    """With the share of negative labels as its value."""
    return [e.classes[0]] * len(e.found.rows), e.counts.shares[:, 0]


_CALLED_POSITIVE = Loss("called positive", lambda rows: rows.prediction == 1)
_POSITIVE = Loss("positive", lambda rows: rows.label == 1)
_NEGATIVE = Loss("negative", lambda rows: rows.label == 0)


def _among(some: Loss, outcome: Loss) -> Loss:
    return Loss(f"{outcome.name} among {some.name}", lambda rows: outcome.of(rows) * some.of(rows), per=some)


def _f_beta(name: str, beta: float) -> Metric:
    balance = "equally" if beta == 1 else f"with recall counting {beta:g} times as much"
    baseline = always_positive(lambda p: (1 + beta**2) * p / (beta**2 * p + 1))
    return Metric(
        name, f"Precision and recall combined, {balance}.", partial(f_beta, beta), baseline=baseline, decided_by="hits"
    )


F_BETA = Family(f"f{NUMBER}", lambda name, beta: _f_beta(name, beta) if beta > 0 else None, "f3")

OF_POSITIVE_CLASS = (
    proportion(
        "precision",
        "Of the rows predicted positive, the share that are positive.",
        precision,
        loss=_among(_CALLED_POSITIVE, RIGHT),
        baseline=always_positive(lambda p: p),
    ),
    proportion(
        "recall", "Of the positive rows, the share that are predicted positive.", recall, loss=_among(_POSITIVE, RIGHT)
    ),
    proportion(
        "specificity",
        "Of the negative rows, the share that are predicted negative.",
        specificity,
        loss=_among(_NEGATIVE, RIGHT),
    ),
    proportion(
        "fpr",
        "Of the negative rows, the share that are wrongly predicted positive.",
        fpr,
        better="lower",
        loss=_among(_NEGATIVE, WRONG),
    ),
    _f_beta("f1", 1),
    _f_beta("f2", 2),
    _f_beta("f0.5", 0.5),
)

BINARY_ON_REQUEST = (
    proportion(
        "fnr",
        "Of the positive rows, the share that are wrongly predicted negative.",
        fnr,
        better="lower",
        title="FNR",
        loss=_among(_POSITIVE, WRONG),
    ),
    proportion(
        "npv",
        "Of the rows predicted negative, the share that are negative.",
        npv,
        baseline=always_negative,
        title="NPV",
    ),
    proportion(
        "selection_rate", "Share of rows predicted positive.", selection_rate, better=None, loss=_CALLED_POSITIVE
    ),
)


_ratio = partial(Metric, interval="log", high=math.inf, requires="probabilities")

NORMALIZED_ENTROPY = _ratio(
    "normalized_entropy",
    "Log loss over that of always giving the share of positives: under 1, the model adds something.",
    normalized_entropy,
    better="lower",
    needs=Needs(losses=(LOG_LOSS,)),
    influences=_influence_on_entropy,
    baseline=chance_level(1),
)
CALIBRATION_RATIO = _ratio(
    "calibration_ratio",
    "The positives that the scores predict, for each one observed.",
    calibration_ratio,
    better="one",
    needs=Needs(aggregators=(CALIBRATION_SUMS,)),
    influences=_influence_on_calibration,
)
