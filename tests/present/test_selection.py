"""The pages of searches that are stored with the tests, and so need no Spark."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import evalspark as es
from evalspark._results.plain_data import to_plain
from tests.present.browsing import check_page
from tests.release.recording import unpickled

MARKUP = "<b>$k$-NN</b>"


@pytest.fixture(scope="module")
def search():
    """A stored search, given awkward names, a second family, a failure and bootstrap estimates."""
    stored, _ = unpickled("search")
    pair = stored.trials
    failed = {"rank": None, "status": "failed", "score": np.nan, "within_one_se": False, "reason": "no neighbours"}
    families = [
        pair.assign(name=MARKUP, params=[{"n_neighbors": 9}, {"n_neighbors": 1}]),
        pair.assign(name="linear", params=[{"class_weight": None}, {"class_weight": "balanced"}], rank=[3, 4]),
        pair[:1].assign(name=MARKUP, params=[{"n_neighbors": 0}], **failed),
    ]
    trials = pd.concat([each.astype({"rank": "Int64"}) for each in families], ignore_index=True).assign(trial=range(5))
    bootstrap = pd.DataFrame({"metric": ["f1"], "apparent": 0.7, "out_of_bag": 0.5, "estimate_632": 0.5736})
    boundary = replace(stored.best.boundary, features=("<i>x1", "x2"))
    return replace(stored, trials=trials, best=replace(stored.best, bootstrap=bootstrap, boundary=boundary))


def axes():
    return Figure().subplots()


def test_a_search_report_has_the_leaderboard_failures_and_boundary_with_users_text_as_text(search):
    # The holdout's curves are tested with evaluations.
    bare = es.Evaluation.from_json(search.holdout.to_json(curves=False))
    html = replace(search, holdout=bare).to_html()
    for words in ("Leaderboard", "Candidates with no score", "Decision boundary", ".632", f"{search.best_score:.4f}"):
        assert words in html
    assert "&lt;b&gt;$k$-NN" in html
    assert "<b>$k$" not in html
    assert "<i>x1" not in html


def test_a_validation_curve_draws_the_trials_scores(search):
    test = search.plot("n_neighbors", axes()).lines[0]
    scores = {trial.params.get("n_neighbors"): trial.score for trial in search.trials.itertuples()}
    assert np.asarray(test.get_xydata()).tolist() == [[1, scores[1]], [9, scores[9]]]
    assert [tick.get_text() for tick in search.plot("class_weight", axes()).get_xticklabels()] == ["None", "balanced"]


def test_a_cross_validation_draws_every_fold_and_every_sampled_row(search):
    cv = search.best
    tested = cv.folds.query("part == 'test' and metric == 'f1'")["value"]
    assert list(cv.plot("folds", axes()).collections[0].get_offsets()[:, 1]) == list(tested)
    assert sum(len(points.get_offsets()) for points in cv.plot("boundary", axes()).collections) == cv.rows


def test_a_relative_error_is_a_percentage_in_charts_and_words_alike(search):
    best = search.best
    renamed = {name: getattr(best, name).replace({"metric": {"f1": "mape"}}) for name in ("folds", "summary")}
    cv = replace(best, task="regression", metric="mape", bootstrap=None, **renamed)
    assert cv.plot("folds", axes()).yaxis.get_major_formatter()(0.25) == "25%"
    assert "as a fraction" not in cv._repr_html_()


def test_the_trials_are_logged_as_json_with_null_where_a_candidate_has_no_rank(search):
    trials = search._page().frames["trials"]
    stored = json.loads(json.dumps({name: to_plain(trials[name].tolist()) for name in trials}, allow_nan=False))
    assert (stored["rank"][0], stored["rank"][-1], stored["reason"][0]) == (1, None, None)


def test_a_learning_curve_draws_scores_against_training_rows():
    curve, _ = unpickled("learning_curve")
    drawn = curve.plot("learning_curve", axes()).lines[1].get_xydata()
    assert np.asarray(drawn).tolist() == curve.points[["train_rows", "score"]].to_numpy().tolist()
    assert "More data" in curve.to_html()


@pytest.mark.browser
def test_the_pages_open_cleanly_in_a_browser(search, tmp_path):
    for result in (search, search.best):
        result.to_html(tmp_path / "report.html")
        check_page(tmp_path / "report.html")
