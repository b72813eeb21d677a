import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from evalspark._kernels.spec import Sizes
from tests.engine import local
from tests.engine.reference import COSTS, TASKS, answers, names, table

sizes = st.builds(Sizes, st.integers(20, 300), st.integers(20, 300), st.just(1 << 20), st.integers(8, 300), st.just(4))
levels = st.sampled_from([None, 2, 10, 100])
weights = st.sampled_from([None, "w"])


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), levels=levels, weight=weights, sizes=sizes, partitions=st.integers(1, 7))
def test_every_metric_agrees_overall_and_by_slice(task, seed, levels, weight, sizes, partitions):
    data = table(seed, levels=levels)
    result = local.evaluate(
        data, partitions, sizes=sizes, weight=weight, slices=["g"], metrics=names(task), **TASKS[task]
    )
    for own, rows in [(result, data), (result.slice(g="b"), data[data["g"] == "b"])]:
        overall = own.metrics.query("slice == @own.slices[0] and `class`.isna()", engine="python")
        assert dict(zip(overall["metric"], overall["value"], strict=True)) == pytest.approx(
            answers(task, rows, weight), abs=1e-9
        )


@settings(max_examples=150)
@given(
    rows=st.lists(
        st.tuples(
            st.booleans(),
            st.sampled_from([-0.0, 0.0, 5e-324, 1e-300, 1 - 2**-53, 1.0]) | st.floats(-1e300, 1e300),
            st.sampled_from([0, 0.1, 1, 250]),
        ),
        min_size=2,
        max_size=60,
    ).filter(lambda rows: len({label for label, _, weight in rows if weight}) == 2),
    sizes=st.builds(Sizes, st.just(9), st.integers(2, 30), st.just(1 << 20), st.integers(1, 20), st.just(4)),
    charts=st.booleans(),
)
def test_rank_metrics_agree_on_awkward_scores(rows, sizes, charts):
    y, s, w = map(np.array, zip(*rows, strict=True))
    options = {"task": "binary", "label": "y", "score": "s", "weight": "w", "metrics": ["roc_auc", "average_precision"]}
    result = local.evaluate({"y": y, "s": s, "w": w * 1.0}, sizes=sizes, charts=charts, **options)
    assert result["roc_auc"] == pytest.approx(sk.roc_auc_score(y, s, sample_weight=w), abs=1e-12)
    assert result["average_precision"] == pytest.approx(sk.average_precision_score(y, s, sample_weight=w), abs=1e-12)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("levels", [None, 3, 40])
def test_long_ties_and_long_runs_agree(levels, weight):
    data = table(1, 30_000, levels=levels)
    # Neighbouring floats, which differ only in the bits that the quick sort borrows.
    data.loc[:5000, "s"] = 0.25 + np.random.default_rng(0).integers(0, 3000, 5001) * 2.0**-54
    sizes = Sizes(7000, 16_000, 1 << 20, 4000)
    result = local.evaluate(
        data, 2, sizes=sizes, weight=weight, slices=["g"], metrics=names("binary"), **TASKS["binary"]
    )
    for own, rows in [(result, data), (result.slice(g="a"), data[data["g"] == "a"])]:
        expected = answers("binary", rows, weight)
        assert {name: own[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("weight", [None, "w"])
def test_per_class_rows_and_confusion_matrix_agree(weight):
    data = table(2, levels=5)
    w, scores = None if weight is None else data[weight], np.stack(data["v"])
    result = local.evaluate(data, weight=weight, **TASKS["multiclass"])
    precision, recall, f1, support = sk.precision_recall_fscore_support(
        data["k"], scores.argmax(axis=1), sample_weight=w
    )
    auc = [sk.roc_auc_score(data["k"] == k, scores[:, k], sample_weight=w) for k in range(4)]
    expected = {"precision": precision, "recall": recall, "f1": f1, "roc_auc": auc}
    for name, values in expected.items():
        np.testing.assert_allclose(result.per_class()[name], values)
        np.testing.assert_allclose(result.metrics.query("metric == @name")["value"], values)
    np.testing.assert_allclose(result.per_class()["weight"], support)
    np.testing.assert_allclose(
        result.confusion_matrix(), sk.confusion_matrix(data["k"], scores.argmax(axis=1), sample_weight=w)
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_small_table_keeps_every_curve_point(weight):
    data = table(3, levels=50)
    w = None if weight is None else data[weight]
    result = local.evaluate(data, weight=weight, **TASKS["binary"])
    fpr, tpr, thresholds = sk.roc_curve(data["y"], data["s"], sample_weight=w, drop_intermediate=False)
    np.testing.assert_allclose(result.curve("roc")[["fpr", "tpr"]], np.column_stack([fpr, tpr]), atol=1e-12)
    np.testing.assert_array_equal(result.curve("roc")["threshold"], [np.inf, *thresholds[1:]])
    precision, recall, _ = sk.precision_recall_curve(data["y"], data["s"], sample_weight=w)
    np.testing.assert_allclose(
        result.curve("pr")[["precision", "recall"]], np.column_stack([precision, recall])[-2::-1], atol=1e-12
    )
    for point in result.curve("thresholds").iloc[::9].itertuples():
        assert point.f1 == pytest.approx(sk.f1_score(data["y"], data["s"] >= point.threshold, sample_weight=w))


def test_a_thinned_curve_has_exact_points_and_keeps_a_rare_class():
    random = np.random.default_rng(0)
    y = np.arange(40_000) < 60
    data = pd.DataFrame({"y": y, "s": random.normal(y * 2.0)})
    curves = [
        local.evaluate(data, partitions, sizes=Sizes(range_rows=rows), task="binary", label="y", score="s").curve("roc")
        for partitions, rows in ((1, 10**6), (5, 3000))
    ]
    pd.testing.assert_frame_equal(*curves)
    fpr, tpr, thresholds = sk.roc_curve(y, data["s"], drop_intermediate=False)
    exact = pd.DataFrame({"fpr": fpr, "tpr": tpr}, thresholds).loc[curves[0]["threshold"][1:]]
    np.testing.assert_allclose(curves[0][["fpr", "tpr"]][1:], exact)
    assert len(curves[0]) < 1010
    assert set(data["s"][y]) <= set(curves[0]["threshold"])
    assert curves[0].iloc[-1][["fpr", "tpr"]].tolist() == [1, 1]


def test_calibration_curve_agrees_with_scores_on_the_edges():
    data = table(4, levels=20)
    curve = local.evaluate(data, **TASKS["binary"]).curve("calibration")
    observed, stated = calibration_curve(data["y"], data["s"], n_bins=10)
    np.testing.assert_allclose(curve[["observed", "mean_score"]], np.column_stack([observed, stated]))


@pytest.mark.parametrize("levels", [None, 4])
def test_lift_divides_ties_pro_rata(levels):
    data = table(5, levels=levels)
    by_score = data.assign(hit=data["w"] * data["y"]).groupby("s")[["w", "hit"]].sum()[::-1].cumsum()
    gains = (
        np.interp(np.arange(1, 11) / 10 * data["w"].sum(), [0, *by_score["w"]], [0, *by_score["hit"]])
        / by_score["hit"].iloc[-1]
    )
    lift = local.evaluate(data, weight="w", **TASKS["binary"]).curve("lift")
    np.testing.assert_allclose(lift["gain"], gains)
    np.testing.assert_allclose(lift["lift"], np.diff(gains, prepend=0) * 10, atol=1e-12)


def test_score_and_regression_histograms_hold_every_row():
    data = table(6, levels=10)
    data.loc[0, ["t", "p"]] = [900.0, -400.0]
    scores = local.evaluate(data, **TASKS["binary"]).curve("scores")
    np.testing.assert_array_equal(scores["positive"], np.histogram(data["s"][data["y"] == 1], np.arange(51) / 50)[0])
    result, error = local.evaluate(data, weight="w", **TASKS["regression"]), data["p"] - data["t"]
    for row in result.curve("residuals").itertuples():
        assert row.weight == pytest.approx(data["w"][error.between(row.lower, row.upper, inclusive="left")].sum())
    for row in result.curve("error_by_label").itertuples():
        inside = data["t"].between(row.lower, row.upper, inclusive="left")
        assert row.mae == pytest.approx(np.average(error[inside].abs(), weights=data["w"][inside]))
    for name in ("density", "residuals", "error_by_label"):
        assert result.curve(name)["weight"].sum() == pytest.approx(data["w"].sum())


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), levels=levels, weight=weights, sizes=sizes)
def test_best_thresholds_and_the_cost_curve_match_a_search_of_every_score(seed, levels, weight, sizes):
    data = table(seed, levels=levels)
    w, y = np.ones(len(data)) if weight is None else data[weight], data["y"]
    result = local.evaluate(data, sizes=sizes, weight=weight, metrics=names("binary"), charts=True, **TASKS["binary"])
    thresholds = np.append(np.inf, np.unique(data["s"])[::-1])
    tp, fp = ((data["s"].to_numpy() >= thresholds[:, None]) @ (w * side) for side in (y, 1 - y))
    fn, tpr, fpr = tp[-1] - tp, tp / tp[-1], fp / fp[-1]
    merits = {
        "cost": -(COSTS["tp"] * tp + COSTS["fp"] * fp + COSTS["fn"] * fn) / w.sum(),
        "f2": 5 * tp / (5 * tp + 4 * fn + fp),
        "youden": tpr - fpr,
        "recall_at_fpr_0.2": np.where(fpr <= 0.2 + 1e-13, tpr, -1),
    }
    for criterion, merit in merits.items():
        best, first = result.best_threshold(criterion), np.argmax(merit >= merit.max() - 1e-12)
        assert best.threshold == thresholds[first]
        assert (abs(best.value), best.tp, best.fp) == pytest.approx((abs(merit.max()), tp[first], fp[first]))
    x = np.linspace(0, 1, 2001)
    envelope = (np.outer(1 - tpr, x) + np.outer(fpr, 1 - x)).min(axis=0)
    curve = result.curve("cost")
    np.testing.assert_allclose(np.interp(x, curve["probability_cost"], curve["normalized_cost"]), envelope, atol=1e-12)
    assert result.cost_curve_area() == pytest.approx(envelope.sum() / 2000, abs=1e-5)


def test_the_cost_curve_has_the_same_corners_wherever_the_ranges_are_cut():
    data = table(0, 400, levels=8)
    curves = [
        local.evaluate(data.sample(frac=1, random_state=seed), weight="w", **TASKS["binary"]).curve("cost")
        for seed in range(12)
    ]
    for curve in curves[1:]:
        pd.testing.assert_frame_equal(curve, curves[0], atol=1e-11)


def test_the_least_cost_never_cuts_inside_a_tie():
    data = {"y": [1, 0, 1, 0, 0], "s": [0.9, 0.6, 0.6, 0.6, 0.1]}
    best = local.evaluate(data, task="binary", label="y", score="s", costs={"fp": 1, "fn": 3}).best_threshold()
    assert (best.threshold, best.total_cost, best.value) == (0.6, 2, 0.4)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_large_offset_costs_no_accuracy(weight):
    data = (
        table(7).sort_values("t").assign(t=lambda d: (d["t"] * 64).round() / 64, p=lambda d: (d["p"] * 64).round() / 64)
    )
    options = {"metrics": ["r2", "mse", "mae", "bias"], "baseline": True, "weight": weight, **TASKS["regression"]}
    near, far = (
        local.evaluate(data.assign(t=data["t"] + shift, p=data["p"] + shift), **options) for shift in (0, 2.0**40)
    )
    np.testing.assert_allclose(far.metrics[["value", "baseline"]], near.metrics[["value", "baseline"]], rtol=1e-12)
