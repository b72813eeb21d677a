"""The worst rows, against sorting each row's loss in pandas."""

import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evalspark as es
from evalspark._cli.main import run
from evalspark._engine import job
from evalspark._explain.worst.kernel import WorstRowsPlan
from evalspark._kernels.spec import Sizes

RANDOM, SIZE = np.random.default_rng(0), 600
ROWS = pd.DataFrame({"id": RANDOM.permutation(SIZE), "amount": RANDOM.normal(size=SIZE), "p": RANDOM.random(SIZE)})
ROWS["y"], ROWS["class"] = RANDOM.integers(2, size=SIZE), RANDOM.integers(3, size=SIZE)
SHARES = RANDOM.dirichlet(np.ones(3), SIZE)
ROWS["shares"] = list(SHARES)
ROWS["tags"], ROWS["items"] = ([RANDOM.permutation(6)[:size].tolist() for _ in range(SIZE)] for size in (2, 4))
ROWS["at"] = pd.Timestamp("2026-03-01", tz="Asia/Tokyo") + pd.to_timedelta(ROWS["id"], "min")
REGRESSION = {"task": "regression", "label": "amount", "prediction": "p"}
BINARY = {"task": "binary", "label": "y", "score": "p"}
LISTS = {"label": "tags", "prediction": "items"}
SQUARED, WRONG = (ROWS["amount"] - ROWS["p"]) ** 2, (ROWS["p"] >= 0.5) != ROWS["y"]
PAIRS = list(zip(ROWS["tags"], ROWS["items"], strict=True))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(job, "SIZES", Sizes(small_chunk_rows=64))


def assert_worst(found, losses, n):
    wanted = ROWS.assign(loss=losses).dropna().sort_values(["loss", "id"], ascending=[False, True]).head(n)
    assert found["id"].tolist() == wanted["id"].tolist()
    assert found["loss"].tolist() == pytest.approx(wanted["loss"].astype(float).tolist())


@pytest.mark.parametrize(
    ("options", "losses"),
    [
        (REGRESSION, SQUARED),
        (REGRESSION | {"metric": "rmse"}, SQUARED),
        (REGRESSION | {"metric": "wape"}, SQUARED**0.5),
        (REGRESSION | {"custom": {"over": {"mean": lambda prediction: prediction, "better": "lower"}}}, ROWS["p"]),
        (BINARY, -np.log(np.where(ROWS["y"], ROWS["p"], 1 - ROWS["p"]))),
        (BINARY | {"metric": "accuracy"}, WRONG),
        (BINARY | {"costs": {"fp": 1, "fn": 5}, "threshold": 0.5}, WRONG * (1 + 4 * ROWS["y"])),
        (BINARY | {"costs": {"fp": 1, "fn": "id"}, "threshold": 0.5}, WRONG * np.where(ROWS["y"], ROWS["id"], 1)),
        # Misses cost so much that at the best threshold there is none.
        (BINARY | {"costs": {"fp": 1, "fn": 1000}}, (ROWS["p"] >= ROWS["p"][ROWS["y"] == 1].min()) > ROWS["y"]),
        ({"task": "multiclass", "label": "class", "score": "shares"}, -np.log(SHARES[range(SIZE), ROWS["class"]])),
        ({"task": "multiclass", "label": "class", "prediction": "y"}, ROWS["class"] != ROWS["y"]),
        ({"task": "multilabel", **LISTS, "metric": "recall_samples"}, [len({*a} - {*b}) / 2 for a, b in PAIRS]),
        ({"task": "ranking", **LISTS, "metric": "recall_at_2"}, [len({*a} - {*b[:2]}) / 2 for a, b in PAIRS]),
        ({"task": "mean", "score": "p"}, -ROWS["p"]),
        ({"task": "mean", "score": "p", "better": "lower"}, ROWS["p"]),
    ],
)
def test_each_task_gives_its_largest_losses_and_ties_go_by_the_columns(options, losses):
    assert_worst(es.worst_rows(ROWS, **options, n=15, columns=["id"]), losses, 15)


def test_rows_that_are_not_evaluated_are_not_shown_and_are_counted():
    rows = ROWS.assign(p=ROWS["p"].mask(ROWS["id"] % 7 == 0), w=ROWS["id"] % 3, times=ROWS["id"] % 2)
    found = es.worst_rows(rows, **REGRESSION, weight="w", count="times", on_invalid="drop", n=1000, columns="id")
    assert_worst(found, SQUARED.where(rows["p"].notna() & (rows["w"] * rows["times"] > 0)), 1000)
    assert list(found) == ["id", "amount", "p", "w", "times", "loss"]
    assert found.attrs["ledger"]["invalid"] == (rows["id"] % 14 == 7).sum()


def test_a_query_that_the_metric_leaves_out_is_not_among_the_worst():
    rows = {"id": [1, 2, 3], "tags": [[], [1], [2]], "items": [[1], [3, 1], [2]]}
    found = es.worst_rows(rows, task="ranking", **LISTS, metric="mrr", empty_queries="skip", columns="id")
    assert found[["id", "loss"]].to_numpy().tolist() == [[2, 0.5], [3, 0]]


def test_columns_come_back_as_they_were(tmp_path):
    rows = ROWS.drop(columns="shares").assign(loss=ROWS["id"].map("{:04}".format), kind=pd.Categorical(ROWS["y"]))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    wanted = rows.loc[SQUARED.nlargest(5).index]
    for data in (rows, pa.Table.from_pandas(rows)):
        found = es.worst_rows(data, **REGRESSION, n=5, columns=["at", "tags", "kind", "loss"])
        assert found["at"].tolist() == wanted["at"].tolist()
        assert [list(tags) for tags in found["tags"]] == wanted["tags"].tolist()
        assert found["loss_"].tolist() == pytest.approx(SQUARED.nlargest(5).tolist())
    found = es.worst_rows(tmp_path / "rows.csv", **REGRESSION, n=5, columns="loss")
    assert found["loss"].tolist() == wanted["loss"].tolist()
    keyed = {"key": [uuid.UUID(int=7)], "amount": [1.0], "p": [2.0]}
    assert es.worst_rows(keyed, **REGRESSION, columns="key")["key"].tolist() == [str(uuid.UUID(int=7))]


def test_a_task_holds_n_rows_however_many_are_tied(monkeypatch):
    held, merged = [], WorstRowsPlan.merged
    monkeypatch.setattr(WorstRowsPlan, "merged", lambda *tops: held.append(top := merged(*tops)) or top)
    assert es.worst_rows(ROWS.assign(p=ROWS["amount"]), **REGRESSION, n=3, columns="id")["id"].tolist() == [0, 1, 2]
    assert len(held) > SIZE // 64
    assert {len(top.rows) for top in held} == {3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (BINARY | {"metric": "roc_auc"}, "not computed as a mean over rows. Choose from .*log_loss"),
        (BINARY | {"score": "amount"}, "not probabilities"),
        (BINARY | {"task": "ranking", "query": "class"}, "no loss of its own"),
        (BINARY | {"label": "class"}, "two classes"),
        (BINARY | {"weight": "amount"}, "invalid: amount is negative"),
        (BINARY | {"n": 0}, "from 1 to 100,000"),
        (BINARY | {"columns": ["idd"]}, "idd"),
        (BINARY | {"columns": 3}, "list of column names"),
        (BINARY | {"slices": ["class"]}, "takes no 'slices'"),
    ],
)
def test_what_has_no_loss_for_each_row_is_refused(options, message):
    with pytest.raises(es.InputError, match=message):
        es.worst_rows(ROWS, **options)


def test_the_command_shows_and_writes_only_the_columns_that_were_asked_for(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.assign(note="<b>", secret="hunter2", gap=np.nan).to_parquet("rows.parquet")
    flags = ["--task=regression", "--label=amount", "--prediction=p", "--n=4", "--columns=id,note,at,tags,gap"]
    assert run(["worst", "rows.parquet", *flags, "--json", "--output=worst.csv", "--report=worst.html"]) == 0
    assert_worst(pd.DataFrame(json.loads(capsys.readouterr().out)["rows"]), SQUARED, 4)
    assert_worst(pd.read_csv("worst.csv"), SQUARED, 4)
    page = (tmp_path / "worst.html").read_text()
    assert "&lt;b&gt;" in page
    assert "hunter2" not in page


def test_spark_finds_the_same_rows(spark, tmp_path):
    ROWS.to_parquet(path := str(tmp_path / "rows.parquet"), coerce_timestamps="us", row_group_size=200)
    for data in (spark.read.parquet(path).repartition(3), path):
        found = es.worst_rows(data, **BINARY, metric="error_rate", columns=["id", "at", "tags"], engine="spark")
        assert_worst(found, WRONG, 20)
        assert found["at"].tolist() == ROWS.set_index("id")["at"][found["id"]].tolist()
