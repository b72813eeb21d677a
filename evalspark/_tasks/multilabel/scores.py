"""Metrics of how well each tag's score puts the rows in order."""

from dataclasses import replace
from functools import partial

import numpy as np

from evalspark._kernels.influences import InfluenceFunction
from evalspark._kernels.ranks.statistics import AUC, AVERAGE_PRECISION, RankStatistic
from evalspark._kernels.spec import Array
from evalspark._tasks.classification.metrics import (
    AS_ZERO,
    FEW_ROWS,
    auc_metric,
    noting_classes,
    noting_inversion,
    rank_estimate,
    rank_metric,
    with_small_classes,
)
from evalspark._tasks.evidence import Divisor, Estimate, Evidence, Summed
from evalspark._tasks.metric import Best
from evalspark._tasks.multilabel.metrics import (
    NO_LABEL,
    influence_on_sum,
    tag_shares,
)

_HAVING, _LACKING = "tags that rows have", "tags that rows lack"


def _of_each_tag(statistic: RankStatistic, e: Evidence) -> Estimate:
    values = e.of_lanes(e.found.sort.settled[statistic.name].value)
    estimate = Estimate(values, Summed(statistic.name), (e.counts.actual,))
    lacking = _weights_of_sides(e)[:, :-1, 0] * (e.found.rows / e.scaled_weight)[:, None]
    estimate.unless(e.counts.actual.value == 0, "no label has the tag")
    estimate.unless(np.isnan(values), "every label has the tag")
    if statistic is AUC:
        noting_inversion(estimate)
    return estimate.without_interval(lacking < FEW_ROWS - 1e-6, f"under {FEW_ROWS} rows lack the tag")


def _weights_of_sides(e: Evidence) -> Array:
    """By slice and lane, the weight of the negatives and of the positives. The last lane pools the tags."""
    lanes = e.found.sort.lanes
    return e.of_lanes(lanes.sum(lanes.weight), with_pool=True)


def _micro(statistic: RankStatistic, e: Evidence) -> Estimate:
    estimate, (lacking, having) = rank_estimate(f"{statistic.name}_micro", e), _weights_of_sides(e)[:, -1].T
    estimate.support = (Divisor(_HAVING, value=having), Divisor(_LACKING, value=lacking))
    return estimate.unless(having == 0, NO_LABEL).unless(np.isnan(estimate.value), "every label has every tag")


def _influences_on_sides(e: Evidence, is_tested: bool) -> dict[str, InfluenceFunction]:
    """They tell how many rows each side of the pooled scores rests on."""
    having = influence_on_sum(e.counts.actual.sum())
    return {_HAVING: having, _LACKING: replace(having, slopes=-having.slopes, base=having.base + len(e.classes))}


def _macro_auc(e: Evidence) -> Estimate:
    estimate, left_out = rank_estimate("roc_auc_macro", e), np.isnan(_of_each_tag(AUC, e).value)
    estimate.unless(np.isnan(estimate.value), "each tag is in no label or in every label")
    noting_classes(estimate, "leaves out what no or every label has", left_out, e)
    return with_small_classes(noting_inversion(estimate), e, ~left_out)


def _macro_average_precision(e: Evidence) -> Estimate:
    absent = e.counts.actual.value == 0
    estimate = rank_estimate("average_precision_macro", e).unless(absent.all(axis=1), NO_LABEL)
    return with_small_classes(noting_classes(estimate, AS_ZERO, absent, e), e, e.counts.present)


def _constant_auc(e: Evidence) -> Best:
    return tag_shares(e).tolist(), _macro_auc(e).value * 0 + 0.5


def _constant_average_precision(e: Evidence) -> Best:
    shares = tag_shares(e)
    return shares.tolist(), np.where(shares.any(axis=1), shares.mean(axis=1), np.nan)


_average_precision = partial(rank_metric, statistic=AVERAGE_PRECISION)

OF_ALL_SCORES = (
    auc_metric(
        "roc_auc_micro",
        "The AUC of all tags' scores pooled, which also rewards knowing which tags are common.",
        partial(_micro, AUC),
        influences=_influences_on_sides,
    ),
    auc_metric(
        "roc_auc_macro",
        "The tags' AUC, averaged with every tag counting equally; 0.5 is guessing.",
        _macro_auc,
        baseline=_constant_auc,
    ),
    _average_precision(
        "average_precision_micro",
        "The average precision of all tags' scores pooled.",
        partial(_micro, AVERAGE_PRECISION),
        influences=_influences_on_sides,
        decided_by="top ranks",
    ),
    _average_precision(
        "average_precision_macro",
        "The tags' average precision, averaged with every tag counting equally.",
        _macro_average_precision,
        baseline=_constant_average_precision,
        interval="mean of precisions",
    ),
)

OF_EACH_SCORE = (
    auc_metric(
        "roc_auc",
        "The chance that a row with the tag scores above a row without it.",
        partial(_of_each_tag, AUC),
        per_class=True,
    ),
    _average_precision(
        "average_precision",
        "The tag's precision, averaged over every level of recall.",
        partial(_of_each_tag, AVERAGE_PRECISION),
        per_class=True,
        decided_by="top ranks",
    ),
)
