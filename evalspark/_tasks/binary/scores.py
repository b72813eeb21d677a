"""Metrics of how well a score puts the positive rows above the negative ones."""

from functools import partial

import numpy as np

from evalspark._core.errors import InputError
from evalspark._core.notes import NoteKind
from evalspark._kernels.ranks.cuts import (
    KS,
    BestAtLimit,
    PrecisionAtRecall,
    PrecisionAtTop,
    RecallAtFpr,
    RecallAtPrecision,
)
from evalspark._kernels.ranks.statistics import AUC, AVERAGE_PRECISION, RankStatistic
from evalspark._tasks.classification.baselines import chance_level, frequencies
from evalspark._tasks.classification.metrics import (
    FEW_ROWS,
    auc_metric,
    noting_inversion,
    rank_estimate,
    rank_metric,
)
from evalspark._tasks.evidence import Estimate, Evidence
from evalspark._tasks.metric import NUMBER, Family, Metric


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


def _at_limit(estimate: Estimate, statistic: BestAtLimit, e: Evidence) -> Estimate:
    cut = e.cut(statistic.name)
    estimate.noting(np.isinf(cut.threshold), "no threshold that finds a positive meets the limit")
    estimate.noting(np.isfinite(cut.threshold), lambda at: f"at threshold {cut.threshold[at]}")
    false_rows = cut.fp / e.counts.sides[1].value * e.counts.label_rows[:, 0]
    estimate.without_interval(~(false_rows > FEW_ROWS - 1e-6), f"under {FEW_ROWS} false positives fix the threshold")
    extreme = np.full(len(false_rows), statistic.limit in (0, 1))
    return estimate.without_interval(extreme, "the limit is an extreme", NoteKind.NO_METHOD)


_SHARE_OF_POSITIVES = frequencies(lambda shares: np.where(shares[:, 1] > 0, shares[:, 1], np.nan))


def _recall_at_fpr(name: str, limit: float) -> Metric:
    statistic = RecallAtFpr(name, _fraction(name, limit))
    return rank_metric(
        name,
        f"The highest recall of any threshold with a false positive rate of at most {limit:g}.",
        lambda e: _at_limit(of_both_classes(statistic, e), statistic, e),
        statistic,
        baseline=chance_level(float(limit == 1)),
        at_threshold=True,
    )


def _recall_at_precision(name: str, limit: float) -> Metric:
    statistic = RecallAtPrecision(name, _fraction(name, limit))
    return rank_metric(
        name,
        f"The highest recall of any threshold with a precision of at least {limit:g}.",
        lambda e: _at_limit(of_positives(statistic, e), statistic, e),
        statistic,
        # A constant predicts every row positive or none.
        baseline=frequencies(lambda shares: np.where(shares[:, 1] > 0, shares[:, 1] >= limit - 1e-12, np.nan)),
        at_threshold=True,
    )


def _precision_at_recall(name: str, limit: float) -> Metric:
    statistic = PrecisionAtRecall(name, _fraction(name, limit, may_be_zero=False))
    return rank_metric(
        name,
        f"The highest precision of any threshold with a recall of at least {limit:g}.",
        lambda e: _at_limit(of_positives(statistic, e), statistic, e),
        statistic,
        baseline=_SHARE_OF_POSITIVES,
        at_threshold=True,
    )


def _precision_at_top(name: str, share: float) -> Metric:
    statistic = PrecisionAtTop(name, _fraction(name, share, may_be_zero=False))

    def formula(e: Evidence) -> Estimate:
        estimate = rank_estimate(name, e)
        estimate.support = e.counts.sides
        few = share * e.counts.label_rows.sum(axis=1) < 2 * FEW_ROWS
        return estimate.without_interval(few, f"under {2 * FEW_ROWS} rows are in the top share")

    explanation = f"Of the {100 * share:g}% of rows that score highest, the share that are positive."
    return rank_metric(name, explanation, formula, statistic, baseline=frequencies(lambda shares: shares[:, 1]))


def _fraction(name: str, limit: float, *, may_be_zero: bool = True) -> float:
    if limit > 1 or not (limit or may_be_zero):
        example = f"{name.rpartition('_')[0]}_0.05"
        allowed = "from 0 to 1" if may_be_zero else "above 0 and at most 1"
        raise InputError(f"The limit in {name!r} must be a fraction {allowed}, as in {example!r}.")
    return limit


RECALL_AT_FPR = Family(f"recall_at_fpr_{NUMBER}", _recall_at_fpr, "recall_at_fpr_0.01")
RECALL_AT_PRECISION = Family(f"recall_at_precision_{NUMBER}", _recall_at_precision, "recall_at_precision_0.9")
PRECISION_AT_RECALL = Family(f"precision_at_recall_{NUMBER}", _precision_at_recall, "precision_at_recall_0.8")
PRECISION_AT_TOP = Family(f"precision_at_top_{NUMBER}", _precision_at_top, "precision_at_top_0.01")

OF_SCORES = (
    auc_metric(
        "roc_auc",
        "The chance that a positive row scores above a negative one; 0.5 is guessing.",
        roc_auc,
        baseline=chance_level(0.5),
    ),
    rank_metric(
        "average_precision",
        "Precision averaged over every level of recall; guessing gets the share of positives.",
        partial(of_positives, AVERAGE_PRECISION),
        AVERAGE_PRECISION,
        baseline=_SHARE_OF_POSITIVES,
        decided_by="top ranks",
    ),
    auc_metric(
        "gini",
        "Twice the AUC minus one: 0 is guessing and 1 is a perfect ranking.",
        gini,
        low=-1.0,
        baseline=chance_level(0),
    ),
    rank_metric(
        "ks",
        "The widest gap between the true and false positive rates at any threshold.",
        partial(of_both_classes, KS),
        KS,
        interval="widest gap",
        baseline=chance_level(0),
    ),
)
