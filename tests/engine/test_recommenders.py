"""Catalog coverage, a value for each query, and the chart against k, against brute force."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evalspark as es
from evalspark._cli import main as cli
from evalspark._tasks.ranking import catalog_kernel
from tests.engine import local
from tests.engine.test_ranking import LISTS, NAMES, ROWS, SMALL, as_lists, by_query, candidates

CATALOG = {"item": "item", "catalog": 60}


def with_items(seed):
    """An item may come twice in a query, but not with a grade. Some candidates were not retrieved."""
    rows, random = candidates(seed), np.random.default_rng(seed)
    item = np.where(
        rows["y"] > 0, 4 + (rows["q"] + rows.groupby("q").cumcount()) % 50, random.integers(0, 4, len(rows))
    )
    return rows.assign(item=[f"i{each}" for each in item], s=rows["s"].mask(random.random(len(rows)) < 0.1))


def covered(rows, k):
    """The mean over every order of the ties."""
    hidden = dict.fromkeys(rows["item"], 1.0)
    for _, own in rows.dropna(subset="s").groupby("q"):
        ties = [tie["item"].tolist() for _, tie in own.groupby("s")][::-1]
        tops = [[*itertools.chain(*order)][:k] for order in itertools.product(*map(itertools.permutations, ties))]
        for item in set(own["item"]):
            hidden[item] *= np.mean([item not in top for top in tops])
    return sum(1 - chance for chance in hidden.values()) / 60


@pytest.mark.parametrize("seed", range(4))
def test_coverage_is_the_mean_count_of_distinct_items_over_all_orders_of_ties(seed):
    rows, name = with_items(seed), f"catalog_coverage_at_{1 + seed}"
    result = local.evaluate(rows, sizes=local.TINY, **ROWS, **CATALOG, metrics=name, slices=["g"], confidence=0.9)
    assert result[name] == pytest.approx(covered(rows, 1 + seed), rel=1e-9)
    assert result.slice(g="b")[name] == pytest.approx(covered(rows[rows["g"] == "b"], 1 + seed), rel=1e-9)
    assert "grows with the number of queries" in result.metrics["note"][0]


def test_lists_cover_their_own_items_and_a_null_only_takes_a_place():
    rows = {"y": [[1], [], [2], [2]], "p": [[1, None, 3], [4, 1, 5], None, []]}
    result = es.evaluate(rows, **LISTS, catalog=10, metrics=["catalog_coverage_at_2", "catalog_coverage_at_3"])
    assert (result["catalog_coverage_at_2"], result["catalog_coverage_at_3"]) == (0.2, 0.4)
    assert es.evaluate(rows, **LISTS, catalog=10)["catalog_coverage_at_10"] == 0.4
    assert es.evaluate({"y": [[1]], "p": [[]]}, **LISTS, catalog=10)["catalog_coverage_at_10"] == 0


def test_a_named_item_earns_once():
    rows = {"q": [1] * 4, "item": [7, 7, 8, 9], "y": [1, 1, 0, 1], "s": [4, 3, 2, 1]}
    assert es.evaluate(rows, **ROWS, item="item", metrics="recall_at_2")["recall_at_2"] == 0.5
    with pytest.raises(es.InputError, match="different grades"):
        es.evaluate(rows | {"y": [1, 2, 0, 1]}, **ROWS, item="item")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"catalog": 60}, "catalog needs item"),
        ({"item": "item", "metrics": "catalog_coverage_at_5"}, "needs catalog"),
        ({"item": "item", "catalog": 3}, "catalog is 3, but the top 10 hold"),
        ({"item": "item", "catalog": ["i1"]}, "the number of items"),
    ],
)
def test_a_catalog_that_does_not_fit_is_refused(options, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate(with_items(0), **ROWS, **options)


def test_too_many_items_are_refused(monkeypatch):
    monkeypatch.setattr(catalog_kernel, "MAX_CELLS", 5)
    with pytest.raises(es.InputError, match="more than 5 in all"):
        es.evaluate(with_items(0), **ROWS, **CATALOG)


def test_the_command_takes_a_catalog(tmp_path, capsys):
    with_items(0).to_csv(tmp_path / "rows.csv", index=False)
    flags = [
        "--task",
        "ranking",
        "--query",
        "q",
        "--label",
        "y",
        "--score",
        "s",
        "--item",
        "item",
        "--catalog",
        "60",
        "--json",
    ]
    assert cli.run(["evaluate", str(tmp_path / "rows.csv"), *flags]) == 0
    values = {row["metric"]: row["value"] for row in json.loads(capsys.readouterr().out)["metrics"]}
    assert values["catalog_coverage_at_10"] == pytest.approx(covered(with_items(0), 10), rel=1e-9)


@pytest.mark.parametrize("seed", range(2))
def test_each_query_has_the_textbook_s_values(seed):
    rows, options = candidates(seed), {"task": "ranking", "query": "q", "label": "y", "weight": "w", "slices": ["g"]}
    with local.cut_up(3, local.TINY):
        found = es.compare(rows, **options, models=["s", "t"], metrics=NAMES)["t"].per_query()
    assert list(found) == ["q", "g", "w", *NAMES]
    np.testing.assert_allclose(found[NAMES], by_query(rows, "t"), rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(found["w"], rows.groupby("q")["w"].first())


def test_a_custom_metric_is_not_among_a_query_s_values():
    result = es.evaluate(candidates(0), **ROWS, metrics="r_precision", custom={"top": lambda score: score})
    assert list(result.per_query()) == ["q", "r_precision"]


def test_a_query_with_no_results_has_a_row():
    run = es.read(
        {"q": [1, 1], "d": [1, 2], "s": [2, 1]}, labels={"q": [1, 2], "d": [2, 1], "y": [1, 1]}, key=["q", "d"]
    )
    found = es.evaluate(run, **ROWS, metrics="mrr").per_query()
    np.testing.assert_equal(found, {"q": np.array([1, 2]), "mrr": np.array([0.5, 0])})


def test_lists_keep_their_order_their_plain_columns_and_their_kind_of_frame(tmp_path):
    rows = pd.DataFrame({"user": ["c", "a", "x", "b"], "y": [[1], [], None, [2]], "p": [[3, 1], [1], [1], [2]]})
    options = {**LISTS, "metrics": "mrr", "on_invalid": "drop"}
    expected = pd.DataFrame({"user": ["c", "a", "b"], "mrr": [0.5, np.nan, 1]})
    rows.to_parquet(tmp_path / "lists.parquet")
    pd.testing.assert_frame_equal(es.evaluate(tmp_path / "lists.parquet", **options).per_query(), expected)
    pd.testing.assert_frame_equal(es.evaluate(rows, **options).per_query(), expected.set_axis([0, 1, 3]))
    assert es.evaluate(pa.table(rows), **options).per_query()["mrr"].to_pylist() == [0.5, None, 1]
    polars = pytest.importorskip("polars")
    assert es.evaluate(polars.from_pandas(rows), **options).per_query().rows() == [("c", 0.5), ("a", None), ("b", 1)]


def test_queries_are_never_those_of_other_rows_than_the_result_s():
    rows = candidates(0)
    result, expected = es.evaluate(rows, **ROWS, slices=["g"]), by_query(rows)["mrr"]
    for other in (result.slice(g="a"), pickle.loads(pickle.dumps(result))):
        with pytest.raises(es.InputError, match="only sums"):
            other.per_query()
    rows["s"] = rows["t"]
    np.testing.assert_allclose(result.per_query()["mrr"], expected)
    table = local.arrays(rows)
    result = es.evaluate(table, **ROWS)
    table["s"] *= -1
    with pytest.raises(es.InputError, match="have changed"):
        result.per_query()


@pytest.mark.parametrize(("length", "cuts"), [(2, [1, 2]), (4, [1, 2, 3, 4]), (7, [1, 2, 3, 5, 7])])
def test_the_chart_ends_with_the_longest_list(length, cuts):
    random = np.random.default_rng(length)
    rows = {
        name: [random.permutation(200)[:size] % 9 + 200 for _ in range(30)] for name, size in (("y", 1), ("p", length))
    }
    rows["y"][0], rows["p"][0] = np.arange(200, 203), rows["p"][0][:1]
    last = es.evaluate(rows, **LISTS).curve("at_k").set_index("k")
    assert last.index.tolist() == cuts
    named = es.evaluate(rows, **LISTS, metrics=[f"{name}_at_{length}" for name in last])
    np.testing.assert_allclose(last.iloc[-1], named.metrics["value"], rtol=1e-9)


def test_the_chart_has_no_point_that_it_cannot_know():
    last = es.evaluate({"y": [np.arange(1, 9)], "p": [[1, 2, 3, 4]]}, **LISTS).curve("at_k").iloc[-1]
    assert last.dropna().to_dict() == {"k": 4, "mrr": 1, "precision": 1, "recall": 0.5, "hit_rate": 1}


def test_spark_gives_the_same_coverage_and_queries(spark, tmp_path):
    rows, lists = with_items(3), as_lists(candidates(3))
    rows.to_parquet(tmp_path / "rows.parquet")
    options = {**ROWS, **CATALOG, "slices": ["g"], "metrics": ["catalog_coverage_at_2", "ndcg_at_3", "r_precision"]}
    expected = es.evaluate(rows, **options).per_query()
    for data in (tmp_path / "rows.parquet", spark.read.parquet(str(tmp_path / "rows.parquet"))):
        with local.cut_up(sizes=SMALL):
            result = es.evaluate(data, **options, engine="spark")
            found = result.per_query().orderBy("q").toPandas()
        assert result["catalog_coverage_at_2"] == pytest.approx(covered(rows, 2), rel=1e-9)
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)
    here, there = (es.evaluate(lists, **LISTS, catalog=200, engine=engine) for engine in ("local", "spark"))
    assert there["catalog_coverage_at_10"] == here["catalog_coverage_at_10"]
    pd.testing.assert_frame_equal(there.per_query(), here.per_query(), rtol=1e-9)
