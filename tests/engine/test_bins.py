"""Slices by ranges of a number, against pandas' `cut` and `qcut`."""

import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import evalspark as es
from tests.engine import local
from tests.engine.reference import assert_same

BINARY = {"task": "binary", "label": "y", "score": "p", "metrics": ["roc_auc"]}


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"y": random.integers(0, 2, 600), "age": random.integers(1, 130, 600)})
    rows["p"] = (rows["y"] + 3 * random.random(600)) / 4
    return rows.assign(amount=random.lognormal(3, 2, 600), site=random.choice(["a", "b"], 600))


def sizes(values, bins, run=es.evaluate, **columns):
    """The rows in each bin."""
    zeros = np.zeros(len(values))
    options = {"task": "regression", "label": "y", "prediction": "y", "metrics": "mae", "slices": bins}
    table = run({"x": values, "y": zeros, **columns}, count="n" if columns else None, **options).metrics[1:]
    return dict(zip(table["slice"].str.removeprefix("x="), table["rows"], strict=True))


def test_bins_are_those_of_pandas_in_numeric_order(people):
    result = local.evaluate(people, slices=[es.bins("age", [9, 18, 100])], **BINARY)
    assert result.slices[1:] == ["age=[-inf, 9)", "age=[9, 18)", "age=[18, 100)", "age=[100, inf)"]
    groups = people.groupby(pd.cut(people["age"], [-np.inf, 9, 18, 100, np.inf], right=False), observed=True)
    expected = [sk.roc_auc_score(rows["y"], rows["p"]) for _, rows in groups]
    assert result.metrics["value"][1:].tolist() == pytest.approx(expected, abs=1e-12)


def test_bins_cross_with_columns_and_can_cut_the_score_in_a_comparison(people):
    slices = [["site", es.bins("p", [0.5])]]
    comparison = local.compare(
        people.assign(q=1 - people["p"]), task="binary", label="y", models=["p", "q"], metrics="brier", slices=slices
    )
    rows = people.query("site == 'b' and p >= 0.5")
    expected = sk.brier_score_loss(rows["y"], 1 - rows["p"]) - sk.brier_score_loss(rows["y"], rows["p"])
    found = comparison.differences.set_index("slice")["difference"]
    assert found["site=b & p=[0.5, inf)"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "edge", "expected"),
    [
        (pa.array([0.6, 0.7], pa.float32()), 0.7, {"[-inf, 0.7)": 1, "[0.7, inf)": 1}),
        (pa.array([decimal.Decimal("0.29"), decimal.Decimal("0.30")]), 0.3, {"[-inf, 0.3)": 1, "[0.3, inf)": 1}),
        (pa.array([2**60, 2**60 + 1]), 2**60 + 1, {f"[-inf, {2**60 + 1})": 1, f"[{2**60 + 1}, inf)": 1}),
        (pa.array([1, 2, None], pa.int8()), 1.5, {"[-inf, 1.5)": 1, "[1.5, inf)": 1, "null": 1}),
        (pa.array([0, 255], pa.uint8()), 300, {"[-inf, 300)": 2}),
        (pa.array([-np.inf, -0.0, np.inf, np.nan, None]), 0.0, {"[-inf, 0)": 1, "[0, inf)": 2, "null": 2}),
        (pa.array([5, 50]).dictionary_encode(), 18.0, {"[-inf, 18)": 1, "[18, inf)": 1}),
    ],
)
def test_a_value_on_an_edge_is_in_the_bin_above_whatever_its_type(values, edge, expected):
    assert sizes(values, es.bins("x", [edge])) == expected


def test_quantile_bins_hold_the_rows_that_qcut_gives_them(people):
    result = local.evaluate(people, slices=[es.bins("amount", quantiles=5)], **BINARY)
    groups = people.groupby(pd.qcut(people["amount"], 5), observed=True)
    expected = [sk.roc_auc_score(rows["y"], rows["p"]) for _, rows in groups]
    assert result.metrics["value"][1:].tolist() == pytest.approx(expected, abs=1e-12)
    stored = es.Evaluation.from_json(result.to_json())
    assert es.evaluate(people[::2], slices=stored.options["slices"], **BINARY).slices == result.slices


@pytest.mark.parametrize("offset", [0, 1.8e9])
def test_quantile_edges_do_not_depend_on_how_many_distinct_values_are_divided(offset):
    values, bins = np.random.default_rng(0).normal(offset, 50, 300_000), es.bins("x", quantiles=10)
    found = sizes(values, bins)
    assert list(found.values()) == pytest.approx([30_000] * 10, rel=0.01)
    assert sizes(np.sort(values), bins, lambda data, **more: local.evaluate(data, 7, local.Sizes(), **more)) == found


@pytest.mark.parametrize("quantiles", [10, 1000])
@pytest.mark.parametrize("crowd", ["near 1", "within a millionth", "beside a tie"])
def test_bins_are_equally_full_where_most_values_crowd_together(crowd, quantiles):
    """The sparse values use up the cells of the first count, and the rest then share one."""
    random = np.random.default_rng(0)
    sparse = 1 / (1 + np.exp(-random.normal(-6, 4, 30_000)))
    dense = 1 - np.exp(-random.normal(10, 1, 70_000)) if crowd == "near 1" else 0.7 + random.random(70_000) / 1e6
    values, bins = np.append(sparse, dense), es.bins("x", quantiles=quantiles)
    tied = 20_000 if crowd == "beside a tie" else 0
    values[30_000 : 30_000 + tied] = 0.7
    found = sizes(values, bins)
    in_a_bin = len(values) / quantiles
    assert sorted(found.values())[-2 if tied else -1] < 1.6 * in_a_bin
    assert tied or list(found.values()) == pytest.approx([in_a_bin] * quantiles, rel=0.1)
    assert sizes(np.sort(values), bins, lambda data, **more: local.evaluate(data, 3, local.Sizes(), **more)) == found


def test_tied_values_stay_together_and_counts_stand_for_rows():
    quarters = es.bins("x", quantiles=4)
    assert sizes([0] * 90 + [7] * 10, quarters) == sizes([0, 7], quarters, n=[90, 10])
    assert sizes([1, 2, 3, 4], es.bins("x", quantiles=2), n=[3, 1, 1, 1]) == {"[-inf, 2)": 3, "[2, inf)": 3}
    assert sizes([0] * 90 + [7] * 10, quarters) == {"[-inf, 7)": 90, "[7, inf)": 10}
    assert sizes([3.0, 3.0, None], quarters) == {"[-inf, inf)": 2, "null": 1}


def test_a_query_must_lie_in_one_bin():
    rows = {"q": [1, 1, 2, 2], "y": [1, 0, 1, 0], "s": [2, 1, 1, 2], "age": [20, 21, 40, 41]}
    options = {"task": "ranking", "query": "q", "label": "y", "score": "s"}
    assert es.evaluate(rows, slices=es.bins("age", [30]), **options).slice(age="[30, inf)")["mrr"] == 0.5
    with pytest.raises(es.InputError, match="'age'"):
        es.evaluate(rows, slices=es.bins("age", [21]), **options)


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        (lambda: es.bins("age"), "either edges"),
        (lambda: es.bins("age", [1], quantiles=2), "either edges"),
        (lambda: es.bins("age", 5), "give quantiles"),
        (lambda: es.bins("age", [30, 18]), "18 follows 30"),
        (lambda: es.bins("age", [18, np.nan]), "must be numbers"),
        (lambda: es.bins("age", range(1000)), "the limit is 999"),
        (lambda: es.bins("age", quantiles=[0.5]), "the number of bins"),
        (lambda: es.bins("site", quantiles=2), "'site' has type .*must hold numbers"),
        (lambda: es.bins("aeg", [18]), "Did you mean 'age'"),
        (lambda: [es.bins("age", [18]), ["AGE", "site"]], "in two ways"),
        (lambda: {"bins": "age", "edge": [18]}, "Bins are written as"),
    ],
)
def test_unusable_bins_are_refused(people, slices, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate(people, slices=slices(), **BINARY)


def test_spark_gives_the_same_bins_for_one_more_scan(spark, people, tmp_path, count_scans):
    people.to_parquet(path := str(tmp_path / "people.parquet"))
    options = {"slices": [es.bins("amount", quantiles=4), ["site", es.bins("age", [18])]], **BINARY}
    options |= {"cluster": "age", "confidence": 0.95}
    watched, scans = count_scans(spark.read.parquet(path))
    in_process, on_spark = es.evaluate(people, **options), es.evaluate(watched, **options)
    assert_same(in_process, on_spark)
    pd.testing.assert_frame_equal(in_process.disparity("amount"), on_spark.disparity("amount"))
    assert scans() == 3
