"""`es.read`: reader options and `where`, against pandas' own filtering, on every route."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import evalspark as es

MAE = {"task": "regression", "label": "y", "prediction": "p", "metrics": ["mae"]}
BIG = 2**60


def made_up(size=240):
    random = np.random.default_rng(0)
    at = pd.Series(pd.date_range("2026-10-23", periods=size, freq="30min", tz="UTC"))
    return pd.DataFrame(
        {
            "y": 0.0,
            "p": random.random(size),
            "country": random.choice(np.array(["DE", "FR", "it's", None], object), size),
            "age": random.integers(10, 60, size).astype("int8"),
            "id": BIG + np.arange(size),
            "share": random.choice([0.1, 0.7, -0.0, np.nan], size).astype("float32"),
            "price": [Decimal(int(cents)) / 100 for cents in random.choice([110, 250, 999], size)],
            "new": random.random(size) < 0.3,
            "at": at,
            "day": at.dt.date,
            "text": at.map(lambda moment: moment.isoformat()),
        }
    )


BERLIN = {"from": "2026-10-25", "before": "2026-10-26", "timezone": "Europe/Berlin"}
CASES = [
    ({"country": "DE"}, lambda d: d["country"] == "DE"),
    ({"country": ["it's", None]}, lambda d: ~d["country"].isin(["DE", "FR"])),
    ({"age": [18, "20", 300, 20.5]}, lambda d: d["age"].isin([18, 20])),
    ({"age": {"from": 17.5, "before": 1000}, "new": True}, lambda d: (d["age"] >= 18) & d["new"]),
    ({"id": [BIG + 1, BIG + 7]}, lambda d: (d["id"] - BIG).isin([1, 7])),
    ({"id": {"before": BIG + 3}}, lambda d: d["id"] - BIG < 3),
    ({"share": [0.7, 0]}, lambda d: (d["share"] > 0.5) | (d["share"] == 0)),
    ({"share": {"from": 0.7}}, lambda d: d["share"] > 0.5),
    ({"share": None}, lambda d: d["share"].isna()),
    ({"price": [1.1, "9.990"]}, lambda d: d["price"] != Decimal("2.5")),
    ({"day": [dt.date(2026, 10, 24), "2026-10-26"]}, lambda d: d["at"].dt.day.isin([24, 26])),
    ({"at": "2026-10-24"}, lambda d: d["at"].dt.day == 24),
    ({"at": {"from": "2026-10-26T12:00:00+02:00"}}, lambda d: d["at"] >= "2026-10-26 10:00Z"),
    ({"text": ["2026-10-24", dt.datetime(2026, 10, 23)]}, lambda d: (d["at"].dt.day == 24) | (d.index == 0)),
    ({"at": np.array(["2026-10-23T00:30"], "M8[ns]")}, lambda d: d.index == 1),
    ({"country": pd.NA, "age": pa.array(range(30))}, lambda d: d["country"].isna() & (d["age"] < 30)),
    ({"at": BERLIN}, lambda d: d["at"].dt.tz_convert("Europe/Berlin").dt.day == 25),
    ({"text": BERLIN}, lambda d: d["at"].dt.tz_convert("Europe/Berlin").dt.day == 25),
]


@pytest.fixture(scope="module")
def rows():
    return made_up()


@pytest.fixture(scope="module")
def path(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("read") / "rows.parquet"
    pq.write_table(pa.Table.from_pandas(rows), path, row_group_size=50, coerce_timestamps="us")
    return str(path)


def assert_rows(result, expected):
    assert (result.rows, result["mae"]) == (len(expected), pytest.approx(expected["p"].mean()))


@pytest.mark.parametrize(("where", "mask"), CASES, ids=[" ".join(where) for where, _ in CASES])
def test_where_keeps_the_rows_that_pandas_keeps(rows, path, where, mask):
    for data in (rows, path, rows.astype({"country": "category", "day": "category"})):
        assert_rows(es.evaluate(es.read(data, where=where), **MAE), rows[mask(rows)])


@pytest.mark.ansi
def test_where_keeps_the_same_rows_on_spark(spark, rows, path):
    frame = spark.read.parquet(path)
    for where, mask in CASES:
        kept = es.read(frame, where=where).to_spark().select("id").collect()
        assert sorted(row.id for row in kept) == rows["id"][mask(rows)].tolist(), where
    where, mask = {"country": "DE", "at": BERLIN}, CASES[0][1](rows) & CASES[-1][1](rows)
    assert_rows(es.evaluate(es.read(path, where=where), engine="spark", **MAE), rows[mask])
    assert sorted(es.read(frame, where=where).to_pandas()["id"]) == rows["id"][mask].tolist()
    assert es.read(frame, where={"country": "US"}).to_pandas().shape == (0, len(rows.columns))


def test_a_pandas_frame_comes_back_with_its_dtypes_and_index(rows):
    rows = rows.astype({"country": "category"}).set_axis(np.arange(len(rows))[::-1] // 2)
    pd.testing.assert_frame_equal(es.read(rows, where={"country": "FR"}).to_pandas(), rows[rows["country"] == "FR"])


def test_reader_options_and_codes_as_written(tmp_path):
    text = "y;p;città;v\n0;1,5;Forlì;1.10\n0;2,5;Forlì;1.1\n0;9;Roma;1.10\n"
    (tmp_path / "a.csv").write_bytes(text.encode("cp1252"))
    file = es.read(tmp_path / "a.csv", encoding="cp1252", where={"città": "Forlì"})
    assert es.evaluate(file, **MAE)["mae"] == 2
    assert es.evaluate(es.read(file, where={"v": "1.10"}), **MAE)["mae"] == 1.5
    assert file.to_pandas()["città"].tolist() == ["Forlì", "Forlì"]


def test_where_does_not_silently_miss_a_value_that_the_file_has(tmp_path):
    (tmp_path / "a.csv").write_text("y,p,region,dose\n0,1,NA,0.5\n0,3,EU,1.0\n")
    with pytest.raises(es.InputError, match=r"give the text '1\.0'"):
        es.evaluate(es.read(tmp_path / "a.csv", where={"dose": ["0.5", 1]}), **MAE, slices=["dose"])
    where = {"region": ["NA", "EU"]}
    with pytest.raises(es.InputError, match="read as missing"):
        es.evaluate(es.read(tmp_path / "a.csv", where=where), **MAE)
    assert es.evaluate(es.read(tmp_path / "a.csv", where=where, missing_values=[""]), **MAE)["mae"] == 2


def test_every_function_takes_what_was_read(rows, path):
    young, old = (es.read(path, where={"age": {side: 30}}) for side in ("before", "from"))
    is_young = rows["age"] < 30
    found = es.drift(young, reference=old, columns=["p"])
    assert (found.rows, found.reference_rows) == (is_young.sum(), (~is_young).sum())
    options = {"task": "regression", "label": "y", "prediction": "p", "metric": "mae"}
    change = es.explain_change(young, old, by=["new"], **options).summary["total"][0]
    assert change == pytest.approx(rows["p"][~is_young].mean() - rows["p"][is_young].mean())
    assert es.find_slices(old, columns=["new"], **options).to_dict()["rows"] == (~is_young).sum()


def test_nothing_is_read_until_it_is_used(tmp_path):
    later = es.read(tmp_path / "later.parquet")
    pd.DataFrame({"y": [0.0], "p": [3.0]}).to_parquet(tmp_path / "later.parquet")
    assert es.evaluate(later, **MAE)["mae"] == 3


def test_commands_and_configs_take_where(rows, path, tmp_path, capsys):
    config = {"input": {"path": path, "where": {"new": False}}, "evaluate": MAE}
    (tmp_path / "job.yaml").write_text(json.dumps(config))
    flags = ["--where", "country=DE,FR", "--where", "age>=18", "--where", "age<40"]
    es.main(["evaluate", "--config", str(tmp_path / "job.yaml"), *flags, "--json"])
    kept = rows[~rows["new"] & rows["country"].isin(["DE", "FR"]) & rows["age"].between(18, 39)]
    assert json.loads(capsys.readouterr().out)["metrics"][0]["value"] == pytest.approx(kept["p"].mean())


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"contry": "DE"}, "Did you mean 'country'"),
        ({"country": 1.10}, "Give the value as text"),
        ({"country": []}, "lists no value"),
        ({"country": {"from": "A"}}, "Or list the values"),
        ({"age": "old"}, "Give a number"),
        ({"age": {"to": 3}}, "is written as"),
        ({"new": "yes"}, "true or false"),
        ({"at": "24/10/2026"}, "ISO form"),
        ({"country": {"from": "2026-01-01"}}, "no ISO time"),
        ("age > 3", "maps columns to values"),
    ],
)
def test_a_filter_that_could_silently_miss_rows_is_refused(rows, where, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate(es.read(rows, where=where), **MAE)


def test_options_that_cannot_apply_are_refused(rows):
    with pytest.raises(es.InputError, match="'encoding' cannot apply"):
        es.read(rows, encoding="cp1252")
    with pytest.raises(es.InputError, match="Did you mean 'delimiter'"):
        es.read("a.csv", delimeter=";")


def test_a_value_keeps_the_rows_of_the_slice_of_that_name(tmp_path):
    (tmp_path / "a.csv").write_text("y,p,g\n0,1,DE\n0,3,DE \n0,9,FR\n")
    sliced = es.evaluate(tmp_path / "a.csv", slices=["g"], **MAE).slice(g="DE")
    assert es.evaluate(es.read(tmp_path / "a.csv", where={"g": "DE"}), **MAE)["mae"] == sliced["mae"] == 2
