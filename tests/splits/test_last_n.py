"""Each key's last rows, against a count of the rows that are later."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import evalspark as es
from evalspark._cli import main as cli
from evalspark.splits import LastN
from tests.splits.reading import roles_in, train_and_test_ids

START = pd.Timestamp("2026-10-24 22:00", tz="UTC")
TIMES = {
    "long": lambda step: step + 2**60,
    "float": lambda step: step / 10,
    "date": lambda step: (START + pd.to_timedelta(step, "D")).date,
    "nanoseconds": lambda step: START + pd.to_timedelta(step * 1000 + np.arange(len(step)), "ns"),
    "zoned text": lambda step: (START + pd.to_timedelta(step * 30, "min")).tz_convert("Europe/Berlin").astype(str),
}


def views(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": range(150), "user": random.integers(0, 30, 150), "step": random.integers(0, 12, 150)})
    return rows.assign(**{name: make(rows["step"].to_numpy()) for name, make in TIMES.items()})


def expected(rows, n):
    later = np.array([((rows["user"] == row.user) & (rows["step"] > row.step)).sum() for row in rows.itertuples()])
    return rows["id"][later >= n].tolist(), rows["id"][later < n].tolist()


def found(check, name):
    return check.findings.query("check == @name")[["severity", "value"]].values.tolist()


@pytest.mark.parametrize(("seed", "time"), list(enumerate(TIMES)))
def test_a_row_is_tested_if_fewer_than_n_of_its_key_are_later(seed, time):
    rows, n = views(seed), 1 + seed % 3
    [fold] = LastN(time, "user", n).split(rows)
    assert train_and_test_ids(fold) == expected(rows, n)


def test_spark_picks_the_same_rows_and_checks_them_alike(spark):
    from evalspark._io.spark.frames import from_pandas

    rows = views(0)
    frame = from_pandas(rows, spark)
    for time in ("nanoseconds", "zoned text"):
        folds = LastN(time, "user", 2).split(frame)
        assert roles_in(folds) == roles_in(LastN(time, "user", 2).split(rows))
    [fold], [own] = folds, LastN(time, "user", 2).split(rows)
    assert (train_and_test_ids(fold), fold.train.columns) == (expected(rows, 2), list(rows))
    options = {"key": "user", "time": time, "columns": [], "per_key": True}
    checks = [es.check_split(each.test, each.train, **options) for each in (fold, own)]
    assert found(checks[0], "time_order") == found(checks[1], "time_order") != []
    with pytest.raises(es.InputError, match="'step' has a null"):
        LastN("step", "user").split(frame.replace(3, None, "step"))


@pytest.mark.parametrize(
    ("changed", "n", "message"),
    [({"step": [1, None]}, 1, "'step' has a null"), ({"user": [1, None]}, 1, "is null"), ({}, 2, "No row is left")],
)
def test_rows_that_cannot_be_split_are_refused(changed, n, message):
    with pytest.raises(es.InputError, match=message):
        LastN("step", "user", n).split({"user": [1, 1], "step": [1, 2]} | changed)


def test_a_check_within_keys_expects_them_on_both_sides_and_finds_a_key_s_future():
    train = {"user": ["a", "a", "b"], "step": [1, 2, 8]}
    options = {"key": "user", "time": "step", "columns": []}
    test = {"user": ["a", "b", "new"], "step": [3, 9, 0]}
    check = es.check_split(train, test, **options, per_key=True)
    assert (found(check, "time_order"), found(check, "shared_keys")) == ([], [["info", 1]])
    leaking = es.check_split(train, test | {"step": [0.5, 9, 0]}, **options, per_key=True)
    assert found(leaking, "time_order") == [["error", 2]]
    with pytest.raises(es.InputError, match="needs key and time"):
        es.check_split(train, test, key="user", per_key=True)


def test_the_command_writes_the_split_and_its_check_finds_no_leak(tmp_path):
    rows = views(1)[["id", "user", "step"]]
    rows.to_csv(tmp_path / "views.csv", index=False)
    flags = ["--method", "last_n", "--key", "user", "--time", "step", "--n", "2", "--output", str(tmp_path / "out")]
    assert cli.run(["split", str(tmp_path / "views.csv"), *flags]) == 0
    [fold] = json.loads((tmp_path / "out" / "manifest.json").read_text())["folds"]
    assert sorted(pd.read_parquet(tmp_path / "out" / fold["paths"]["test"])["id"]) == expected(rows, 2)[1]
    assert "error" not in [finding["severity"] for finding in fold["check"]["findings"]]


def test_cross_validation_scores_the_last_rows():
    rows = views(2)
    result = es.cross_validate(
        LinearRegression(), rows, splitter=LastN("step", "user"), task="regression", label="id", features=["float"]
    )
    assert result.pooled.rows == len(expected(rows, 1)[1])
