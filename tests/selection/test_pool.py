"""Fits in other processes."""

import os
import signal
import time
import warnings

import joblib
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold

import evalspark as es

OPTIONS = {"task": "regression", "label": "amount", "features": "a", "metric": "r2", "metrics": "r2"}


@pytest.fixture(autouse=True)
def _no_pool():
    """Unlike the other tests, these have as many workers as users do."""


def test_workers_fit_a_class_that_they_cannot_import_on_rows_that_they_share():
    class Telling(Ridge):
        def fit(self, x, y):
            warnings.warn(f"in {'the caller' if os.getpid() == caller else 'a worker'}", stacklevel=1)
            return super().fit(x, y)

    # Enough rows for joblib to map them from a file.
    caller, (a, noise) = os.getpid(), np.random.default_rng(0).normal(size=(2, 100_000))
    rows, grid, seen = {"a": a, "amount": a + noise}, {"alpha": [1e5, 1, 1e4]}, []
    search = es.tune(Telling(), rows, grid=grid, splitter=KFold(2), progress=lambda *pair: seen.append(pair), **OPTIONS)
    expected = GridSearchCV(Ridge(), grid, cv=KFold(2)).fit(a[:, None], a + noise).cv_results_["mean_test_score"]
    assert list(search.trials.sort_values("trial")["score"]) == pytest.approx(expected, abs=1e-9)
    assert search.notes == ["In 2 of 2 fits: UserWarning: in a worker"]
    assert seen == [(done, 7) for done in range(1, 8)]
    assert type(search.best_model) is Telling


def test_a_candidate_that_kills_its_worker_does_not_take_the_others_with_it(table):
    class Fatal(Ridge):
        def fit(self, x, y):
            os._exit(1)

    families, seen = {"ridge": Ridge(), "fatal": Fatal()}, []
    search = es.tune(families, table, splitter=KFold(2), progress=lambda *pair: seen.append(pair), **OPTIONS)
    assert list(search.trials["status"]) == ["ok", "failed"]
    assert "TerminatedWorkerError" in search.trials["reason"][1]
    assert seen[-1] == (5, 5)


def test_ctrl_c_stops_the_search_and_its_workers(table, tmp_path):
    class Interrupts(Ridge):
        def fit(self, x, y):
            if x["a"][0] == first:
                (tmp_path / "worker").write_text(str(os.getpid()))
                os.kill(caller, signal.SIGINT)
            time.sleep(60)

    caller, first = os.getpid(), table["a"][0]
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with joblib.parallel_config(n_jobs=2), pytest.raises(KeyboardInterrupt):
            es.tune(Interrupts(), table, splitter=KFold(2), **OPTIONS)
    finally:
        signal.signal(signal.SIGINT, before)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "worker").read_text()), 0)


def test_an_error_in_the_progress_function_is_not_blamed_on_a_candidate(table):
    with pytest.raises(ZeroDivisionError):
        es.tune(Ridge(), table, splitter=KFold(2), progress=lambda done, total: 1 / 0, **OPTIONS)
