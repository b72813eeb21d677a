import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import config_context
from sklearn import metrics as sk

from benchmarks.coverage import Population
from evalspark._inference.paired import holm
from evalspark._kernels.spec import Sizes
from tests.engine import local
from tests.engine.reference import TASKS, answers, delong, names, table

Z = stats.norm.ppf(0.975)
CHALLENGERS = {"binary": ("s", "s2"), "multiclass": ("v", "v2"), "regression": ("p", "p2")}
# These pick a threshold by a limit, so nudging a weight does not show how they vary.
STEPWISE = ("recall_at_fpr_0.2", "recall_at_precision_0.6", "max_error")


def compared(task, data, **options):
    shared = {name: value for name, value in TASKS[task].items() if name not in ("score", "prediction")}
    return local.compare(data, **{"models": CHALLENGERS[task], "metrics": names(task), **shared, **options})


@pytest.mark.parametrize("levels", [None, 5])
@pytest.mark.parametrize("sizes", [local.TINY, Sizes()], ids=["many ranges", "one range"])
def test_auc_intervals_and_paired_tests_are_delongs(levels, sizes):
    data = table(0, 1500 if sizes.range_rows > 100 else 300, levels=levels)
    comparison = compared("binary", data, slices=["g"], metrics=["roc_auc"], sizes=sizes, auc_interval="normal")
    for name, rows in (("overall", data), ("g=b", data[data["g"] == "b"])):
        (old, new), covariance = delong(*(rows[column].to_numpy() for column in ("y", "s", "s2")))
        alone = local.evaluate(
            data, slices=["g"], confidence=0.95, sizes=sizes, auc_interval="normal", **TASKS["binary"]
        )
        for result in (alone, comparison["s"]):
            bounds = old + np.array([-Z, Z]) * covariance[0, 0] ** 0.5
            assert result.slice(name).interval("roc_auc") == pytest.approx(tuple(bounds), abs=1e-12)
        error = (covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]) ** 0.5
        row = comparison.differences.set_index("slice").loc[name]
        expected = new - old, new - old - Z * error, new - old + Z * error, 2 * stats.norm.sf(abs(new - old) / error)
        assert tuple(row[["difference", "lower", "upper", "p_value"]]) == pytest.approx(expected, abs=1e-12)
        assert row["method"] == "paired delong"


@pytest.mark.parametrize(("hits", "trials"), [(0, 7), (3, 3), (1, 4), (81, 263)])
def test_proportions_have_wilsons_interval(hits, trials):
    data = {"y": [1] * trials + [0] * 5, "p": [1] * hits + [0] * (trials - hits + 5)}
    result = local.evaluate(data, task="binary", label="y", prediction="p", confidence=0.9)
    assert result.interval("recall") == pytest.approx(tuple(stats.binomtest(hits, trials).proportion_ci(0.9, "wilson")))
    assert result.metrics.set_index("metric")["method"]["recall"] == "wilson"


def row_influences(task, data):
    """Each row's effect on every reference metric, found by nudging its weight."""
    with config_context(assume_finite=True):
        nudged = [answers(task, data.assign(w=data["w"] * (1 + 1e-7 * (data.index == row))), "w") for row in data.index]
    return (pd.DataFrame(nudged) - pd.Series(answers(task, data, "w"))) / 1e-7


@pytest.fixture(scope="module", params=TASKS)
def nudged(request):
    task, data = request.param, table(3, 36, levels=7).assign(c=lambda d: d["c"] % 16)
    old, new = CHALLENGERS[task]
    return task, data, row_influences(task, data.assign(**{old: data[new]})), row_influences(task, data)


@pytest.mark.parametrize("cluster", [None, "c"])
def test_variances_match_numerical_derivatives_of_the_reference_metrics(nudged, cluster, monkeypatch):
    from evalspark._results import assembly

    task, data, *by_row = nudged
    mine, theirs = (each.groupby(data[cluster]).sum() if cluster else each for each in by_row)
    seen = {}

    def record(metric, model, champion, paired=assembly.paired):
        (estimate, spread), (other, other_spread) = model, champion
        together = spread.paired_variance(estimate.influence, other_spread, other.influence) if metric.interval else [0]
        seen[metric.name] = spread.variance(estimate.influence)[0] if metric.interval else 0, together[0]
        return paired(metric, model, champion)

    monkeypatch.setattr(assembly, "paired", record)
    compared(task, data, weight="w", cluster=cluster)
    for name in set(mine) - set(STEPWISE):
        expected = np.square(mine[name]).sum(), np.square(mine[name] - theirs[name]).sum()
        # DeLong's n - 1 makes the variance of independent rows a little larger.
        slack = 0.2 if not cluster and name.startswith(("roc_auc", "gini")) else 1e-5
        assert seen[name] == pytest.approx(expected, rel=slack, abs=1e-14), name


@pytest.mark.parametrize("cluster", [None, "c"])
def test_a_classs_interval_is_that_of_the_class_against_the_rest(cluster):
    data = table(4, 400, levels=9)
    options = {"weight": "w", "cluster": cluster, "confidence": 0.95}
    per_class = local.evaluate(data, **options, **TASKS["multiclass"]).metrics.query("`class` == '2'")
    scores = np.stack(data["v"])
    one = data.assign(y=data["k"] == 2, s=scores[:, 2], p=scores.argmax(axis=1) == 2)
    alone = local.evaluate(one, task="binary", label="y", score="s", prediction="p", **options)
    assert set(per_class["metric"]) == {"precision", "recall", "f1", "roc_auc"}
    for row in per_class.itertuples():
        assert (row.lower, row.upper) == pytest.approx(alone.interval(row.metric), abs=1e-9)


def test_a_mean_with_little_skew_has_students_interval_and_a_paired_t_test():
    noise = np.random.default_rng(5).normal(size=(2, 200))
    data = table(5).assign(p=lambda d: d["t"] + noise[0], p2=lambda d: d["t"] + noise[1])
    comparison = compared("regression", data, metrics=["bias", "mae"])
    error, other = data["p"] - data["t"], data["p2"] - data["t"]
    assert comparison["p"].interval("bias") == pytest.approx(
        stats.t.interval(0.95, 199, error.mean(), stats.sem(error))
    )
    assert comparison.differences["p_value"][1] == pytest.approx(stats.ttest_rel(other.abs(), error.abs()).pvalue)


def test_copies_within_a_cluster_add_no_precision():
    data = table(6, 100).assign(c=np.arange(100))
    once, copied = (
        local.evaluate(each, cluster="c", confidence=0.95, **TASKS["binary"]) for each in (data, pd.concat([data] * 9))
    )
    bounds, chosen = ["lower", "upper"], once.metrics["metric"] == "min_cost"
    np.testing.assert_allclose(once.metrics[~chosen][bounds], copied.metrics[~chosen][bounds], atol=1e-12)
    # The allowance for choosing a threshold is never less than for independent rows, so single rows may get more.
    np.testing.assert_allclose(once.metrics[chosen][bounds], copied.metrics[chosen][bounds], rtol=0.02)
    assert once.metrics["method"].str.startswith("clustered").all()


@pytest.mark.parametrize(
    ("change", "options", "metric", "reason"),
    [
        (lambda d: d.head(6), {}, "log_loss", "too few rows"),
        (lambda d: d.assign(y=(d.index < 3) * 1), {}, "roc_auc", "too few rows of a class"),
        (lambda d: d.assign(c=d["c"] % 4), {"cluster": "c"}, "accuracy", "too few effective clusters"),
        (lambda d: d.assign(c=d["c"] * (1 - d["y"])), {"cluster": "c"}, "recall", "clusters"),
        (lambda d: d.assign(w=np.where(d.index < 2, 1e6, 1)), {"weight": "w"}, "brier", "too few effective rows"),
        (lambda d: d.assign(s=0.5), {}, "roc_auc", "no variation"),
        (
            lambda d: d.assign(s=d["y"] + d["s"] / 2),
            {"weight": "w", "cluster": "c"},
            "average_precision",
            "no variation",
        ),
        (lambda d: d, {"metrics": ["recall_at_fpr_0.01"]}, "recall_at_fpr_0.01", "false positives"),
    ],
)
def test_too_little_evidence_gives_a_note_instead_of_an_interval(change, options, metric, reason):
    row = (
        local.evaluate(change(table(7)), confidence=0.95, **options, **TASKS["binary"])
        .metrics.set_index("metric")
        .loc[metric]
    )
    assert np.isfinite(row["value"])
    assert np.isnan([row["lower"], row["upper"]]).all()
    assert reason in row["note"]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("cluster", [None, "c"])
def test_a_model_does_not_differ_from_itself(task, cluster):
    column = CHALLENGERS[task][0]
    differences = compared(task, table(8, 400), models={"a": column, "b": column}, cluster=cluster).differences
    tested = differences[differences["metric"] != "max_error"]
    np.testing.assert_allclose(tested[["difference", "lower", "upper"]], 0, atol=1e-12)
    assert (tested["p_value"] == 1).all()


@pytest.mark.parametrize("task", TASKS)
def test_paired_results_do_not_depend_on_partitioning(task):
    data = table(9, 1200, levels=3)
    cuts = [(1, Sizes()), (4, Sizes(200, 700, 1 << 20, 150))]
    whole, cut = (compared(task, data, partitions=n, sizes=sizes, slices=["g"], weight="w") for n, sizes in cuts)
    pd.testing.assert_frame_equal(whole.differences, cut.differences, atol=1e-11, rtol=1e-8)


def test_p_values_are_adjusted_within_a_metric_with_the_slices_as_a_family_apart():
    assert holm(np.array([0.01, np.nan, 0.04, 0.03, 0.005])) == pytest.approx(
        [0.03, np.nan, 0.06, 0.06, 0.02], nan_ok=True
    )
    data = table(10).assign(s3=lambda d: (d["s"] + d["s2"]) / 2)
    comparison = compared(
        "binary", data, models=["s2", "s", "s3"], champion="s", slices=["g"], metrics=["roc_auc", "f1"]
    )
    assert comparison.models == ["s", "s2", "s3"]
    differences = comparison.differences
    for (_, overall), family in differences.groupby(["metric", differences["slice"] == "overall"]):
        assert len(family) == (2 if overall else 4)
        assert family["p_adjusted"].min() == pytest.approx(min(1, len(family) * family["p_value"].min()))
    unsliced = compared("binary", data, models=["s2", "s", "s3"], champion="s", metrics=["roc_auc", "f1"]).differences
    pd.testing.assert_frame_equal(differences.query("slice == 'overall'").reset_index(drop=True), unsliced)
    difference = sk.roc_auc_score(data["y"], data["s3"]) - sk.roc_auc_score(data["y"], data["s"])
    assert comparison.differences.query("model == 's3'")["difference"].iloc[0] == pytest.approx(difference)


def test_models_are_compared_on_the_rows_valid_for_all():
    data = table(11)
    data.loc[:4, "s"], data.loc[3:9, "s2"] = np.nan, np.nan
    comparison = compared("binary", data, on_invalid="drop")
    assert (comparison.rows, comparison.dropped, comparison.dropped_by_model) == (190, 10, {"s": 5, "s2": 7})
    assert comparison["s"]["roc_auc"] == pytest.approx(sk.roc_auc_score(data["y"][10:], data["s"][10:]))


def from_counts(tp, fn, fp, tn):
    return pd.DataFrame(
        {"y": np.repeat([1, 1, 0, 0], [tp, fn, fp, tn]), "p": np.repeat([1, 0, 1, 0], [tp, fn, fp, tn])}
    )


def test_an_empty_cell_is_not_taken_for_certainty():
    options = {"task": "binary", "label": "y", "prediction": "p", "confidence": 0.95, "sizes": Sizes()}
    lucky = local.evaluate(from_counts(10, 0, 200, 1800), costs={"fp": 1, "fn": 100}, **options)
    recall = lucky.interval("recall")[0]
    assert lucky.interval("balanced_accuracy")[0] == pytest.approx((recall + 0.9) / 2, abs=1e-3)
    assert lucky.interval("cost")[1] > (200 + 100 * 10 * (1 - recall)) / 2010
    sampled = from_counts(500, 500, 0, 2000).assign(w=lambda d: 100.0 - 99 * d["y"])
    assert local.evaluate(sampled, weight="w", **options).interval("precision") == pytest.approx(
        (500 / (500 + 100 * Z**2), 1)
    )


def test_the_ks_interval_of_a_random_score_reaches_zero():
    options = {"metrics": ["ks"], "confidence": 0.95, "sizes": Sizes(), **TASKS["binary"]}
    lowers = [local.evaluate(table(seed).assign(s=lambda d: d["w"]), **options).interval("ks")[0] for seed in range(20)]
    assert lowers.count(0) >= 18


def test_a_few_disagreements_or_two_perfect_models_prove_nothing():
    data = from_counts(5, 0, 3, 20).assign(q=lambda d: d["p"].where(d.index > 3, 0))
    models = {name: {"prediction": name} for name in "pq"}
    assert (
        local.compare(data, task="binary", label="y", models=models, metrics=["recall"]).differences["p_value"][0] > 0.1
    )
    perfect = compared(
        "binary", table(0).assign(s=lambda d: d["y"] * 1.0, s2=lambda d: d["y"] * 2.0), metrics=["roc_auc"]
    )
    assert "no variation" in perfect.differences["note"][0]


def test_the_multiclass_brier_interval_stops_at_two():
    data = {"k": [0] * 12, "v": [[0.0, 1.0, 0.0]] * 10 + [[1.0, 0.0, 0.0]] * 2}
    assert local.evaluate(data, task="multiclass", label="k", score="v", confidence=0.95).interval("brier")[1] == 2


def test_clusters_of_unrelated_rows_widen_no_interval_much():
    data = table(12, 6000).assign(c=np.arange(6000) % 300, s2=lambda d: d["w"] / 4)
    plain, clustered = (
        compared("binary", data, metrics=["ks", "f1"], cluster=cluster, sizes=Sizes()) for cluster in (None, "c")
    )
    for tables in ((plain.metrics, clustered.metrics), (plain.differences, clustered.differences)):
        np.testing.assert_allclose(*(each["upper"] - each["lower"] for each in tables), rtol=0.25)


def test_differences_name_the_model_that_is_clearly_better():
    data = table(13, 600).assign(good=lambda d: 0.1 + 0.5 * d["y"] + 0.3 * d["s"], same=lambda d: d["s"])
    options = {"models": ["s", "good", "same"], "metrics": ["roc_auc", "log_loss"]}
    assert compared("binary", data, **options).differences["better"].tolist() == ["good", "good", None, None]
    assert compared("binary", data, champion="good", **options).differences["better"].tolist() == ["good"] * 4
    assert compared("binary", data, confidence=None, **options).differences["better"].tolist() == [None] * 4


def test_the_better_bias_is_the_one_nearer_to_zero():
    data = table(14, 600)
    noise = np.random.default_rng(0).normal(size=(5, 600))
    offsets = {"champion": -2, "nearer": -1, "further": -3, "opposite": 2, "opposite and nearer": 1}
    data = data.assign(**{name: data["t"] + by + own for (name, by), own in zip(offsets.items(), noise, strict=True)})
    differences = compared("regression", data, models=list(offsets), metrics=["bias"]).differences
    assert (differences["p_adjusted"] < 1e-6).all()
    assert differences["better"].tolist() == ["nearer", "champion", None, "opposite and nearer"]


def auc_interval(positives, negatives, metric="roc_auc"):
    data = {"y": [1] * len(positives) + [0] * len(negatives), "s": [*positives, *negatives]}
    return local.evaluate(data, metrics=[metric], confidence=0.95, sizes=Sizes(), **TASKS["binary"]).interval(metric)


def test_six_positives_do_not_prove_a_high_auc():
    scores = [0.6, 0.7, 0.7, 0.8, 0.8, 0.9], [0.65] + [0.1] * 199
    lower, upper = auc_interval(*scores)
    assert lower < 0.9 < 0.999 < upper < 1
    assert auc_interval(*scores, "gini") == pytest.approx((2 * lower - 1, 2 * upper - 1))
    assert auc_interval(*(-np.array(each) for each in scores)) == pytest.approx((1 - upper, 1 - lower))


@pytest.mark.parametrize("positives", [6, 100])
def test_a_perfect_ranking_is_bounded_by_its_smaller_class(positives):
    square = stats.t.ppf(0.975, positives - 1) ** 2
    expected = 2 * positives / (2 * positives + square), 1
    assert auc_interval(1 + np.arange(positives) / 7, -np.arange(300) / 7) == pytest.approx(expected)


def test_on_many_rows_the_auc_interval_is_nearly_delongs():
    random = np.random.default_rng(0)
    positives, negatives = random.normal(1, 1, 2000), random.normal(0, 1, 2000)
    (auc, _), covariance = delong(np.repeat([1, 0], 2000), *[np.append(positives, negatives)] * 2)
    margin = Z * covariance[0, 0] ** 0.5
    assert auc_interval(positives, negatives) == pytest.approx((auc - margin, auc + margin), abs=0.03 * margin)


def test_averaged_and_per_class_auc_intervals_hold_the_truth_with_few_rows_of_a_class():
    sets, sizes, truth = 200, [8, 20, 60], 0.98
    labels = np.tile(np.repeat(range(3), sizes), sets)
    scores = np.random.default_rng(0).normal(size=(len(labels), 3)) + np.eye(3)[labels] * stats.norm.ppf(truth) * 2**0.5
    data = pd.DataFrame(scores, columns=list("abc")).assign(k=labels, set=np.repeat(range(sets), sum(sizes)))
    options = {"task": "multiclass", "label": "k", "score": list("abc"), "slices": ["set"], "sizes": Sizes()}
    metrics = local.evaluate(
        data, confidence=0.95, metrics=["roc_auc", "roc_auc_macro", "roc_auc_weighted"], **options
    ).metrics
    covered = (metrics["lower"] <= truth) & (truth <= metrics["upper"])
    assert covered.groupby([metrics["metric"], metrics["class"].fillna("")]).mean().min() > 0.92


@pytest.mark.parametrize(
    ("metric", "population"),
    [
        ("roc_auc", Population(12, 0.98, 2)),
        ("log_loss", Population(6, 0.99, 2)),
        ("brier", Population(6, 0.99, 2)),
        ("average_precision", Population(6, 0.6, 2)),
        ("average_precision", Population(100, 0.99, 0.5)),
        ("f1", Population(25, 0.75, 1)),
    ],
)
def test_intervals_hold_the_truth_where_a_few_rows_decide_the_metric(metric, population):
    options = {"metrics": [metric], "slices": ["set"], "confidence": 0.95, "sizes": Sizes()}
    rows = local.evaluate(population.sample(0, sets=500), task="binary", label="y", score="score", **options).metrics
    given = rows.iloc[1:].dropna(subset="lower")
    truth = population.truths()[metric]
    assert len(given) > 300
    assert ((given["lower"] <= truth) & (truth <= given["upper"])).mean() >= 0.93


def test_with_enough_events_log_loss_has_the_plain_interval_on_a_log_scale():
    data = table(15, 400)
    losses = -np.log(np.where(data["y"], data["s"], 1 - data["s"]))
    factor = np.exp(stats.t.ppf(0.975, 399) * stats.sem(losses) / losses.mean())
    result = local.evaluate(data, metrics=["log_loss"], confidence=0.95, **TASKS["binary"])
    assert result.interval("log_loss") == pytest.approx((losses.mean() / factor, losses.mean() * factor), rel=1e-12)
