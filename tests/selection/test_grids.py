import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import ParameterGrid

from evalspark import InputError
from evalspark._selection.candidates.grids import settings_of


def test_lists_give_every_combination_as_scikit_learn_does():
    grid = [{"a": [1, 2], "b": np.array([0.5, 1.5])}, {"a": range(3, 5), "c": ["x", None]}]
    assert settings_of(grid) == list(ParameterGrid(grid))


def test_no_grid_is_one_candidate_and_a_lone_value_is_fixed():
    assert settings_of(None) == [{}]
    assert settings_of({"kernel": "rbf", "weights": {0: 1, 1: 5}}) == [{"kernel": "rbf", "weights": {0: 1, 1: 5}}]


@pytest.mark.parametrize(
    ("start", "stop", "step", "expected"),
    [(2, 8, 3, [2, 5, 8]), (2, 7, 3, [2, 5]), (0.1, 0.3, 0.1, [0.1, 0.2, 0.3]), (0, 1, 0.5, [0.0, 0.5, 1.0])],
)
def test_a_range_includes_its_stop_and_keeps_whole_numbers_whole(start, stop, step, expected):
    values = [setting["a"] for setting in settings_of({"a": {"start": start, "stop": stop, "step": step}})]
    assert list(map(repr, values)) == list(map(repr, expected))


def test_random_search_is_seeded_and_never_repeats_a_setting():
    grid = {"a": range(5), "b": range(5)}
    drawn = settings_of(grid, trials=20, seed=1)
    assert drawn == settings_of(grid, trials=20, seed=1) != settings_of(grid, trials=20, seed=2)
    assert len({tuple(setting.values()) for setting in drawn}) == 20
    assert all(setting in settings_of(grid) for setting in drawn)
    assert settings_of(grid, trials=99) == settings_of(grid)


def test_random_search_does_not_list_a_huge_grid():
    assert len(settings_of({name: range(1_000) for name in "abcdefgh"}, trials=3)) == 3


def test_distributions_stay_in_bounds_and_log_spreads_over_magnitudes():
    grid = {"c": {"low": 1e-4, "high": 1.0, "log": True}, "k": {"low": 1, "high": 3}, "u": stats.uniform(5, 1)}
    drawn = settings_of(grid, trials=400)
    assert drawn == settings_of(grid, trials=400)
    assert {setting["k"] for setting in drawn} == {1, 2, 3}
    assert all(5 <= setting["u"] <= 6 and 1e-4 <= setting["c"] <= 1 for setting in drawn)
    assert np.mean([setting["c"] < 1e-2 for setting in drawn]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"a": []}, "no values for 'a'"),
        ({"a": {"start": 1, "stop": 5}}, "three numbers"),
        ({"a": {"start": 1, "stop": 5, "step": 0}}, "step above 0"),
        ({"a": {"low": 0, "high": 1, "log": True}}, "log scale"),
        ({"a": {"low": 0, "high": 1}}, "trials="),
        ({"a": range(200), "b": range(200)}, "40,000 candidates"),
        ([1, 2], "must map parameter names"),
    ],
)
def test_a_bad_grid_is_refused_with_the_remedy(grid, message):
    with pytest.raises(InputError, match=message):
        settings_of(grid)
