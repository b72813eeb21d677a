"""The arithmetic from folds' scores to a verdict, on made-up scores."""

import math
from types import SimpleNamespace

import pytest
from scipy import stats

from evalspark import InputError
from evalspark._selection.candidates.candidate import Candidate
from evalspark._selection.fits import TEST, TRAIN, Fit
from evalspark._selection.scoring import Objective, Score
from evalspark._selection.summaries import rank_trials
from evalspark._selection.trials import Trial

AUC = Objective("roc_auc", "higher")


def trial(number, tested, pooled=None, error=None):
    candidate = Candidate("model", None, {"depth": number})
    folds = SimpleNamespace(names=[f"fold_{fold}" for fold in range(len(tested))], independent=len(tested))
    made = Trial(number, candidate, None, folds, [Fit(candidate, fold) for fold in range(len(tested))], error=error)
    for fold, value in enumerate(tested):
        made.scores[fold, TRAIN] = {"roc_auc": Score(1.0, 0.5, math.nan, 40, None)}
        made.scores[fold, TEST] = {"roc_auc": Score(value, 0.5, math.nan, 20, "one class")}
    if pooled:
        made.pooled = {"roc_auc": Score(pooled, 0.45, 0.03, 60, None)}
    return made


def test_a_summary_is_the_mean_over_folds_unless_it_is_pooled():
    scores = [0.6, 0.7, 0.95]
    made = trial(0, scores, pooled=0.8)
    mean, pooled = (made.summary("roc_auc", TEST, made.pooled, pooling) for pooling in (False, True))
    assert (mean.score, mean.standard_error, mean.baseline) == pytest.approx((0.75, stats.sem(scores), 0.5))
    assert (pooled.score, pooled.standard_error, pooled.baseline) == (0.8, 0.03, 0.45)
    assert made.summary("roc_auc", TRAIN, made.pooled, True).score == 1


def test_a_single_fold_takes_its_standard_error_from_the_interval():
    made = trial(0, [0.8], pooled=0.8)
    assert made.summary("roc_auc", TEST, made.pooled, False).standard_error == 0.03


def test_one_candidates_undefined_fold_sets_it_aside_but_everyones_leads_to_pooling():
    gappy = trial(0, [0.99, math.nan], pooled=0.9)
    order, pooling = rank_trials([gappy, trial(1, [0.6, 0.6]), trial(2, [1, 1], error="broke")], AUC)
    assert ([each.number for each in order], pooling) == ([1, 0, 2], False)
    assert gappy.why_unscored("roc_auc", False) == "roc_auc is undefined in fold_1: one class"
    order, pooling = rank_trials([gappy, trial(1, [0.6, math.nan], pooled=0.95)], AUC)
    assert ([each.number for each in order], pooling) == ([1, 0], True)


def test_it_is_an_error_if_no_candidate_has_a_score():
    with pytest.raises(InputError, match=r"(?s)All 2 candidates failed.*depth=0.*depth=1.*broke"):
        rank_trials([trial(n, [1, 1], error="broke") for n in (0, 1)], AUC)
