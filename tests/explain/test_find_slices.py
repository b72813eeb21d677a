"""`find_slices` against a search that tries each slice by itself in pandas."""

import json
import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

import evalspark as es
from evalspark._cli.main import run
from evalspark._engine.arrow.table import ArrowTable
from evalspark._explain.weak import candidates
from evalspark._kernels.spec import Sizes
from tests.engine.local import cut_up

COLUMNS = ["a", "b", "c"]
BINARY = {"task": "binary", "label": "y", "score": "s"}
REGRESSION = {"task": "regression", "label": "amount", "prediction": "estimate"}


def made(rows=8000, seed=0, weak=lambda d: (d.a == 1) & (d.c == 3)):
    random = np.random.default_rng(seed)
    d = pd.DataFrame({"a": random.integers(4, size=rows), "c": random.integers(5, size=rows)})
    d["b"], d["x"] = random.choice(["DE", "FR", "US"], rows), random.uniform(0, 100, rows)
    d["y"], d["w"], d["user"] = random.integers(2, size=rows), random.uniform(0.5, 2, rows), np.arange(rows) // 20
    severity = np.asarray(weak(d), float)
    is_wrong, doubt = random.random(rows) < 0.1 + 0.4 * severity, random.uniform(0.05, 0.3, rows)
    d["s"] = np.where(d.y != is_wrong, 1 - doubt, doubt)
    d["amount"] = random.uniform(20, 30, rows)
    d["estimate"] = d.amount + random.normal(size=rows) * (1 + severity)
    return d


@pytest.fixture(scope="module")
def data():
    return made()


def search(rows, options=BINARY, **more):
    return es.find_slices(rows, **{"columns": COLUMNS, **options, **more})


def names(rows, options=BINARY, **more):
    return search(rows, options, **more).table["slice"].tolist()


def every_slice(d, columns, depth):
    for size in range(1, depth + 1):
        for crossed in combinations(columns, size):
            for values in d[list(crossed)].drop_duplicates().itertuples(index=False):
                name = " & ".join(f"{column}={value}" for column, value in zip(crossed, values, strict=True))
                yield name, (d[list(crossed)] == list(values)).all(axis=1)


REFERENCES = {
    "log_loss": (BINARY, lambda d: sk.log_loss(d.y, d.s, sample_weight=d.w)),
    "brier": (BINARY, lambda d: sk.brier_score_loss(d.y, d.s, sample_weight=d.w)),
    "accuracy": (BINARY, lambda d: sk.accuracy_score(d.y, d.s >= 0.5, sample_weight=d.w)),
    "error_rate": (BINARY, lambda d: sk.zero_one_loss(d.y, d.s >= 0.5, sample_weight=d.w)),
    "precision": (BINARY, lambda d: sk.precision_score(d.y, d.s >= 0.5, sample_weight=d.w)),
    "recall": (BINARY, lambda d: sk.recall_score(d.y, d.s >= 0.5, sample_weight=d.w)),
    "fnr": (BINARY, lambda d: 1 - sk.recall_score(d.y, d.s >= 0.5, sample_weight=d.w)),
    "specificity": (BINARY, lambda d: sk.recall_score(d.y, d.s >= 0.5, sample_weight=d.w, pos_label=0)),
    "fpr": (BINARY, lambda d: 1 - sk.recall_score(d.y, d.s >= 0.5, sample_weight=d.w, pos_label=0)),
    "cost": (
        BINARY | {"costs": {"fp": 2, "fn": 3}},
        lambda d: np.average(np.where(d.y == 1, 3 * (d.s < 0.5), 2 * (d.s >= 0.5)), weights=d.w),
    ),
    "mse": (REGRESSION, lambda d: sk.mean_squared_error(d.amount, d.estimate, sample_weight=d.w)),
    "rmse": (REGRESSION, lambda d: sk.mean_squared_error(d.amount, d.estimate, sample_weight=d.w) ** 0.5),
    "wape": (REGRESSION, lambda d: (d.w * (d.estimate - d.amount).abs()).sum() / (d.w * d.amount).sum()),
}


@pytest.mark.parametrize("metric", REFERENCES)
def test_the_planted_slice_is_listed_alone_with_scikit_learns_values(data, metric):
    options, reference = REFERENCES[metric]
    found, inside = search(data, options, metric=metric, weight="w"), (data.a == 1) & (data.c == 3)
    [row] = found.table.itertuples()
    assert (row.slice, row.rows, json.loads(row.slice_values)) == ("a=1 & c=3", inside.sum(), {"a": 1, "c": 3})
    assert [row.value, row.rest, found.overall] == pytest.approx(
        [reference(each) for each in (data[inside], data[~inside], data)], rel=1e-10
    )
    assert row.lower < row.value < row.upper
    assert not row.lower <= row.rest <= row.upper


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_leading_slice_explains_most_of_all_that_there_are(depth):
    d = made(weak=lambda d: 0.5 * (d.a == 2) + 2 * ((d.a == 1) & (d.b == "FR") & (d.c == 3)))
    loss, tried = (d.estimate - d.amount) ** 2, dict(every_slice(d, COLUMNS, depth))
    unexplained = {name: (loss - loss.groupby(inside).transform("mean")).pow(2).sum() for name, inside in tried.items()}
    found = search(d, REGRESSION, depth=depth)
    assert found.candidates == len(tried)
    assert found.table["slice"][0] == min(unexplained, key=unexplained.get)


def test_the_p_value_is_welchs_times_the_number_of_slices_tried():
    d = made(3000)
    loss, inside = (d.estimate - d.amount) ** 2, (d.a == 1) & (d.c == 3)
    # The rest is taken to vary as much as all rows do.
    error = math.sqrt(loss[inside].var() / inside.sum() + loss.var() / (~inside).sum())
    expected = 2 * stats.t.sf((loss[inside].mean() - loss[~inside].mean()) / error, inside.sum() - 1)
    tried = sum(each.sum() >= 30 for _, each in every_slice(d, COLUMNS, 2))
    assert search(d, REGRESSION).table["p_adjusted"][0] == pytest.approx(expected * tried, rel=1e-8, abs=0)


def test_a_slice_that_is_always_wrong_gets_wilsons_lower_bound():
    d = pd.DataFrame({"g": np.repeat(["bad", "good"], [50, 950]), "y": 1, "p": np.repeat([0, 1], [100, 900])})
    [row] = es.find_slices(d, task="binary", label="y", prediction="p", columns=["g"]).table.itertuples()
    quantile = stats.t.ppf(1 - 0.05 / 2 / 2, 49)
    assert (row.value, row.lower, row.upper) == pytest.approx((1, 1 / (1 + quantile**2 / 50), 1))


def test_a_slice_with_no_hits_is_no_finding_where_hits_are_rare():
    d = pd.DataFrame({"g": np.repeat(["few", "many"], [40, 4000]), "y": 1, "p": np.repeat([0, 1], [3840, 200])})
    assert names(d, {"task": "binary", "label": "y", "prediction": "p"}, columns=["g"]) == []


@pytest.mark.parametrize(
    ("weak", "expected"),
    [
        (lambda d: d.a < 0, []),
        (lambda d: d.a == 1, ["a=1"]),
        (lambda d: (d.a == 1) | ((d.b == "US") & (d.c == 0)), ["a=1", "b=US & c=0"]),
        (lambda d: (d.a == 1) * np.where(d.c == 3, 1.6, 0.9), ["a=1", "a=1 & c=3"]),
    ],
    ids=["noise", "no needless condition", "two apart", "a worse part of a weak slice"],
)
def test_only_what_no_listed_slice_explains_is_listed(weak, expected):
    d = made(20_000, weak=weak)
    d["copy"] = d.a + 10
    assert names(d, columns=[*COLUMNS, "copy"]) == expected
    assert names(d, top=1) == expected[:1]


def test_a_loss_that_never_varies_has_no_weak_slice(data):
    assert names(data.assign(estimate=data.amount + 0.1), REGRESSION) == []
    assert names(data.assign(estimate=data.amount), REGRESSION) == []


@pytest.mark.parametrize(("inside", "outside"), [(1e9, 1.0), (0.3, 0.0)])
def test_the_rest_is_exact_however_large_the_slices_loss(data, inside, outside):
    d = data.assign(amount=0.0, estimate=np.where((data.a == 1) & (data.c == 3), inside, outside))
    [row] = search(d, REGRESSION).table.itertuples()
    assert (row.slice, row.value, row.rest) == ("a=1 & c=3", pytest.approx(inside**2), outside)
    assert row.lower <= row.value <= row.upper


def test_an_outlier_that_hides_a_slice_is_pointed_out(data):
    spoilt = data.assign(estimate=data.estimate.where(data.index != 5, 300))
    found = search(spoilt, REGRESSION)
    assert (found.table.empty, found.notes[0][:14]) == (True, "One row's loss")
    assert names(spoilt, REGRESSION, metric="mae") == ["a=1 & c=3"]
    assert search(data, REGRESSION).notes == []


def test_a_few_hard_users_are_not_a_weak_slice():
    d = made(weak=lambda d: d.user.isin([0, 1, 2, 50, 51, 52, 53]) * 2.0)
    d["plan"] = np.select([d.user < 3, d.user.between(50, 64)], ["rare", "small"], "usual")
    assert sorted(names(d, columns=["plan"])) == ["plan=rare", "plan=small"]
    found = search(d, columns=["plan"], cluster="user")
    assert found.table.empty
    assert "under 10 clusters: 'plan=rare'" in found.notes[0]


def test_clustered_errors_are_those_of_the_users_sums():
    d = made(2000, weak=lambda d: d.a == 1).assign(user=lambda d: d.index // 100)
    loss, inside = (d.estimate - d.amount) ** 2, d.a == 1
    rows, deviation = inside.groupby(d.user).sum(), ((loss - loss[inside].mean()) * inside).groupby(d.user).sum()
    units, mean = rows.sum() ** 2 / (rows**2).sum(), loss[inside].mean()
    margin = (
        stats.t.ppf(1 - 0.05 / 4 / 2, units - 1) * math.sqrt((deviation**2).sum() * units / (units - 1)) / rows.sum()
    )
    [row] = search(d, REGRESSION, columns=["a"], cluster="user").table.itertuples()
    assert row.upper == pytest.approx(loss.min() + (mean - loss.min()) * math.exp(margin / (mean - loss.min())))


def test_numbers_with_many_values_are_cut_into_fifths_unless_told_otherwise():
    d = made(weak=lambda d: (d.x >= 80) & (d.b == "DE")).assign(x=lambda d: d.x // 1)
    [row] = search(d, columns=["x", "b"]).table.itertuples()
    assert (row.slice, row.rows) == ("x=[80, inf) & b=DE", ((d.x >= 80) & (d.b == "DE")).sum())
    assert names(d, columns=[es.bins("x", [18, 80])]) == ["x=[80, inf)"]
    assert names(d, columns=[es.bins("x", quantiles=2)]) == [f"x=[{d.x.median() + 1:.0f}, inf)"]
    stores = made(weak=lambda d: 2.0 * (d.x // 1 == 42)).assign(x=lambda d: d.x.astype(int))
    assert names(stores, columns=["x"], categories=["x"]) == ["x=42"]


def test_null_is_a_value_like_any_other():
    d = made(weak=lambda d: (d.x < 10) & (d.b == "US"))
    d = d.assign(x=d.x.where(d.x >= 10), b=d.b.where(d.b != "US"))
    assert names(d, columns=["x", "b"]) == ["x=null & b=null"]


def test_rare_values_are_tried_alone_where_crossings_have_no_room(monkeypatch):
    monkeypatch.setattr(candidates, "MOST_CELLS", 40)
    d = made(weak=lambda d: 2.0 * (d.x < 1))
    d["shop"] = np.where(d.x < 1, "rare", (d.x // 5).astype(str))
    found = search(d, columns=["shop", "b"])
    assert found.table["slice"].tolist() == ["shop=rare"]
    assert found.notes[0].startswith("Only the 9 commonest values of 'shop'")


def test_a_count_is_so_many_rows_and_the_scale_of_weights_is_nothing(data):
    hard = {"task": "binary", "label": "y", "prediction": "p"}
    rows = data.assign(p=(data.s >= 0.5).astype(int))
    counted = rows.groupby([*COLUMNS, "y", "p"]).size().rename("n").reset_index()
    expected = search(rows, hard).table
    assert len(expected) == 1
    pd.testing.assert_frame_equal(search(counted, hard, count="n").table, expected, atol=0)
    pd.testing.assert_frame_equal(search(rows.assign(w=1e200), hard, weight="w").table, expected, atol=0)


def test_invalid_rows_fail_or_are_dropped_and_counted(data):
    spoilt = data.assign(s=data.s.where(data.b != "DE"))
    with pytest.raises(es.InputError, match="on_invalid"):
        search(spoilt)
    found = search(spoilt, columns=["b", "a", "c"], on_invalid="drop")
    pd.testing.assert_frame_equal(found.table, search(data[data.b != "DE"]).table)
    assert f"{found.dropped:,} invalid (" in repr(found)
    assert found.dropped == (data.b == "DE").sum()


def test_multiclass_costs_follow_the_order_of_the_classes(data):
    d = data.assign(y=np.where(data.y == 1, "z", "m"), p=np.where(data.s >= 0.5, "z", np.where(data.x < 50, "m", "k")))
    costs = pd.DataFrame([[0, 1, 2], [3, 0, 14], [15, 16, 0]], index=list("kmz"), columns=list("kmz"))
    with cut_up(5):
        found = search(d.head(3000), {"task": "multiclass", "label": "y", "prediction": "p"}, costs=costs.to_numpy())
    inside = d.head(3000).query("a == 1 and c == 3")
    assert found.metric == "cost"
    assert found.table["value"][0] == pytest.approx(
        np.mean([costs.loc[pair] for pair in zip(inside.y, inside.p, strict=True)])
    )


def test_a_ranking_is_searched_by_its_queries():
    queries = made(3000)
    d = queries.loc[queries.index.repeat(4)].reset_index(names="q")
    random = np.random.default_rng(0)
    d["y"] = (random.random(len(d)) < 0.3).astype(int)
    d["s"] = random.normal(size=len(d)) + np.where((d.a == 1) & (d.c == 3), -2, 2) * d.y
    found = search(d, {"task": "ranking", "query": "q", "label": "y", "score": "s"})
    inside = d.query("a == 1 and c == 3")
    expected = np.mean([sk.ndcg_score([each.y], [each.s]) for _, each in inside.groupby("q") if each.y.any()])
    [row] = found.table.itertuples()
    assert (found.metric, row.slice, row.rows) == ("ndcg_at_10", "a=1 & c=3", inside.q.nunique())
    assert row.value == pytest.approx(expected)


def test_a_class_outside_the_top_k_is_a_loss(data):
    d = data.assign(s0=1 - data.s, s2=0.5)
    found = search(d, {"task": "multiclass", "label": "y", "score": ["s0", "s", "s2"]}, metric="top_2_accuracy")
    inside = d.query("a == 1 and c == 3")
    expected = sk.top_k_accuracy_score(inside.y, inside[["s0", "s", "s2"]], k=2, labels=[0, 1, 2])
    assert found.table["value"].tolist() == pytest.approx([expected])


def test_a_tagger_is_searched_by_a_mean_over_its_rows(data):
    d = data.assign(y2=data.user % 2, s2=data.user % 2 * 0.9)
    options = {"task": "multilabel", "label": ["y", "y2"], "score": ["s", "s2"]}
    inside = d.query("a == 1 and c == 3")
    sides = inside[["y", "y2"]], inside[["s", "s2"]] >= 0.5
    assert search(d, options).table["value"].tolist() == pytest.approx([sk.accuracy_score(*sides)])
    expected = sk.f1_score(*sides, average="samples", zero_division=1)
    assert search(d, options, metric="f1_samples").table["value"].tolist() == pytest.approx([expected])


def test_the_default_metric_suits_the_columns(data):
    hard = data.assign(p=(data.s >= 0.5).astype(int))
    options = [BINARY, {"task": "binary", "label": "y", "prediction": "p"}, REGRESSION]
    assert [search(hard, each).metric for each in options] == ["log_loss", "error_rate", "mse"]


@pytest.mark.parametrize("cluster", [None, "user"])
def test_the_order_and_parts_of_the_rows_change_nothing(cluster):
    d = made(weak=lambda d: (d.x >= 80) | ((d.a == 1) & (d.c == 3))).assign(copy=lambda d: d.a)
    options = {"columns": [*COLUMNS, "copy", "x"], "weight": "w", "cluster": cluster}
    expected = search(d, **options).table
    assert len(expected) >= 2
    with cut_up(7, Sizes(small_chunk_rows=500)):
        pd.testing.assert_frame_equal(search(d.sort_values("s"), **options).table, expected, rtol=1e-8, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "roc_auc"}, "as a mean over rows. Choose from 'accuracy'"),
        ({"metric": ["log_loss"]}, "one metric"),
        ({"metric": "logloss"}, "Did you mean 'log_loss'"),
        ({"score": "x"}, "log_loss is undefined: .* not probabilities"),
        ({**REGRESSION, "score": None, "metric": "bias"}, "not better higher or lower"),
        ({**REGRESSION, "score": None, "label": "y", "metric": "mape"}, "a label of zero"),
        ({**REGRESSION, "score": None, "label": "y", "metric": "wape"}, "ratio of sums"),
        ({"columns": []}, "columns must be a list"),
        ({"columns": [["a", "b"]]}, "The search crosses them"),
        ({"columns": ["aa"]}, "Did you mean 'a'"),
        ({"columns": [f"c{n}" for n in range(30)], "depth": 3}, "too many"),
        ({"categories": ["x"]}, "Add them to columns"),
        ({"categories": 5}, "list of column names"),
        ({"depth": 0}, "depth must be a whole number"),
        ({"confidence": None}, "needs confidence"),
    ],
)
def test_bad_options_are_refused_with_the_remedy(data, options, message):
    with pytest.raises(es.InputError, match=message):
        search(data, **options)


def test_too_few_rows_are_not_taken_for_a_clean_bill(data):
    found = search(data.head(20))
    assert (found.candidates, list(found.table.columns)) == (0, list(search(data).table.columns))
    assert "Nothing could be searched" in repr(found)


def test_rows_that_change_between_scans_are_refused(data, monkeypatch):
    scan = ArrowTable.scan

    def losing_a_part(scanned, *arguments):
        found = scan(scanned, *arguments)
        scanned.parts = scanned.parts[1:]
        return found

    monkeypatch.setattr(ArrowTable, "scan", losing_a_part)
    with cut_up(4, Sizes()), pytest.raises(es.InputError, match="The data changed"):
        search(data)


def test_a_stored_result_gives_the_same_report_in_which_text_stays_text():
    d = made(weak=lambda d: d.b == "DE").replace({"b": {"DE": "<b>$x$</b>"}})
    found = search(d, title="May")
    opened = es.WeakSlices.from_json(found.to_json())
    pd.testing.assert_frame_equal(opened.table, found.table)
    assert repr(opened) == repr(found)
    assert f"In these {(d.b == '<b>$x$</b>').sum():,} rows" in repr(found)
    for page in (opened.to_html(), opened._repr_html_()):
        assert "The model loses most where b is &lt;b&gt;$x$&lt;/b&gt;." in page
        assert "<b>$x$" not in page
        assert "<svg" in page


def test_numbers_in_a_text_file_are_binned_unless_that_would_merge_them(tmp_path):
    d = made(weak=lambda d: (d.x >= 80) & (d.b == "DE"))
    d = d.assign(price=(d.x // 1).map("{:.2f}".format), version=d.b.map({"DE": "1.10", "FR": "1.1", "US": "2.0"}))
    d.to_csv(tmp_path / "rows.csv", index=False)
    assert names(tmp_path / "rows.csv", columns=["price", "version"]) == ["price=[80, inf) & version=1.10"]


def test_the_command_searches_a_csv_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    d = made(weak=lambda d: (d.x >= 80) & (d.b == "DE"))
    d.to_csv("rows.csv", index=False)
    line = "slices rows.csv --task binary --label y --score s --columns x,b"
    assert run(f"{line} --json".split()) == 0
    pd.testing.assert_frame_equal(
        es.WeakSlices.from_json(capsys.readouterr().out).table, search(d, columns=["x", "b"]).table
    )
    assert run(f"{line} --bins x=80 --metric error_rate --output weak.csv".split()) == 0
    assert "The model loses most where x is 80 or more and b is DE." in capsys.readouterr().out
    assert pd.read_csv("weak.csv")["slice"].tolist() == ["x=[80, inf) & b=DE"]
    assert run(f"{line} --output rows.csv".split()) == 2
    assert "would change the input" in capsys.readouterr().err


def test_spark_gives_the_same_table_in_four_scans(spark, count_scans, tmp_path):
    d = made(weak=lambda d: (d.x >= 80) | ((d.a == 1) & (d.c == 3)))
    options = {"columns": [*COLUMNS, "x"], "weight": "w", "cluster": "user", "depth": 3}
    expected = search(d, metric="fpr", **options).table
    assert len(expected) >= 2
    d.to_parquet(tmp_path / "rows.parquet", row_group_size=1000)
    on_files = search(tmp_path / "rows.parquet", metric="fpr", engine="spark", **options)
    watched, scans = count_scans(spark.read.parquet(str(tmp_path / "rows.parquet")).repartition(2))
    in_sql = {"alarms": {"numerator": "y = 0 and s >= 0.5", "denominator": "y = 0", "better": "lower"}}
    on_a_frame = search(watched, custom=in_sql, **options)
    assert scans() == 4
    assert on_files.engine == on_a_frame.engine == "spark"
    pd.testing.assert_frame_equal(on_files.table, expected, rtol=1e-8, atol=0)
    # What the scores predict of a custom metric is not known.
    shared = expected.columns.drop(["expected", "as_expected"])
    pd.testing.assert_frame_equal(on_a_frame.table[shared], expected[shared], rtol=1e-8, atol=0)
