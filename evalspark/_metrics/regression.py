"""Metrics of a numeric prediction."""

import numpy as np

from evalspark._metrics.evidence import Estimate, Evidence, Summed

_UNDEFINED = {
    "squared_relative": "a label of zero",
    "absolute_relative": "a label of zero",
    "squared_log": "a label or prediction at or below -1",
}


def mean_error(name: str, e: Evidence) -> Estimate:
    return e.mean(name, _UNDEFINED.get(name, "an error too large for 64-bit floats"))


def root_mean_error(name: str, e: Evidence) -> Estimate:
    estimate = mean_error(name, e)
    root = np.sqrt(estimate.value)
    return estimate.mapped(root, np.where(root > 0, 0.5 / root, 0))


def r2(e: Evidence) -> Estimate:
    _, variance = e.found.moments("label")
    estimate = Estimate(
        1 - e.found.mean(e.model, "squared") / variance, Summed("r2", -1 / (e.scaled_weight * variance))
    )
    return estimate.unless(np.equal(*e.found.span("label")), "the label is constant")


def max_error(e: Evidence) -> Estimate:
    low, high = e.found.span((e.model, "error"))
    return Estimate(np.maximum(-low, high) + 0.0)
