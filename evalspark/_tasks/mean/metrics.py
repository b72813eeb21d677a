"""The mean of a score, with the interval that suits the values it takes."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalspark._kernels.aggregators import Extremes
from evalspark._kernels.losses import Loss
from evalspark._kernels.needs import Needs
from evalspark._tasks.evidence import Estimate, Evidence
from evalspark._tasks.metric import Metric, mean_loss
from evalspark._tasks.summaries import Summaries

_MOST_GRADES = 25

_SCORE = Loss("score", lambda rows: rows.score)
_FRACTIONAL = Loss("fractional", lambda rows: rows.score != np.rint(rows.score))
_SPAN = Extremes("score")

SCALE_NEEDS = Needs(means=(_FRACTIONAL,), aggregators=(_SPAN,))


class ScoreScale(NamedTuple):
    """The values that one model's scores take in the whole table."""

    low: float
    high: float
    is_whole: bool

    @classmethod
    def of(cls, found: Summaries, model: int) -> "ScoreScale":
        span, has_fractions = found.state(_SPAN, model), found.mean(model, _FRACTIONAL) > 0
        return cls(float(span.low.min()), float(span.high.max()), not has_fractions.any())

    @property
    def is_flag(self) -> bool:
        return self.is_whole and self.low >= 0 and self.high <= 1

    @property
    def is_graded(self) -> bool:
        return self.is_whole and self.high - self.low < _MOST_GRADES


def mean(e: Evidence) -> Estimate:
    """Grades pile up at the top of their scale, where a symmetric interval is too short on the lower side.

    So the interval has Wilson's form over the range of the scores. For pass flags it is Wilson's own.
    """
    estimate, scale = e.mean(_SCORE), ScoreScale.of(e.found, e.model)
    if scale.is_flag:
        estimate.bounds, estimate.interval = (0.0, 1.0), "wilson"
    elif scale.low < scale.high:
        estimate.bounds, estimate.interval = (scale.low, scale.high), "grades" if scale.is_graded else "score"
    return estimate


def mean_metric(better: str) -> Metric:
    explanation = "Mean of the score. For a pass flag, the share of rows that pass."
    metric = mean_loss("mean", explanation, _SCORE, latex="E[p]", better=better, interval="score", low=-math.inf)
    return replace(metric, formula=mean, needs=metric.needs | SCALE_NEEDS)
