"""Metrics of the positive class: from confusion counts, from probabilities, and from the order of the scores."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from evalspark._core.errors import InputError
from evalspark._core.notes import NoteKind
from evalspark._kernels.influences import InfluenceFunction, MeanInfluence, RatioInfluence
from evalspark._kernels.losses import Loss
from evalspark._kernels.needs import Needs
from evalspark._kernels.ranks.cuts import (
    KS,
    BestAtLimit,
    PrecisionAtRecall,
    PrecisionAtTop,
    RecallAtFpr,
    RecallAtPrecision,
)
from evalspark._kernels.ranks.statistics import AUC, AVERAGE_PRECISION, RankStatistic
from evalspark._kernels.spec import Array
from evalspark._tasks.classification.kernel import CALIBRATION_SUMS, PROBABILITIES
from evalspark._tasks.classification.metrics import (
    ACCURACIES,
    AGREEMENTS,
    COST,
    FEW_ROWS,
    RIGHT,
    WRONG,
    auc_metric,
    chance_level,
    frequencies,
    noting_inversion,
    rank_estimate,
    rank_metric,
    share_of_rows,
)
from evalspark._tasks.classification.probabilities import BRIER, LOG_LOSS, log_loss_of_base_rate, probability_metrics
from evalspark._tasks.classification.task import points_table
from evalspark._tasks.counts import Counts, Quantity
from evalspark._tasks.evidence import Estimate, Evidence, Summed
from evalspark._tasks.metric import NUMBER, Best, BestConstant, Family, Metric


class BinaryCounts(Counts):
    """Class 1 is the positive one."""

    listed = True

    @property
    def sides(self) -> tuple[Quantity, ...]:
        return self.linear(self.label == 1), self.linear(self.label == 0)

    @property
    def constant_scores(self) -> list[Any]:
        return list(self.shares[:, 1].tolist())


def _outcomes(e: Evidence) -> tuple[Quantity, ...]:
    """The true positives, false positives, false negatives and true negatives."""
    c, cells = e.counts, ((1, 1), (0, 1), (1, 0), (0, 0))
    return tuple(c.linear((c.label == label) & (c.prediction == prediction)) for label, prediction in cells)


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


def brier_miscalibration(e: Evidence) -> Estimate:
    """The isotonic map gives each edge of the ROC hull its own share of positives."""
    hull = points_table(e, e.found.sort.hull)
    is_edge = np.diff(hull["slice"]) == 0
    positives, negatives = (np.diff(hull[side])[is_edge] for side in ("tp", "fp"))
    left = np.bincount(hull["slice"][1:][is_edge], positives / (positives + negatives) * negatives, len(e.found.rows))
    estimate = e.mean(BRIER)
    estimate.value -= left / e.found.weight
    reason = "the map was fitted to these rows, so even calibrated scores get more than 0"
    return estimate.without_interval(np.isfinite(estimate.value), reason, NoteKind.NO_METHOD)


def always_positive(value: Callable[[Array], Array]) -> BestConstant:
    """`value` takes the share of positive labels."""
    return lambda e: ([e.classes[1]] * len(e.found.rows), value(e.counts.shares[:, 1]))


def always_negative(e: Evidence) -> Best:
    """With the share of negative labels as its value."""
    return [e.classes[0]] * len(e.found.rows), e.counts.shares[:, 0]


_CALLED_POSITIVE = Loss("called positive", lambda rows: rows.prediction == 1)
_CALLED_NEGATIVE = Loss("called negative", lambda rows: rows.prediction == 0)
_POSITIVE = Loss("positive", lambda rows: rows.label == 1)

SHARE_POSITIVE = share_of_rows("calibration", "Share of rows that are positive.", _POSITIVE)

# The rows that a rate can be a share of, what to say where there are none, and their right and wrong outcomes.
_ROWS_THAT_ARE = {
    "predicted positive": (_CALLED_POSITIVE, "nothing is predicted positive", "TP", "FP"),
    "predicted negative": (_CALLED_NEGATIVE, "nothing is predicted negative", "TN", "FN"),
    "positive": (_POSITIVE, "no label is positive", "TP", "FN"),
    "negative": (Loss("negative", lambda rows: rows.label == 0), "no label is negative", "TN", "FP"),
}


def _rate(name: str, explanation: str, outcome: Loss, among: str, **traits: Any) -> Metric:
    some, if_no_rows, right, wrong = _ROWS_THAT_ARE[among]
    loss = Loss(f"{outcome.name} among {some.name}", lambda rows: outcome.of(rows) * some.of(rows), per=some)
    latex = f"{right if outcome is RIGHT else wrong} / ({right} + {wrong})"
    return share_of_rows(name, explanation, loss, if_no_rows, latex=latex, **traits)


def _f_beta(name: str, beta: float) -> Metric:
    balance = "equally" if beta == 1 else f"with recall counting {beta:g} times as much"
    baseline = always_positive(lambda p: (1 + beta**2) * p / (beta**2 * p + 1))
    explanation = f"Precision and recall combined, {balance}."
    latex = r"(1+\beta^2) TP / ((1+\beta^2) TP + \beta^2 FN + FP)"
    return Metric(name, explanation, partial(f_beta, beta), latex=latex, baseline=baseline, decided_by="hits")


_OF_POSITIVE_CLASS = (
    _rate(
        "precision",
        "Of the rows predicted positive, the share that are positive.",
        RIGHT,
        "predicted positive",
        baseline=always_positive(lambda p: p),
    ),
    _rate("recall", "Of the positive rows, the share that are predicted positive.", RIGHT, "positive"),
    _rate("specificity", "Of the negative rows, the share that are predicted negative.", RIGHT, "negative"),
    _rate(
        "fpr", "Of the negative rows, the share that are wrongly predicted positive.", WRONG, "negative", better="lower"
    ),
    _f_beta("f1", 1),
    _f_beta("f2", 2),
    _f_beta("f0.5", 0.5),
)


_ratio = partial(Metric, interval="log", high=math.inf, requires="probabilities")

CALIBRATION_RATIO = _ratio(
    "calibration_ratio",
    "The positives that the scores predict, for each one observed.",
    calibration_ratio,
    better="one",
    latex="E[p] / E[y]",
    needs=Needs(aggregators=(CALIBRATION_SUMS,)),
    influences=_influence_on_calibration,
)


def of_positives(statistic: RankStatistic, e: Evidence) -> Estimate:
    """A statistic about the rows predicted positive, which is 1 where every row is positive."""
    estimate = rank_estimate(statistic.name, e)
    estimate.support = e.counts.sides
    return estimate.unless(estimate.support[0].value == 0, "no label is positive")


def of_both_classes(statistic: RankStatistic, e: Evidence) -> Estimate:
    estimate = of_positives(statistic, e)
    return estimate.unless(estimate.support[1].value == 0, "no label is negative")


def roc_auc(e: Evidence) -> Estimate:
    return noting_inversion(of_both_classes(AUC, e))


def gini(e: Evidence) -> Estimate:
    estimate = roc_auc(e)
    return estimate.mapped(2 * estimate.value - 1, 2)


_SHARE_OF_POSITIVES = frequencies(lambda shares: np.where(shares[:, 1] > 0, shares[:, 1], np.nan))


def _at_limit(
    statistic: BestAtLimit, aim: str, measure: Callable[[RankStatistic, Evidence], Estimate], **traits: Any
) -> Metric:
    def formula(e: Evidence) -> Estimate:
        estimate = measure(statistic, e)
        cut = e.cut(statistic.name)
        estimate.noting(np.isinf(cut.threshold), "no threshold that finds a positive meets the limit")
        estimate.noting(np.isfinite(cut.threshold), lambda at: f"at threshold {cut.threshold[at]}")
        false_rows = cut.fp / e.counts.sides[1].value * e.counts.label_rows[:, 0]
        estimate.without_interval(
            ~(false_rows > FEW_ROWS - 1e-6), f"under {FEW_ROWS} false positives fix the threshold"
        )
        extreme = np.full(len(false_rows), statistic.limit in (0, 1))
        return estimate.without_interval(extreme, "the limit is an extreme", NoteKind.NO_METHOD)

    explanation = f"The highest {aim} {statistic.limit:g}."
    return rank_metric(statistic.name, explanation, formula, statistic, at_threshold=True, **traits)


def _recall_at_fpr(name: str, limit: float) -> Metric:
    aim = "recall of any threshold with a false positive rate of at most"
    latex, baseline = r"\max\{TPR_t : FPR_t \le x\}", chance_level(float(limit == 1))
    return _at_limit(RecallAtFpr(name, _fraction(name, limit)), aim, of_both_classes, latex=latex, baseline=baseline)


def _recall_at_precision(name: str, limit: float) -> Metric:
    aim = "recall of any threshold with a precision of at least"
    # A constant predicts every row positive or none.
    baseline = frequencies(lambda shares: np.where(shares[:, 1] > 0, shares[:, 1] >= limit - 1e-12, np.nan))
    latex = r"\max\{TPR_t : PPV_t \ge x\}"
    return _at_limit(RecallAtPrecision(name, _fraction(name, limit)), aim, of_positives, latex=latex, baseline=baseline)


def _precision_at_recall(name: str, limit: float) -> Metric:
    statistic = PrecisionAtRecall(name, _fraction(name, limit, may_be_zero=False))
    aim = "precision of any threshold with a recall of at least"
    return _at_limit(statistic, aim, of_positives, latex=r"\max\{PPV_t : TPR_t \ge x\}", baseline=_SHARE_OF_POSITIVES)


def _precision_at_top(name: str, share: float) -> Metric:
    statistic = PrecisionAtTop(name, _fraction(name, share, may_be_zero=False))

    def formula(e: Evidence) -> Estimate:
        estimate = rank_estimate(name, e)
        estimate.support = e.counts.sides
        few = share * e.counts.label_rows.sum(axis=1) < 2 * FEW_ROWS
        return estimate.without_interval(few, f"under {2 * FEW_ROWS} rows are in the top share")

    explanation = f"Of the {100 * share:g}% of rows that score highest, the share that are positive."
    latex, baseline = r"E[y \mid p \text{ in the top } x]", frequencies(lambda shares: shares[:, 1])
    return rank_metric(name, explanation, formula, statistic, latex=latex, baseline=baseline, at_threshold=True)


def _fraction(name: str, limit: float, *, may_be_zero: bool = True) -> float:
    if limit > 1 or not (limit or may_be_zero):
        example = f"{name.rpartition('_')[0]}_0.05"
        allowed = "from 0 to 1" if may_be_zero else "above 0 and at most 1"
        raise InputError(f"The limit in {name!r} must be a fraction {allowed}, as in {example!r}.")
    return limit


_OF_SCORES = (
    auc_metric(
        "roc_auc",
        "The chance that a positive row scores above a negative one; 0.5 is guessing.",
        roc_auc,
        baseline=chance_level(0.5),
        latex="P(p^+ > p^-) + P(p^+ = p^-)/2",
    ),
    rank_metric(
        "average_precision",
        "Precision averaged over every level of recall; guessing gets the share of positives.",
        partial(of_positives, AVERAGE_PRECISION),
        AVERAGE_PRECISION,
        latex=r"\sum_t PPV_t \Delta TPR_t",
        baseline=_SHARE_OF_POSITIVES,
        decided_by="top ranks",
    ),
    auc_metric(
        "gini",
        "Twice the AUC minus one: 0 is guessing and 1 is a perfect ranking.",
        gini,
        low=-1.0,
        latex="2 AUC - 1",
        baseline=chance_level(0),
    ),
    rank_metric(
        "ks",
        "The widest gap between the true and false positive rates at any threshold.",
        partial(of_both_classes, KS),
        KS,
        interval="widest gap",
        latex=r"\max_t \lvert TPR_t - FPR_t\rvert",
        baseline=chance_level(0),
    ),
)


BY_DEFAULT = (
    *_OF_SCORES,
    *ACCURACIES,
    *_OF_POSITIVE_CLASS,
    # Two classes need no order.
    *(replace(each, requires="classes") for each in AGREEMENTS),
    *probability_metrics(),
    COST,
)
ON_REQUEST = (
    _rate(
        "fnr",
        "Of the positive rows, the share that are wrongly predicted negative.",
        WRONG,
        "positive",
        better="lower",
        title="FNR",
    ),
    _rate(
        "npv",
        "Of the rows predicted negative, the share that are negative.",
        RIGHT,
        "predicted negative",
        baseline=always_negative,
        title="NPV",
    ),
    share_of_rows(
        "selection_rate", "Share of rows predicted positive.", _CALLED_POSITIVE, better=None, latex=r"P(\hat y = 1)"
    ),
    _ratio(
        "normalized_entropy",
        "Log loss over that of always giving the share of positives: under 1, the model adds something.",
        normalized_entropy,
        better="lower",
        needs=Needs(losses=(LOG_LOSS,)),
        influences=_influence_on_entropy,
        baseline=chance_level(1),
        latex=r"E[\ln p_y] / E[\ln P(y)]",
    ),
    CALIBRATION_RATIO,
    Metric(
        "brier_miscalibration",
        "How much of the Brier score an isotonic map of the scores would take away.",
        brier_miscalibration,
        latex=r"E[(p - y)^2] - E[(\mathrm{iso}(p) - y)^2]",
        better="lower",
        interval=None,
        requires="probabilities",
        needs=Needs(losses=(BRIER,), hull=True),
    ),
)
FAMILIES = (
    Family(f"f{NUMBER}", lambda name, beta: _f_beta(name, beta) if beta > 0 else None, "f3"),
    Family(f"recall_at_fpr_{NUMBER}", _recall_at_fpr, "recall_at_fpr_0.01"),
    Family(f"recall_at_precision_{NUMBER}", _recall_at_precision, "recall_at_precision_0.9"),
    Family(f"precision_at_recall_{NUMBER}", _precision_at_recall, "precision_at_recall_0.8"),
    Family(f"precision_at_top_{NUMBER}", _precision_at_top, "precision_at_top_0.01"),
)
