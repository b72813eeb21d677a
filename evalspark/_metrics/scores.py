"""Metrics of scores: how well they rank, and how good they are as probabilities."""

import numpy as np

from evalspark._metrics.classification import FEW_ROWS, both_classes, named, with_small_classes
from evalspark._metrics.evidence import Estimate, Evidence, Summed

NOT_PROBABILITIES = "a score outside [0, 1], so the scores are not probabilities"
INVERTED = "the AUC is under 0.5: the score may be inverted"


def ranked(name: str, e: Evidence) -> Estimate:
    positives, negatives = both_classes(e)
    estimate = Estimate(e.of_lanes(e.found.settled[name].value), Summed(name), (positives, negatives))
    estimate.unless(positives.value == 0, "no label is positive")
    # These two are about the rows predicted positive, and are 1 where every row is positive.
    if not name.startswith(("average_precision", "recall_at_precision")):
        estimate.unless(negatives.value == 0, "no label is negative")
    return estimate


def roc_auc(e: Evidence) -> Estimate:
    estimate = ranked("roc_auc", e)
    return estimate.noting(estimate.value < 0.5 - 1e-12, INVERTED)


def gini(e: Evidence) -> Estimate:
    estimate = roc_auc(e)
    return estimate.mapped(2 * estimate.value - 1, 2)


def recall_at(name: str, e: Evidence) -> Estimate:
    estimate = ranked(name, e)
    threshold, _, fp = e.of_lanes(e.found.settled[name].cut).T
    estimate.noting(np.isinf(threshold), "no threshold that finds a positive meets the limit")
    estimate.noting(np.isfinite(threshold), lambda at: f"at threshold {threshold[at]}")
    false_rows = fp / both_classes(e)[1].value * e.counts.label_rows[:, 0]
    estimate.without_interval(~(false_rows > FEW_ROWS - 1e-6), f"under {FEW_ROWS} false positives fix the threshold")
    return estimate.without_interval(
        np.full(len(fp), float(name.rpartition("_")[2]) in (0, 1)), "the limit is an extreme"
    )


def class_auc(e: Evidence) -> Estimate:
    c = e.counts
    estimate = Estimate(e.of_lanes(e.found.settled["roc_auc"].value), Summed("roc_auc"), (c.actual,))
    estimate.unless(c.actual.value == 0, "no label has the class")
    rest = c.label_rows.sum(axis=1, keepdims=True) - c.label_rows
    estimate.unless(rest == 0, "every label has the class").noting(estimate.value < 0.5 - 1e-12, INVERTED)
    return estimate.without_interval(rest < FEW_ROWS, f"under {FEW_ROWS} rows have another class")


def averaged_auc(name: str, e: Evidence) -> Estimate:
    labelled = e.counts.actual.value > 0
    estimate = Estimate(e.of_lanes(e.found.settled[name].value), Summed(name))
    estimate.unless(labelled.sum(axis=1) == 1, "all labels are the same class")
    if name == "roc_auc_macro":
        unlabelled = e.counts.present & ~labelled
        estimate.noting(unlabelled.any(axis=1), lambda at: f"leaves out what no label has: {named(e, unlabelled[at])}")
        with_small_classes(estimate, e)
    return estimate.noting(estimate.value < 0.5 - 1e-12, INVERTED)


def probability_loss(name: str, e: Evidence) -> Estimate:
    estimate = e.mean(name, NOT_PROBABILITIES)
    if name == "brier":
        # Scores that do not sum to 1 can pass the usual range.
        estimate.bounds = 0.0, float(np.nanmax([1 if len(e.classes) == 2 else 2, *estimate.value]))
    if e.found.spec.task == "binary":
        return estimate
    return estimate.noting(
        e.found.mean(e.model, "unnormalised") > 0, "some rows' scores do not sum to 1; used as given"
    )


def top_k(k: int, e: Evidence) -> Estimate:
    return e.mean(f"top_{k}")


def ece(e: Evidence) -> Estimate:
    estimate = Estimate(np.abs(e.found.calibration_gaps(e.model)).sum(axis=1), Summed("ece", 1 / e.scaled_weight))
    return e.unless_undefined(estimate, "ece", NOT_PROBABILITIES)
