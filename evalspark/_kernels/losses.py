"""Per-row quantities whose weighted mean is a metric. A row outside the quantity's domain gives NaN."""

from __future__ import annotations

import numpy as np

from evalspark._kernels.rows import Rows
from evalspark._kernels.spec import Array

CLIP = 1e-15
CALIBRATION_BINS = 10
CALIBRATION_EDGES = np.linspace(0, 1, CALIBRATION_BINS + 1).tolist()


def loss(name: str, rows: Rows, model: int) -> Array:
    if name in rows.custom[model]:
        values = rows.custom[model][name]
        return np.where(np.isfinite(values), values, np.nan)
    if rows.classes:
        score = rows.scores[model]
        if name.startswith("top_"):
            return _in_top(int(name[4:]), rows.label, score)
        return _only_probabilities(_score_loss(name, rows.label, score), score)
    return _error(name, rows.label, rows.predictions[model])


def _error(name: str, label: Array, prediction: Array) -> Array:
    if name == "squared_log":
        defined = (label > -1) & (prediction > -1)
        return np.where(defined, np.square(np.log1p(prediction) - np.log1p(label)), np.nan)
    error: Array = prediction - label
    if name.endswith("_relative"):
        error = np.where(label != 0, error / label, np.nan)
    return np.square(error) if name.startswith("squared") else np.abs(error) if name.startswith("absolute") else error


def _score_loss(name: str, label: Array, score: Array) -> Array:
    if name == "unnormalised":
        result = (np.abs(score.sum(axis=1) - 1) > 1e-3).astype(np.float64)
    elif name == "log_loss":
        # For a binary label, |1 - label - score| is the score of a positive and one minus that of a negative.
        truth = np.abs((1 - label) - score) if score.ndim == 1 else score[np.arange(len(label)), label]
        result = -np.log(np.clip(truth, CLIP, 1 - CLIP))
    elif score.ndim == 1:
        result = np.square(score - label)
    else:
        gaps = score.copy()
        gaps[np.arange(len(label)), label] -= 1
        # scikit-learn halves the score of two classes, so that it equals the binary one.
        result = np.einsum("ij,ij->i", gaps, gaps) / (2 if score.shape[1] == 2 else 1)
    return np.asarray(result)


def _in_top(k: int, label: Array, score: Array) -> Array:
    """Among tied scores the later class ranks higher, as in scikit-learn."""
    truth = score[np.arange(len(label)), label][:, None]
    ahead = (score > truth) | ((score == truth) & (np.arange(score.shape[1]) > label[:, None]))
    hits: Array = (np.count_nonzero(ahead, axis=1) < k).astype(np.float64)
    return hits


def _only_probabilities(values: Array, score: Array) -> Array:
    if score.min() >= 0 and score.max() <= 1:
        return values
    return np.where(((score < 0) | (score > 1)).reshape(len(score), -1).any(axis=1), np.nan, values)


def calibration(rows: Rows, model: int) -> tuple[Array, Array, Array]:
    """Each row's bin, its probability, and whether the event that it gives the probability of happened."""
    score = rows.scores[model]
    stated, happened = (
        (score, rows.label) if score.ndim == 1 else (score.max(axis=1), score.argmax(axis=1) == rows.label)
    )
    bins = np.minimum((np.clip(stated, 0, 1) * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
    # A bin holds its upper edge, as in scikit-learn's calibration_curve.
    bins -= stated <= np.array([-np.inf, *CALIBRATION_EDGES[1:]])[bins]
    return bins, _only_probabilities(stated, score), happened.astype(np.float64)
