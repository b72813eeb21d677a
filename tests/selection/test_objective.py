import numpy as np
import pytest

from evalspark._selection import fits
from evalspark._selection.scoring import Objective
from evalspark._selection.trials import folds_cannot_score, standard_error


def test_the_best_is_chosen_in_the_metrics_direction():
    scores = [np.nan, -3, -0.5, 1]
    best = {better: min(scores, key=Objective("m", better).loss) for better in ("higher", "lower", "zero")}
    assert best == {"higher": 1, "lower": -3, "zero": -0.5}


def test_rounding_in_a_mean_does_not_break_a_tie():
    one, other = np.mean([0.7, 0.8, 0.9]), np.mean([0.9, 0.8, 0.7])
    loss = Objective("accuracy", "higher").loss
    assert one != other
    assert loss(one) == loss(other) > loss(one + 1e-10)


def test_only_a_fault_of_the_folds_leads_to_pooling():
    assert folds_cannot_score([[1, np.nan], [2, np.nan]], [9, 9])
    assert folds_cannot_score([[1, 2, 3]], [1, 1, 2])
    assert not folds_cannot_score([[1, np.nan], [np.nan, 2]], [9, 9])


def test_repeats_do_not_shrink_the_standard_error():
    assert standard_error([1, 3] * 50, independent=2) == pytest.approx(np.std([1, 3] * 50, ddof=1) / 2**0.5)


def test_only_a_long_search_prints_its_progress(monkeypatch, capsys):
    clock = iter([0, 1, 30, 31])
    monkeypatch.setattr(fits, "monotonic", lambda: next(clock))
    meter = fits.Progress(True)
    meter.expect(8)
    for _ in range(3):
        meter.advance(1)
    assert capsys.readouterr().err == "evalspark: 2 of 8 fits in 0:00:30, about 0:01:30 left\n"
