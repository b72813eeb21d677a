import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, model_selection
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import evalspark as es
from evalspark import splits

FEATURES = ["a", "b", "c"]
KFOLD = splits.KFold(3, key="id")
REGRESSION = {"task": "regression", "label": "amount", "features": FEATURES}


def by_fold(cv, metric, part="test"):
    return cv.folds.query("metric == @metric and part == @part")["value"].to_numpy()


def test_folds_summary_and_pooled_match_scikit_learn(table, indices):
    cv = es.cross_validate(
        LogisticRegression(),
        table,
        splitter=KFOLD,
        task="binary",
        label="outcome",
        positive="churn",
        features=FEATURES,
        weight="weight",
        slices=["country", es.bins("a", quantiles=2)],
        custom={"sure": lambda score: score > 0.9},
        charts=False,
    )
    folds, pooled = indices(KFOLD, table), np.empty(len(table))
    expected = {"train": [], "test": []}
    for train, test in folds:
        model = LogisticRegression().fit(table.loc[train, FEATURES], table["outcome"][train])
        churn = model.predict_proba(table[FEATURES])[:, 0]
        pooled[test] = churn[test]
        for part, rows in (("train", train), ("test", test)):
            auc = metrics.roc_auc_score(table["late"][rows], churn[rows], sample_weight=table["weight"][rows])
            expected[part].append(auc)
    for part, values in expected.items():
        assert by_fold(cv, "roc_auc", part) == pytest.approx(values, abs=1e-9)
    summary = cv.summary.query("metric == 'roc_auc' and part == 'test'").iloc[0]
    assert cv["roc_auc"] == summary["mean"] == pytest.approx(np.mean(expected["test"]), abs=1e-9)
    assert summary["std"] == pytest.approx(np.std(expected["test"], ddof=1))
    german = table["country"] == "DE"
    assert cv.pooled.slice(country="DE")["log_loss"] == pytest.approx(
        metrics.log_loss(table["late"][german], pooled[german], sample_weight=table["weight"][german]), abs=1e-9
    )
    assert cv.pooled.slice(cv.pooled.slices[-1]).rows == (table["a"] > table["a"].median()).sum()
    assert cv.pooled["sure"] == pytest.approx(np.average(pooled > 0.9, weights=table["weight"]))
    assert (cv.folds[["fit_seconds", "predict_seconds", "model_bytes"]] > 0).all().all()
    assert pickle.loads(pickle.dumps(cv))["f1"] == cv["f1"]
    assert json.loads(cv.to_json())["format_version"] == 1
    assert "No problem found" in repr(cv)


def test_a_margin_ranks_but_is_never_read_as_a_probability(table, indices):
    model = LinearSVC(dual=False)
    options = {"task": "binary", "label": "late", "positive": 0, "features": FEATURES, "charts": False}
    cv = es.cross_validate(model, table, splitter=KFOLD, **options)
    expected = model_selection.cross_validate(
        model, table[FEATURES], table["late"], cv=indices(KFOLD, table), scoring=["roc_auc", "accuracy"]
    )
    assert by_fold(cv, "roc_auc") == pytest.approx(expected["test_roc_auc"], abs=1e-9)
    assert by_fold(cv, "accuracy") == pytest.approx(expected["test_accuracy"], abs=1e-9)
    assert "log_loss" not in set(cv.folds["metric"])


def test_leave_one_out_matches_its_closed_form():
    x, y = np.sin(np.arange(100)), np.sin(np.arange(100)) + np.cos(np.arange(100))
    options = {"task": "regression", "label": "y", "features": "x", "metrics": "rmse"}
    cv = es.cross_validate(Ridge(0), {"x": x, "y": y}, splitter=splits.LeaveOneOut(), **options)
    # A linear smoother's leave-one-out residual is its residual over one minus its leverage.
    leverage = 1 / 100 + (x - x.mean()) ** 2 / ((x - x.mean()) ** 2).sum()
    residual = (y - np.polyval(np.polyfit(x, y, 1), x)) / (1 - leverage)
    assert cv["rmse"] == pytest.approx(np.sqrt(np.mean(residual**2)), abs=1e-9)


def test_a_model_of_two_numbers_is_drawn_across_their_plane(table):
    rows = table.assign(step=table["id"] % 5)
    cv = es.cross_validate(Ridge(), rows, splitter=KFOLD, **REGRESSION | {"features": ["a", "step"]}, metrics="r2")
    train, drawn = KFOLD.split(rows)[0].train, cv.boundary
    corners = pd.DataFrame({"a": drawn.x[[-1, 0]], "step": [0, 4]})
    expected = Ridge().fit(train[["a", "step"]], train["amount"]).predict(corners)
    assert [drawn.predicted[0, -1], drawn.predicted[-1, 0]] == pytest.approx(expected)
    assert sorted(map(tuple, drawn.points)) == sorted(map(tuple, rows[["a", "step", "amount"]].to_numpy()))


@pytest.mark.parametrize(
    ("splitter", "cluster"),
    [
        (splits.KFold(2, repeats=2), "_split_key"),
        (splits.TimeHoldout("day", "2026-02-10"), "time_block"),
        (splits.MovingWindow("day", train="30d", test="20d", step="10d", key="id"), "time_block"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_splitter_trains_and_tests_on_its_own_rows(table, indices, splitter, cluster):
    cv = es.cross_validate(Ridge(), table, splitter=splitter, metrics=["r2"], **REGRESSION)
    expected = model_selection.cross_val_score(Ridge(), table[FEATURES], table["amount"], cv=indices(splitter, table))
    assert by_fold(cv, "r2") == pytest.approx(expected, abs=1e-9)
    assert cv.pooled.options.get("cluster") == cluster
    assert cv.diagnosis.figures["standard_error"] > 0


def test_untidy_columns_invalid_rows_and_training_weights_under_the_bootstrap(table, indices):
    untidy = pd.DataFrame(
        {
            "id": table["id"],
            "a.`b`": table["a"],
            "pair": table[["b", "c"]].to_numpy().tolist(),
            "prediction": table["amount"].where(table["id"] >= 2),
            "weight": table["weight"],
        }
    )
    options = {"task": "regression", "label": "prediction", "features": ["a.`b`", "PAIR"], "fit_weight": "weight"}
    splitter = splits.Bootstrap(2, key="id")
    with pytest.raises(es.InputError, match=r"2 invalid rows of 240.*'prediction'.*on_invalid='drop'"):
        es.cross_validate(Ridge(), untidy, splitter=splitter, **options)
    cv = es.cross_validate(Ridge(), untidy, splitter=splitter, metrics="r2", on_invalid="drop", **options)
    x, y = table[FEATURES], table["amount"]
    expected = [
        Ridge().fit(x.loc[train], y[train], table["weight"][train]).score(x.loc[test], y[test])
        for train, test in indices(splitter, table.query("id >= 2"))
    ]
    assert (cv.rows, cv.dropped) == (238, 2)
    assert "Left out 2 of 240 rows" in repr(es.CrossValidation.from_json(cv.to_json()))
    apparent = Ridge().fit(x[2:], y[2:], table["weight"][2:]).score(x[2:], y[2:])
    assert cv.bootstrap.set_index("metric")["apparent"]["r2"] == pytest.approx(apparent, abs=1e-9)
    assert by_fold(cv, "r2") == pytest.approx(expected, abs=1e-9)


def test_pandas_categories_and_float32_classes_reach_the_model(table, indices):
    x = table[["a"]].assign(
        shop=pd.Categorical(table["size"], ["small", "none", "large", "medium"]), band=pd.cut(table["b"], 3)
    )
    frame = x.assign(id=table["id"], y=table["late"].astype("float32"), prediction=table["c"])
    features = [*x.columns, "prediction"]
    # The selector finds the columns to encode by their dtype, as LightGBM and scikit-learn's boosting do.
    by_dtype = (
        FunctionTransformer(lambda part: part.apply(lambda each: each.cat.codes)),
        make_column_selector(dtype_include="category"),
    )
    model = make_pipeline(make_column_transformer(by_dtype, remainder="passthrough"), LogisticRegression())
    options = {"task": "binary", "label": "y", "features": features, "metric": "log_loss", "metrics": "log_loss"}
    search = es.tune(model, frame[:200], splitter=KFOLD, holdout=frame[200:], **options)
    x, y, folds = frame[features], frame["y"], indices(KFOLD, table[:200])
    expected = model_selection.cross_val_score(model, x, y, cv=folds, scoring="neg_log_loss")
    assert by_fold(search.best, "log_loss") == pytest.approx(-expected, abs=1e-6)
    chances = model.fit(x[:200], y[:200]).predict_proba(x[200:])
    assert search.best_model.predict_proba(x[200:]) == pytest.approx(chances, abs=1e-6)
    assert search.holdout["log_loss"] == pytest.approx(metrics.log_loss(y[200:], chances), abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": None}, "needs features="),
        ({"features": ["a", "amount"]}, "among the features"),
        ({"features": ["a", "bb"]}, "Did you mean 'b'"),
        ({"features": [0, 1]}, "feature must be a column name"),
        ({"fit_weight": np.ones(240)}, "fit_weight must be a column name"),
        ({"splitter": 5}, "splits.KFold"),
        ({"estimator": Ridge}, r"Ridge\(\)"),
        ({"estimator": "ridge"}, "not an estimator"),
        ({"slice": ["country"]}, "Did you mean 'slices'"),
        ({"metrics": ["rsme"]}, "'rmse'"),
        ({"prediction": "a"}, "each fitted model supplies it"),
        ({"parallelism": 0}, "from 1 up"),
        ({"engine": "sprak"}, "'spark'"),
        ({"engine": "local", "custom": {"miss": "amount - {prediction}"}}, "Only Spark can run custom SQL"),
        ({"custom": {"miss": lambda prediction, amuont: prediction - amuont}}, "Did you mean 'amount'"),
        ({"slices": [es.bins("country", quantiles=2)]}, "must hold numbers"),
        ({"task": "multiclass", "label": "day"}, "text, numbers or booleans"),
        ({"task": "binary", "label": "outcome"}, "positive="),
        ({"task": "binary", "label": "size"}, "task='multiclass'"),
        ({"task": "multiclass", "label": "size", "metric": "kappa_linear"}, "classes="),
    ],
)
def test_a_bad_call_names_its_cause(table, changes, message):
    call = {"estimator": Ridge(), "data": table, "splitter": KFOLD, **REGRESSION, **changes}
    with pytest.raises(es.InputError, match=message):
        es.cross_validate(**call)
