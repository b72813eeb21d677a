"""The metrics for forecasts and rare events, against scikit-learn or brute force."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.linear_model import Ridge

import evalspark as es
from tests.engine import local
from tests.engine.reference import table

QUANTILES = {0.1: "low", 0.9: "high"}
FORECAST = {"task": "regression", "label": "t"}
CLICKS = {"task": "binary", "label": "y"}


def forecasts(seed, rows=200):
    data = table(seed, rows).drop(columns=["v", "v2"])
    return data.assign(low=0.8 * data["p"], high=1.3 * data["p"], n=1 + data["c"] / 10)


def forecast_answers(data):
    y, p, w = (data[name].to_numpy() for name in "tpw")
    return {
        "wape": w @ abs(p - y) / (w @ abs(y)),
        "smape": np.average(2 * abs(p - y) / (abs(p) + abs(y)), weights=w),
        "mase": np.average(abs(p - y) / data["n"], weights=w),
        "pinball_0.1": sk.mean_pinball_loss(y, data["low"], alpha=0.1, sample_weight=w),
        "pinball_0.9": sk.mean_pinball_loss(y, data["high"], alpha=0.9, sample_weight=w),
        "pinball_0.25": sk.mean_pinball_loss(y, p, alpha=0.25, sample_weight=w),
        "coverage": np.average(data["t"].between(data["low"], data["high"]), weights=w),
        "interval_width": np.average(data["high"] - data["low"], weights=w),
        "poisson_deviance": sk.mean_poisson_deviance(y, p, sample_weight=w),
        "gamma_deviance": sk.mean_gamma_deviance(y, p, sample_weight=w),
        **{f"tweedie_deviance_{k}": sk.mean_tweedie_deviance(y, p, power=k, sample_weight=w) for k in (0, 1.5, 3)},
    }


def precision_at_top(y, s, w, share):
    room, found = share * w.sum(), 0.0
    for score in sorted(set(s), reverse=True):
        taken = min(room, w[s == score].sum())
        found, room = found + taken * np.average(y[s == score], weights=w[s == score]), room - taken
    return found / (share * w.sum())


def click_answers(data):
    y, s, w = (data[name].to_numpy() for name in "ysw")
    precision, recall, _ = sk.precision_recall_curve(y, s, sample_weight=w)
    base_rate = np.full(len(y), np.average(y, weights=w))
    return {
        "normalized_entropy": sk.log_loss(y, s, sample_weight=w) / sk.log_loss(y, base_rate, sample_weight=w),
        "calibration_ratio": (w @ s) / (w @ y),
        "selection_rate": np.average(s >= 0.5, weights=w),
        "fnr": 1 - sk.recall_score(y, s >= 0.5, sample_weight=w),
        "npv": sk.precision_score(y, s >= 0.5, pos_label=0, sample_weight=w),
        **{f"precision_at_top_{k}": precision_at_top(y, s, w, k) for k in (0.001, 0.3, 1)},
        **{f"precision_at_recall_{r}": precision[recall >= r - 1e-12].max() for r in (0.05, 0.8, 1)},
    }


def clicks(seed, levels=None, rows=200):
    data = table(seed, rows, levels=levels).drop(columns=["v", "v2"])
    return data.assign(s=data["s"].clip(0.01, 0.99))


def assert_answers(data, answers, weighted, **options):
    data = data if weighted else data.assign(w=1.0)
    result = local.evaluate(
        data, metrics=list(answers(data)), slices=["g"], weight="w" if weighted else None, **options
    )
    for own, rows in ((result, data), (result.slice(g="a"), data[data["g"] == "a"])):
        expected = answers(rows)
        assert {name: own[name] for name in expected} == pytest.approx(expected, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_forecast_metrics(seed):
    assert_answers(
        forecasts(seed), forecast_answers, seed % 2, **FORECAST, prediction="p", quantiles=QUANTILES, scale="n"
    )


@pytest.mark.parametrize("levels", [None, 3, 20])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_for_rare_events(levels, weighted):
    assert_answers(clicks(levels or 0, levels), click_answers, weighted, **CLICKS, score="s")


def regression(y, p, **options):
    return es.evaluate({"t": y, "p": p, "n": [0.0] * len(y)}, **FORECAST, prediction="p", **options)


def test_days_with_no_sales():
    result = regression([0.0, 4.0, 0.0], [0.0, 2.0, 1.0], metrics=["wape", "smape"])
    assert (result["wape"], result["smape"]) == pytest.approx((0.75, 8 / 9))


def test_pinball_punishes_the_low_side_at_a_high_level():
    assert regression([10.0, 10.0], [8.0, 14.0], metrics=["pinball_0.9"])["pinball_0.9"] == pytest.approx(1.1)


def test_a_flat_history_has_no_scale():
    result = regression([6.0], [8.0], scale="n")
    assert result["mae"] == 2
    assert math.isnan(result["mase"])
    assert result.metrics.set_index("metric")["note"]["mase"] == "no row has a scale above zero"


def test_undefined_values_say_why():
    rows = regression([0.0, 0.0], [1.0, 3.0], metrics=["wape", "gamma_deviance", "poisson_deviance"]).metrics
    assert rows["note"].tolist()[:2] == ["every label is zero", "2 rows have a label or prediction at or below zero"]
    assert rows["value"][2] == 4
    names = ["normalized_entropy", "calibration_ratio", "precision_at_recall_0.5", "fnr"]
    rows = es.evaluate({"y": [0, 0], "s": [0.1, 0.2]}, **CLICKS, score="s", metrics=names, confidence=0.9).metrics
    assert rows["value"].isna().all()
    assert rows["note"].tolist() == ["all labels are the same class", *["no label is positive"] * 3]


def test_quantiles_need_no_prediction_and_are_stored():
    data = forecasts(0)
    result = es.evaluate(data, **FORECAST, quantiles=QUANTILES, confidence=0.95, baseline=True, slices=["g"])
    assert list(result.slice(g="a").metrics["metric"]) == [
        "pinball_0.1",
        "pinball_0.9",
        "wql",
        "coverage",
        "interval_width",
        "interval_score",
    ]
    stored = es.Evaluation.from_json(result.to_json())
    assert es.evaluate(data, **stored.options)["coverage"] == result["coverage"]
    assert "quantile 0.9 high" in stored.to_html()
    assert es.evaluate(data, **FORECAST, quantiles={0.5: "p"})["mae"] == pytest.approx(
        abs(data["p"] - data["t"]).mean()
    )


def test_models_are_compared_on_their_own_quantiles():
    data = forecasts(1)
    models = {"point": "p", "banded": {"quantiles": QUANTILES}}
    row = es.compare(data, **FORECAST, models=models, metrics=["pinball_0.9"]).differences.iloc[0]
    new, old = (np.maximum(0.9 * (data["t"] - data[c]), 0.1 * (data[c] - data["t"])) for c in ("high", "p"))
    assert (row["difference"], row["p_value"]) == pytest.approx(((new - old).mean(), stats.ttest_rel(new, old).pvalue))


def test_unused_options_are_not_recorded():
    assert not {"count", "scale", "quantiles"} & set(regression([1.0], [1.0]).options)


@pytest.mark.parametrize("name", ["wape", "poisson_deviance", "gamma_deviance", "tweedie_deviance_1.5"])
def test_no_constant_beats_the_baseline(name):
    data = forecasts(2)
    constant, value = local.evaluate(
        data, **FORECAST, prediction="p", weight="w", metrics=name, baseline=True
    ).baseline(name)
    lower, own, higher = (forecast_answers(data.assign(p=constant * factor))[name] for factor in (0.98, 1, 1.02))
    assert value == pytest.approx(own, rel=1e-9)
    assert own < min(lower, higher)


@pytest.mark.parametrize("cluster", [None, "c"])
def test_wape_is_tested_against_its_constant_as_mae_is(cluster):
    data = forecasts(3, 2000).assign(p=lambda d: 0.98 * d["t"].median() + 0.02 * d["p"])
    options = {"metrics": ["mae", "wape"], "baseline": True, "confidence": 0.95, "cluster": cluster}
    mae, wape = es.evaluate(data, **FORECAST, prediction="p", **options).against_constant[["lower", "upper"]].to_numpy()
    assert wape * data["t"].mean() == pytest.approx(mae, rel=0.05)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("normalized_entropy", 0.1), ("precision_at_top_0.2", 0.2), ("precision_at_recall_0.6", 0.25)],
)
def test_intervals_are_as_wide_as_the_spread_between_samples(name, tolerance):
    random = np.random.default_rng(4)
    y = random.random(300_000) < 0.3
    data = {"y": y, "s": 1 / (1 + np.exp(1.5 - 1.5 * y - random.normal(size=len(y)))), "set": np.arange(len(y)) % 300}
    rows = es.evaluate(data, **CLICKS, score="s", metrics=name, slices=["set"], confidence=0.95).metrics[1:]
    assert (rows["upper"] - rows["lower"]).mean() / 3.92 == pytest.approx(rows["value"].std(), rel=tolerance)


def test_the_calibration_ratio_is_the_result_s_own_and_is_best_at_one():
    data = clicks(5, rows=2000).assign(fair=lambda d: d["s"] * d["y"].mean() / d["s"].mean() * 0.99)
    data = data.assign(fair=data["fair"].clip(0, 1), low=data["fair"] / 2, high=np.sqrt(data["s"]))
    comparison = es.compare(data, **CLICKS, models=["fair", "low", "high"], metrics="calibration_ratio", charts=True)
    assert comparison.differences["better"].tolist() == ["fair", "fair"]
    own = comparison["low"]
    assert tuple(own.calibration_ratio) == pytest.approx((own["calibration_ratio"], *own.interval("calibration_ratio")))
    assert "One is best." in own.to_html()


def test_the_precision_at_a_recall_has_a_threshold():
    data = clicks(6, 20)
    point = es.evaluate(data, **CLICKS, score="s", metrics="precision_at_recall_0.8").best_threshold(
        "precision_at_recall_0.8"
    )
    assert point.value == pytest.approx(sk.precision_score(data["y"], data["s"] >= point.threshold))
    assert point.recall >= 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "mase"}, "needs scale"),
        ({"metrics": "coverage", "quantiles": {0.9: "high"}}, "two or more levels"),
        ({"metrics": "mae", "quantiles": QUANTILES, "prediction": None}, "needs a prediction"),
        ({"metrics": "pinball_90"}, "between 0 and 1"),
        ({"metrics": "tweedie_deviance_0.5"}, "0, or 1 or more"),
        ({"quantiles": {10: "low"}}, "between 0 and 1"),
        ({"quantiles": ["low", "high"]}, "must map"),
        ({"scale": "g"}, "must hold numbers"),
        ({"task": "binary", "scale": "n"}, "does not apply"),
        ({"custom": {"x": {"numerator": "t"}}}, "denominator"),
        ({"custom": {"x": {"mean": "t", "better": "more"}}}, "higher, lower"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate(forecasts(0, 5), **{**FORECAST, "prediction": "p", **options})


@pytest.mark.parametrize(
    ("task", "name", "meant"),
    [
        ("binary", "pr_auc", "average_precision"),
        ("binary", "aucpr", "average_precision"),
        ("binary", "tpr", "recall"),
        ("binary", "areaUnderROC", "roc_auc"),
        ("binary", "binary_logloss", "log_loss"),
        ("binary", "F1_score", "f1"),
        ("multiclass", "weightedFMeasure", "f1_weighted"),
        ("multiclass", "roc_auc_ovr", "roc_auc_macro"),
        ("regression", "neg_mean_squared_error", "mse"),
        ("regression", "l1", "mae"),
        ("regression", "poisson-nloglik", "poisson_deviance"),
    ],
)
def test_another_library_s_name_leads_to_ours(task, name, meant):
    with pytest.raises(es.InputError, match=rf"Did you mean '{meant}'\?"):
        es.evaluate({"y": [0, 1]}, task=task, label="y", prediction="y", metrics=name)


def test_a_nightly_run_gates_counted_quantiles(tmp_path):
    forecasts(7).assign(day="2026-03-01").to_csv(tmp_path / "rows.csv", index=False)
    config = {
        "name": "demand",
        "input": str(tmp_path / "rows.csv"),
        "window": {"time": "day"},
        "evaluate": {**FORECAST, "quantiles": QUANTILES, "count": "c"},
        "gates": [{"metric": "coverage", "min": 0.9}],
        "output": {"history": str(tmp_path / "history"), "reports": str(tmp_path / "reports")},
    }
    run = es.run_nightly(config, date="2026-03-01")
    assert (run.verdict, run.result.rows) == ("fail", forecasts(7)["c"].sum())


def test_custom_metrics_can_be_ratios_and_know_their_direction(spark):
    data = forecasts(8)
    custom = {
        "wape": {"numerator": "abs({prediction} - t) * 100", "denominator": "abs(t)", "better": "lower"},
        "nearness": {"mean": "-abs({prediction} - t)", "better": "higher"},
        "nothing": {"numerator": "{prediction}", "denominator": "0"},
    }
    options = {**FORECAST, "models": ["p", "p2"], "weight": "w", "count": "c", "scale": "n", "slices": ["g"]}
    own = es.compare(data, metrics=["mase"], custom=custom, **options)
    built_in = es.compare(data, metrics=["wape", "mae", "mase"], **options)
    mine, theirs = (each.differences.query("slice == 'overall'").set_index("metric") for each in (own, built_in))
    ends = ["difference", "lower", "upper"]
    assert mine.loc["wape", ends].tolist() == pytest.approx((100 * theirs.loc["wape", ends]).tolist(), rel=1e-9)
    assert mine.loc["mase", ends].tolist() == pytest.approx(theirs.loc["mase", ends].tolist(), rel=1e-9)
    assert mine["better"]["wape"] == mine["better"]["nearness"] == theirs["better"]["mae"] == "p2"
    assert "the denominator adds up to zero" in mine["note"]["nothing"]
    stored = es.Comparison.from_json(own.to_json())
    pd.testing.assert_frame_equal(stored.differences, own.differences)
    assert "over the sum of abs(t). Lower is better." in re.sub("</?span.*?>", "", stored.to_html())


def test_spark_agrees_on_frames_and_on_files(spark, tmp_path):
    data = forecasts(9)
    data.to_parquet(tmp_path / "rows.parquet")
    shared = {"count": "c", "confidence": 0.95, "baseline": True}
    amounts = {
        **FORECAST,
        "prediction": "p",
        "quantiles": QUANTILES,
        "scale": "n",
        "metrics": list(forecast_answers(data)),
    }
    events = {**CLICKS, "score": "s", "metrics": list(click_answers(data))}
    for rows, options in ((data, amounts), (tmp_path / "rows.parquet", events)):
        on_spark, in_process = (es.evaluate(rows, engine=name, **shared, **options) for name in ("spark", "local"))
        pd.testing.assert_frame_equal(on_spark.metrics, in_process.metrics, rtol=1e-9)


def test_tuning_follows_a_custom_metric_s_own_direction(spark):
    custom = {"miss": {"numerator": "abs({prediction} - t)", "denominator": "n", "better": "lower"}}
    options = {**FORECAST, "features": ["p"], "custom": custom, "count": "c", "scale": "n", "metrics": ["mase"]}
    candidates = {"blind": (Ridge(alpha=1e9), {}), "fitted": (Ridge(), {})}
    search = es.tune(candidates, forecasts(10), splitter=es.splits.KFold(2), metric="miss", **options)
    assert (search.better, search.best_name) == ("lower", "fitted")
