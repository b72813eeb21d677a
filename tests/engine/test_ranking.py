"""Ranking, against every order of the ties, scikit-learn, trec_eval and MLlib."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import ndcg_score, roc_auc_score

import evalspark as es
from evalspark._cli import main as cli
from evalspark._kernels import regrouping
from evalspark._kernels.spec import Sizes
from evalspark._tasks.catalog import choose_metrics
from evalspark._tasks.options import parse_options
from evalspark._tasks.ranking import kernel as queries
from tests.engine import local

ROWS = {"task": "ranking", "query": "q", "label": "y", "score": "s"}
LISTS = {"task": "ranking", "label": "y", "prediction": "p"}
BOTH = {"task": "ranking", "query": "q", "label": "y", "models": ["s", "t"]}
MEASURES = ("ndcg", "map", "mrr", "precision", "recall", "hit_rate")
NAMES = [f"{name}_at_{k}" for name in MEASURES for k in (1, 3, 10)] + ["ndcg", "map", "mrr", "query_auc"]
SMALL = Sizes(small_chunk_rows=90, chunk_rows=200, range_rows=200)


def candidates(seed, count=30, longest=6, levels=3):
    """Shuffled rows. Scores take so many values, or with None are all different."""
    random = np.random.default_rng(seed)
    q = random.permutation(np.repeat(np.arange(count), random.integers(1, longest + 1, count)))
    s, t = random.integers(0, levels, (2, len(q))) if levels else (random.permutation(len(q)) for _ in "st")
    y = random.choice([0, 0, 0, 1, 2, 3], len(q))
    of_query = {"w": random.uniform(0.5, 3, count)[q], "g": np.array(["a", "b"])[q % 2], "c": q // 2}
    return pd.DataFrame({"q": q, "y": y, "s": s * 1.0, "t": t * 1.0, **of_query})


def of_order(labels, gain=lambda label: label):
    """The textbook's definitions, for one order of one query's labels."""
    hits = [rank for rank, label in enumerate(labels, 1) if label > 0]
    misses = [rank for rank, label in enumerate(labels, 1) if label == 0]
    pairs = [hit < miss for hit in hits for miss in misses]
    found = {"query_auc": sum(pairs) / len(pairs) if pairs else math.nan}
    for k in (1, 3, 10, 10**6) if hits else ():
        top = [rank for rank in hits if rank <= k]
        dcg, best = (
            sum(gain(label) / math.log2(rank + 1) for rank, label in enumerate(order[:k], 1))
            for order in (labels, sorted(labels, reverse=True))
        )
        precisions = sum(count / rank for count, rank in enumerate(top, 1))
        values = dcg / best, precisions / min(k, len(hits)), 1 / top[0] if top else 0
        values += len(top) / k, len(top) / len(hits), float(bool(top))
        found |= {name if k > 10 else f"{name}_at_{k}": value for name, value in zip(MEASURES, values, strict=True)}
    return [found.get(name, math.nan) for name in NAMES]


def by_query(rows, score="s", **options):
    """Each query's mean over all the orders of its ties."""
    found = {}
    for query, own in rows.groupby("q"):
        ties = [own["y"].to_numpy()[own[score].to_numpy() == value].tolist() for value in np.unique(own[score])[::-1]]
        orders = itertools.product(*(set(itertools.permutations(tie)) for tie in ties))
        found[query] = np.mean([of_order([*itertools.chain(*order)], **options) for order in orders], axis=0)
    return pd.DataFrame.from_dict(found, orient="index", columns=NAMES)


def as_lists(rows, item=lambda index: index):
    ranked = rows.assign(item=rows.index.map(item)).sort_values("s", ascending=False).groupby("q")
    return pd.DataFrame(
        [{"y": list(own["item"][own["y"] > 0]), "p": list(own["item"][:4]), "g": own["g"].iloc[0]} for _, own in ranked]
    )


def assert_values(result, expected):
    assert {name: result[name] for name in dict(expected)} == pytest.approx(dict(expected), rel=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("q", "y", "s", "expected"),
    [
        ([1, 1, 1, 2, 2, 2], [1, 1, 0, 1, 0, 0], [0.9] * 3 + [0.1] * 3, {"query_auc": 0.5}),
        ([1, 1, 1], [1, 0, 0], [0.5] * 3, {"mrr": 11 / 18, "ndcg_at_3": (1.5 + 1 / math.log2(3)) / 3}),
        ([1, 1, 2, 2], [1, 0, 0, 0], [0.9, 0.1, 0.8, 0.2], {"ndcg_at_10": 1}),
        ([0.0, -0.0], [0, 1], [0.0, -0.0], {"mrr": 0.75}),
        ([1, 1], [0, 1], [[0.1, 0.9], [0.8, 0.2]], {"mrr": 0.5}),
        ([1, 2], [0, 0], [0.5, 0.5], {"mrr": math.nan, "query_auc": math.nan}),
    ],
)
def test_small_cases(q, y, s, expected):
    assert_values(es.evaluate({"q": q, "y": y, "s": s}, **ROWS, metrics=list(expected)), expected)


@pytest.mark.parametrize(
    ("y", "p", "expected"),
    [
        ([list("abcd")], [list("ab")], {"map_at_2": 1, "recall_at_2": 0.5, "precision_at_4": 0.5, "map": 0.5}),
        ([["a", "a"], ["b"], []], [["b", "a"], [], ["a"]], {"recall_at_2": 0.5, "mrr": 0.25}),
        ([[1, 2]], [[2.0, 3.0]], {"recall_at_2": 0.5}),
        ([[0], [1, 1, 2]], [[1, 0, 2], [2, 1, 0]], {"mrr": 0.75}),
        ([["a"]], [[]], {"ndcg": 0}),
    ],
)
def test_small_cases_of_lists(y, p, expected):
    assert_values(es.evaluate({"y": y, "p": p}, **LISTS, metrics=list(expected)), expected)


@pytest.mark.parametrize("seed", range(4))
def test_ties_give_the_mean_over_their_orders_in_weighted_slices(seed):
    rows, gain, empty = candidates(seed), ("linear", "exponential")[seed % 2], ("skip", "zero")[seed // 2]
    options = {"gain": gain, "empty_queries": empty, "weight": "w", "slices": ["g"], "baseline": True}
    result = local.evaluate(rows, **ROWS, **options, metrics=NAMES)
    formula = {"gain": lambda label: 2**label - 1} if gain == "exponential" else {}
    model, shuffled = by_query(rows, **formula), by_query(rows.assign(s=0), **formula)
    for own, part in ((result, rows), (result.slice(g="b"), rows[rows["g"] == "b"])):
        weight = part.groupby("q")["w"].first()
        for values, got in ((model, own.__getitem__), (shuffled, lambda name, own=own: own.baseline(name).value)):
            values = values.fillna(dict.fromkeys(NAMES[:-1], 0)) if empty == "zero" else values
            means = values.mul(weight, axis=0).sum() / values.notna().mul(weight, axis=0).sum()
            assert [got(name) for name in NAMES] == pytest.approx(list(means), rel=1e-9)
        assert own.rows == len(part)


def test_ndcg_and_auc_match_scikit_learn_with_long_ties():
    rows = candidates(5, count=12, longest=300, levels=7)
    groups = [own for _, own in rows.groupby("q") if own["y"].gt(0).nunique() == 2]
    expected = {"query_auc": np.mean([roc_auc_score(own["y"] > 0, own["s"]) for own in groups])}
    for name, k in (("ndcg", None), ("ndcg_at_25", 25)):
        expected[name] = np.mean([ndcg_score([own["y"]], [own["s"]], k=k) for own in groups])
    assert_values(local.evaluate(pd.concat(groups), **ROWS, metrics=list(expected)), expected)


@pytest.mark.parametrize("layout", ["rows", "lists"])
def test_untied_scores_match_trec_eval(layout):
    import pytrec_eval

    rows = candidates(6, longest=25, levels=None)
    theirs = {"ndcg": "ndcg", "ndcg_at_5": "ndcg_cut_5", "map": "map", "mrr": "recip_rank", "precision_at_5": "P_5"}
    theirs |= {"recall_at_5": "recall_5", "hit_rate_at_5": "success_5"}
    options = {"metrics": list(theirs), "empty_queries": "zero"}
    if layout == "rows":
        result = local.evaluate(rows, sizes=SMALL, **ROWS, **options)
    else:
        result = local.evaluate(as_lists(rows, str), **LISTS, **options)
        rows = rows.assign(y=rows["y"].clip(upper=1))
    judged, run = {}, {}
    for query, own in rows.set_axis(rows.index.map(str)).groupby("q"):
        judged[str(query)] = own["y"].to_dict()
        run[str(query)] = own["s"].nlargest(4 if layout == "lists" else len(own)).to_dict()
    means = pd.DataFrame(pytrec_eval.RelevanceEvaluator(judged, set(theirs.values())).evaluate(run)).mean(axis=1)
    assert_values(result, {name: means[their] for name, their in theirs.items()})


def test_a_long_tie_has_the_harmonic_mean_rank_and_huge_labels_do_not_overflow():
    size = 50_000
    rows = {"q": np.zeros(size, int), "y": 5000 * (np.arange(size) == 7), "s": np.ones(size)}
    ranks = np.arange(1, size + 1)
    expected = {"mrr": np.mean(1 / ranks), "ndcg": np.mean(1 / np.log2(ranks + 1)), "hit_rate_at_500": 0.01}
    assert_values(es.evaluate(rows, **ROWS, gain="exponential", metrics=list(expected)), expected)


def test_a_query_may_be_several_columns_of_any_type():
    rows = candidates(7)
    keyed = rows.assign(day=pd.to_datetime(rows["q"] % 3, unit="D"), user=pd.Categorical((rows["q"] // 3).map(str)))
    with local.cut_up():
        result = es.evaluate(keyed, **{**ROWS, "query": ["user", "day"]}, metrics=NAMES)
    assert_values(result, by_query(rows).mean())


def test_ids_of_every_size_stay_apart_and_whole_across_chunks():
    rows = candidates(8, count=60, longest=4).sort_values("q")
    # Ids that agree in their low bytes, in runs that end inside a chunk.
    ids = np.concatenate([np.arange(12) + start for start in (-256, 0, 2**8, 2**32, 2**62)])
    result = local.evaluate(rows.assign(q=ids[rows["q"]]), partitions=7, **ROWS, metrics=NAMES)
    assert_values(result, by_query(rows).mean())


def test_scores_that_differ_in_their_last_bits_are_not_ties():
    rows = candidates(9, count=3, longest=9000, levels=2000)
    expected = np.mean([roc_auc_score(own["y"] > 0, own["s"]) for _, own in rows.groupby("q")])
    result = es.evaluate(rows.assign(s=1 + rows["s"] * 2.0**-52), **ROWS, metrics=["query_auc"])
    assert_values(result, {"query_auc": expected})


def test_tests_are_students_on_the_queries_that_count():
    rows, names = candidates(8, count=60, longest=5), ["ndcg_at_3", "query_auc"]
    comparison = local.compare(rows, sizes=SMALL, **BOTH, metrics=names, baseline=True)
    old, new, shuffled = by_query(rows), by_query(rows, "t"), by_query(rows.assign(s=0))
    for table, rival in ((comparison.differences, old), (comparison["t"].against_constant, shuffled)):
        for row in table.itertuples():
            gaps = (new[row.metric] - rival[row.metric]).dropna()
            bounds = stats.t.interval(0.95, len(gaps) - 1, gaps.mean(), gaps.sem())
            assert (row.lower, row.upper, row.p_value) == pytest.approx((*bounds, stats.ttest_1samp(gaps, 0).pvalue))
        assert list(table["metric"]) == names


def test_repeating_queries_narrows_an_interval_unless_they_are_clustered():
    rows = candidates(9, count=200)
    repeated = pd.concat([rows.assign(q=rows["q"] + 1000 * copy, c=rows["q"]) for copy in range(4)])

    def width(data, **options):
        return np.ptp(es.evaluate(data, **ROWS, metrics=["mrr"], confidence=0.95, **options).interval("mrr"))

    assert width(repeated) == pytest.approx(width(rows) / 2, rel=0.03)
    assert width(repeated, cluster="c") == pytest.approx(width(rows), rel=0.1)


def test_queries_that_are_left_out_are_counted_and_support_no_interval():
    rows = {"q": np.arange(60) // 2, "y": [1, 1] + [1, 0] * 3 + [0, 1] * 3 + [0] * 46, "s": [2, 1] * 30}
    result = es.evaluate(rows, **ROWS, confidence=0.95, empty_queries="skip")
    assert result.notes == ["Left out for having nothing relevant: 23 of 30 queries."]
    steps = dict(result.ledger.to_numpy())
    assert (steps["empty_queries"], steps["left_out_of_query_auc"]) == (23, 2)
    assert set(result.metrics["note"]) == {"no interval: too few queries (under 10)"}
    assert list(result.metrics["metric"]) == [*(f"{name}_at_10" for name in MEASURES), "mrr", "query_auc"]


def test_dropping_invalid_candidates_leaves_the_rest_of_their_queries():
    rows = candidates(10)
    bad = rows[:90].assign(g="junk")
    bad = pd.concat([bad[:2].assign(y=np.nan), bad[2:5].assign(s=np.inf), bad[5:].assign(q=np.nan)])
    result = local.evaluate(pd.concat([bad, rows]), **ROWS, slices=["g"], metrics=NAMES, on_invalid="drop")
    assert_values(result, by_query(rows).mean())
    assert (result.rows, result.dropped) == (len(rows), 90)
    assert result.dropped_by_cause == {"q is null": 85, "s is infinite": 3, "y is NaN": 2}


def test_invalid_lists_are_dropped_by_cause():
    rows = {"y": [None, ["a", None], ["a"], ["b"]], "p": [["a"], ["a"], ["b", "a"], ["b"]]}
    result = es.evaluate(rows, **LISTS, on_invalid="drop", baseline=True, confidence=0.9)
    assert (result["mrr"], result.rows) == (0.75, 2)
    assert result.dropped_by_cause == {"y is an array with a null": 1, "y is null": 1}
    assert result.metrics["baseline"].isna().all()


TWO = {"q": [7, 7], "y": [1, 0], "s": [0.9, 0.1], "v": [0, 1], "items": [["a", "a"], ["b"]], "ids": [[1], [2]]}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {**ROWS, "relevant_from": 0}, "relevant_from must be a grade above 0"),
        ({}, {**ROWS, "empty_queries": "drop"}, "empty_queries cannot be"),
        ({}, {**ROWS, "weight": "v"}, "weight column 'v' varies within the query q=7"),
        ({"v": ["a", "b"]}, {**ROWS, "slices": ["v"]}, "slice column 'v' varies"),
        ({}, {**ROWS, "cluster": "v", "confidence": 0.9}, "cluster column 'v' varies"),
        ({"s": [[1, 2, 3]] * 2}, ROWS, "3 values a row"),
        ({}, {**ROWS, "query": None}, "name query and one score"),
        ({}, {**ROWS, "prediction": "v"}, "neither layout"),
        ({}, {**ROWS, "label": "items"}, "with no query"),
        ({}, {**LISTS, "prediction": "v"}, "name query and one score"),
        ({}, {**ROWS, "metrics": ["ndcg_at_0"]}, "is not known"),
        ({}, {**ROWS, "gain": "squared"}, "gain cannot be"),
        ({}, {**ROWS, "task": "binary"}, "query does not apply to a binary task"),
        ({}, {**LISTS, "label": "items", "prediction": "items", "relevant_from": 2}, "needs grades"),
        ({}, {**LISTS, "label": "items", "prediction": "ids"}, "can never be equal"),
        ({"y": [[0, 0, 1], [0, 1, 0]], "p": [[0.1, 0.2, 0.9]] * 2}, LISTS, "'p' holds 0.1, but an item"),
        ({"y": [[0, 0, 1], [0, 1, 0]], "p": [[2, 1, 0]] * 2}, LISTS, "'y' hold 0/1 flags"),
        ({"y": [[3, 0, 0], [2, 2, 1]], "p": [[400, 500], [200]]}, LISTS, "'y' hold grades"),
        ({"y": [[0, 0, 90], [3, 1]], "p": [[120, 430, 870], [5, 2]]}, LISTS, "'y' hold grades"),
        ({"y": [[717, -1, -1], [523, -1, -1]], "p": [[717], [9]]}, LISTS, "'y' hold grades or padding"),
        ({"y": [[1, 2, 3], [3, 1, 2]], "p": [[2, 1, 3]] * 2}, LISTS, "'y' hold grades"),
        ({"y": [[7], [8]], "p": [[0, 0, 1], [0, 1, 0]]}, LISTS, "'p' hold 0/1 flags"),
        ({"y": [[True, False]] * 2, "p": [[1, 0]] * 2}, LISTS, "'y' has type list<item: bool>"),
        ({"p": [[{"item": 1}]] * 2}, {**LISTS, "label": "ids"}, "select one field"),
        ({}, {**LISTS, "label": "ids", "prediction": "ids", "metrics": ["query_auc"]}, "needs a score"),
    ],
)
def test_bad_input_is_refused(columns, options, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate(TWO | columns, **options)


def test_a_query_past_the_limit_is_refused_but_rows_with_no_query_are_only_invalid(monkeypatch):
    monkeypatch.setattr(regrouping, "MAX_QUERY_ROWS", 50)
    monkeypatch.setattr(queries, "MAX_QUERY_ROWS", 50)
    rows = pd.DataFrame({"q": ["anonymous"] * 300 + ["u"], "y": 1, "s": 0.5})
    with pytest.raises(es.InputError, match="q='anonymous' has more than 50 rows"):
        local.evaluate(rows, **ROWS)
    assert es.evaluate(rows.assign(q=[None] * 300 + ["u"]), **ROWS, on_invalid="drop").dropped == 300
    with pytest.raises(es.InputError, match="more than 50 items"):
        es.evaluate({"y": [[1]], "p": [list(range(51))]}, **LISTS)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_relevant_items_may_be_a_set_but_recommendations_need_an_order(kind):
    assert es.evaluate(kind({"y": [{1, 2}], "p": [[3, 2]]}), **LISTS)["mrr"] == 0.5
    with pytest.raises(es.InputError, match="'p' holds sets, which have no order"):
        es.evaluate(kind({"y": [[1, 2]], "p": [{3, 2}]}), **LISTS)


def test_selection_refuses_ranking():
    with pytest.raises(es.InputError, match="cannot be fitted or tuned for a ranking task"):
        es.cross_validate(LinearRegression(), candidates(0), task="ranking", label="y", splitter=es.splits.KFold(2))


def test_the_curve_has_each_metric_at_each_cut_and_is_stored_and_drawn():
    rows = candidates(11)
    result = es.Evaluation.from_json(es.evaluate(rows, **ROWS, slices=["g"], baseline=True).to_json())
    curve, expected = result.slice(g="a").curve("at_k").set_index("k"), by_query(rows[rows["g"] == "a"]).mean()
    assert list(curve.loc[3]) == pytest.approx([expected[f"{name}_at_3"] for name in MEASURES])
    page = result.to_html()
    assert all(text in page for text in ("NDCG against k", "Hit rate against k", "random order", "query q"))


def test_other_tasks_keep_their_options_and_may_use_these_names_for_custom_metrics():
    options = parse_options(task="binary", label="y", score="s", custom={"mrr": "1", "precision_at_10": "1"})
    assert not {"query", "gain", "empty_queries"} & options.record(options.models[0]).keys()
    assert choose_metrics(options, text_labels=False)[-1].better is None


def test_the_command_reads_candidates_from_csv_and_lists_from_json(tmp_path):
    rows, output = candidates(14, levels=None), tmp_path / "result.json"
    rows.to_csv(tmp_path / "rows.csv", index=False)
    as_lists(rows, str).to_json(tmp_path / "lists.json", orient="records", lines=True)
    for name, flags in (("rows.csv", ["--query", "q", "--score", "s"]), ("lists.json", ["--prediction", "p"])):
        common = ["--task", "ranking", "--label", "y", "--metrics", "map_at_3", "--output", str(output)]
        assert cli.run(["evaluate", str(tmp_path / name), *common, *flags]) == 0
        assert es.Evaluation.from_json(output.read_text())["map_at_3"] == pytest.approx(
            by_query(rows)["map_at_3"].mean()
        )
        output.unlink()


def test_a_nightly_gate_fails_a_model_that_ranks_worse_than_a_random_order(tmp_path):
    rows = candidates(15, count=100)
    days = [
        rows.assign(s=rows["s"] + sign * rows["y"], at=pd.Timestamp(2026, 3, day)) for day, sign in ((1, 1), (2, -1))
    ]
    pd.concat(days).to_parquet(tmp_path / "rows.parquet")
    job = {"name": "shop", "input": str(tmp_path / "rows.parquet"), "window": {"time": "at"}, "evaluate": ROWS}
    job |= {"gates": [{"metric": "ndcg_at_5", "against": "baseline"}], "output": {"history": str(tmp_path / "history")}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    command = ["nightly", "--config", str(tmp_path / "job.yaml"), "--date"]
    assert [cli.run([*command, date]) for date in ("2026-03-01", "2026-03-02")] == [0, 3]


def assert_same_table(result, expected):
    assert result.engine == "spark"
    pd.testing.assert_frame_equal(result.metrics, expected.metrics, rtol=1e-9)


def test_spark_agrees_on_a_dataframe_and_on_files(spark, tmp_path):
    rows = candidates(12, count=60)
    rows = rows.assign(q=rows["q"].map("user {}".format))
    options = {**ROWS, "weight": "w", "slices": ["g"], "baseline": True}
    pq.write_table(pa.Table.from_pandas(rows), tmp_path / "rows.parquet", row_group_size=50)
    clustered = {**options, "cluster": "c", "confidence": 0.9}
    expected = es.evaluate(rows, **options), es.evaluate(rows, **clustered)
    with local.cut_up(sizes=Sizes(small_chunk_rows=90, range_rows=200)):
        assert_same_table(es.evaluate(spark.createDataFrame(rows).repartition(2), **options), expected[0])
        assert_same_table(es.evaluate(tmp_path / "rows.parquet", **clustered, engine="spark"), expected[1])


@pytest.mark.classic
def test_lists_on_spark_match_mllib(spark):
    """RankingEvaluator calls RankingMetrics, and needs no RDD in Python."""
    from pyspark.ml.evaluation import RankingEvaluator

    lists = as_lists(candidates(13, longest=12, levels=None), float)[["p", "y"]]
    frame = spark.createDataFrame(lists.to_numpy().tolist(), "p array<double>, y array<double>").coalesce(1)
    theirs = {"ndcg_at_3": "ndcgAtK", "map_at_3": "meanAveragePrecisionAtK", "map": "meanAveragePrecision"}
    theirs |= {"precision_at_3": "precisionAtK", "recall_at_3": "recallAtK"}
    evaluator = RankingEvaluator(predictionCol="p", labelCol="y", k=3)
    expected = {name: evaluator.setMetricName(their).evaluate(frame) for name, their in theirs.items()}
    assert_values(es.evaluate(frame, **LISTS, metrics=list(expected), empty_queries="zero"), expected)
