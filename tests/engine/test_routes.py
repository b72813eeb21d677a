"""Every kind of data, on every engine, gives the same table."""

import datetime
import decimal
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import evalspark as es
from evalspark._engine import routes
from evalspark._engine.arrow.table import ArrowTable
from evalspark._engine.spark import files
from evalspark._io.readers import opened
from tests.engine import local
from tests.engine.reference import TASKS, answers, assert_same, table

BINARY = {"task": "binary", "label": "y", "score": "s"}
ROWS = 240
NOON = datetime.datetime(2026, 3, 29, 12, tzinfo=datetime.timezone.utc)
# Each turns small whole numbers into a column of one type.
KEYS = {
    "text": lambda n: pa.array([f"é{each}" * (1 + each % 19) for each in n]),
    "category": lambda n: pa.array([f"c{each}" for each in n]).dictionary_encode(),
    "byte": lambda n: pa.array(n - 20, pa.int8()),
    "long": lambda n: pa.array(n * 10**17),
    "float": lambda n: pa.array(n / 10, pa.float32()),
    "double": lambda n: pa.array(np.where(n == 1, np.nan, n / 10)),
    "flag": lambda n: pa.array(n % 2 == 0),
    "day": lambda n: pa.array([NOON.date() + datetime.timedelta(int(each)) for each in n]),
    "clock": lambda n: pa.array([NOON + datetime.timedelta(hours=int(each)) for each in n]).cast(pa.timestamp("us")),
    "zoned": lambda n: pa.array([NOON + datetime.timedelta(hours=int(h)) for h in n], pa.timestamp("us", "Asia/Tokyo")),
    "money": lambda n: pa.array([decimal.Decimal(int(each) - 9) / 4 for each in n], pa.decimal128(9, 2)),
    "wide": lambda n: pa.array([decimal.Decimal(int(each) - 9) * 10**20 for each in n], pa.decimal128(30, 2)),
}
NUMBERS = [
    lambda x: pa.array(x),
    lambda x: pa.array(x, pa.float32()),
    lambda x: pa.array([decimal.Decimal(f"{each:.3f}") for each in x], pa.decimal128(8, 3)),
]


def typed_rows(seed):
    """Columns of drawn types with some nulls, with a slice and a cluster column of every type."""
    random, rows = np.random.default_rng(seed), table(seed, ROWS, levels=40)

    def with_nulls(values):
        return values.take(pa.array(np.arange(ROWS), mask=random.random(ROWS) < 0.03))

    columns = {name: NUMBERS[random.integers(3)](rows[name].to_numpy()) for name in ("s", "t", "p", "w")}
    columns["y"] = pa.array(rows["y"]).cast([pa.int8(), pa.bool_(), pa.float64()][random.integers(3)])
    columns["k"] = pa.array(rows["k"]).cast([pa.int16(), pa.float32()][random.integers(2)])
    columns["v"] = pa.array(rows["v"]).cast(pa.list_([pa.float32(), pa.float64()][random.integers(2)]), safe=False)
    for name, make in KEYS.items():
        columns[f"by {name}"], columns[f"id {name}"] = make(random.integers(0, 3, ROWS)), make(rows["c"].to_numpy())
    return pa.table({**{name: with_nulls(values) for name, values in columns.items()}, "part": rows["g"]})


def call_for(seed):
    random = np.random.default_rng(seed)
    return {
        **TASKS[list(TASKS)[seed % 3]],
        "weight": "w",
        "slices": ["part", *(f"by {name}" for name in KEYS)],
        "cluster": [f"id {name}" for name in random.permutation(list(KEYS))[: 1 + seed * 5 % 12]],
        "confidence": 0.9,
        "baseline": True,
        "on_invalid": "drop",
        "charts": False,
    }


def saved(rows, folder, row_group_size=50):
    pq.write_to_dataset(rows, folder, partition_cols=["part"], row_group_size=row_group_size)
    return folder


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(opened, "_PART_BYTES", 60_000)


@pytest.mark.ansi
@pytest.mark.parametrize(("seed", "zone"), [(0, "UTC"), (1, "America/New_York"), (2, "GMT+05:30")])
def test_the_three_routes_give_the_same_table(spark, set_conf, tmp_path, small_parts, seed, zone):
    set_conf("spark.sql.session.timeZone", zone)
    folder, options = saved(typed_rows(seed), tmp_path), call_for(seed)
    in_process = es.evaluate(folder, **options)
    on_files = es.evaluate(folder, engine="spark", **options)
    on_frame = es.evaluate(spark.read.parquet(str(folder)), **options)
    assert [each.engine for each in (in_process, on_files, on_frame)] == ["local", "spark", "spark"]
    assert in_process.metrics["lower"].notna().any()
    for other in (on_files, on_frame):
        assert_same(in_process, other)
        assert (other.notes, other.dropped_by_cause) == (in_process.notes, in_process.dropped_by_cause)


@pytest.mark.parametrize("seed", range(3, 12))
def test_files_and_a_table_in_memory_give_the_same_table(tmp_path, small_parts, seed):
    rows, options = typed_rows(seed), call_for(seed)
    with local.cut_up(partitions=1 + seed % 4, sizes=local.Sizes(small_chunk_rows=70)):
        assert_same(es.evaluate(rows, **options), es.evaluate(saved(rows, tmp_path, 10 * seed), **options))


@pytest.mark.parametrize("kind", ["pandas", "dict", "arrow", "batch", "polars", "lazy", "csv", "json", "delta"])
def test_every_kind_of_data_gives_the_reference_answers(kind, tmp_path):
    rows = table(0)[["y", "s", "w", "g"]]
    data = {"pandas": rows, "dict": rows.to_dict("list"), "arrow": pa.table(rows)}.get(kind, tmp_path / f"t.{kind}")
    if kind == "batch":
        data = pa.RecordBatch.from_pandas(rows)
    elif kind in ("polars", "lazy"):
        polars = pytest.importorskip("polars")
        data = polars.from_pandas(rows).with_columns(polars.col("g").cast(polars.Categorical))
        data = data.lazy() if kind == "lazy" else data
    elif kind == "csv":
        rows.to_csv(data, index=False)
    elif kind == "json":
        rows.to_json(data, orient="records", lines=True, double_precision=15)
    elif kind == "delta":
        write_deltalake(data, pa.table(rows))
    result = es.evaluate(data, weight="w", slices=["g"], **BINARY)
    expected = answers("binary", rows[rows["g"] == "a"], "w")
    assert result.engine == "local"
    for name in ("roc_auc", "log_loss", "f1"):
        assert result.slice(g="a")[name] == pytest.approx(expected[name], abs=1e-12)


def test_a_matrix_is_a_score_for_each_class():
    rows = table(0)
    result = es.evaluate({"k": rows["k"], "v": np.stack(rows["v"])}, task="multiclass", label="k", score="v")
    assert result["log_loss"] == pytest.approx(answers("multiclass", rows)["log_loss"])


def test_only_the_named_columns_of_a_frame_need_be_readable():
    rows = table(0).assign(mixed=[[1], "a"] * 100)
    assert es.evaluate(rows, **BINARY).rows == 200
    with pytest.raises(es.InputError, match="Column 'mixed' cannot be read"):
        es.evaluate(rows, slices=["mixed"], **BINARY)
    with pytest.raises(es.InputError, match="Did you mean 'mixed'"):
        es.evaluate(rows, slices=["mixd"], **BINARY)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"y": [0, 1], "s": [0.5]}, {}, "differ in length: 'y' has 2, 's' has 1"),
        (np.zeros((2, 2)), {}, "not numpy.ndarray"),
        ("", {}, "empty path"),
        ("no/such/file.parquet", {}, "no/such/file.parquet"),
        ({"y": [0, 1], "s": [0.5, 0.6]}, {"engine": "local", "custom": {"x": "y"}}, "only Spark can run"),
        ({"y": [0, 1], "s": [0.5, 0.6]}, {"engine": "sparc"}, "Did you mean 'spark'"),
    ],
)
def test_unfit_data_or_engine_is_refused(data, options, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate(data, **BINARY, **options)


@pytest.fixture
def path(tmp_path):
    table(0)[["y", "s"]].to_parquet(tmp_path / "rows.parquet", row_group_size=60)
    return tmp_path / "rows.parquet"


@pytest.mark.parametrize("limit", ["MOST_LOCAL_BYTES", "MOST_LOCAL_ROWS"])
def test_past_the_limit_with_no_spark_the_remedy_is_named(path, monkeypatch, limit):
    monkeypatch.setattr(routes, limit, 100)
    monkeypatch.setattr(routes, "find_spec", lambda name: None)
    with pytest.raises(es.InputError, match=r"\[spark\] extra.*engine='local'"):
        es.evaluate(path, **BINARY)
    assert es.evaluate(path, engine="local", **BINARY).rows == 200


def test_auto_hands_over_to_spark_for_size_sql_or_a_platform(spark, path, monkeypatch):
    options = {"metrics": ["accuracy"], **BINARY}
    assert es.evaluate(path, custom={"mean": "s"}, **options).engine == "spark"
    with monkeypatch.context() as patch:
        patch.setenv("DATABRICKS_RUNTIME_VERSION", "16.4")
        assert es.evaluate(path, **options).engine == "spark"
    monkeypatch.setattr(routes, "MOST_LOCAL_ROWS", 100)
    result = es.evaluate(path, **{**options, "metrics": ["roc_auc"]})
    assert (result.engine, result.notes) == ("spark", [])
    assert result["roc_auc"] == pytest.approx(answers("binary", table(0))["roc_auc"])
    with pytest.raises(es.InputError, match="Leave engine out"):
        es.evaluate(spark.read.parquet(str(path)), engine="local", **options)


def test_where_executors_cannot_open_the_files_a_dataframe_is_read_and_the_result_says_so(spark, path, monkeypatch):
    obstacle = files.FilesTable.obstacle

    def with_the_file_hidden(scanned):
        hidden = path.rename(path.with_suffix(".hidden"))
        try:
            return obstacle(scanned)
        finally:
            hidden.rename(path)

    monkeypatch.setattr(files.FilesTable, "obstacle", with_the_file_hidden)
    monkeypatch.setattr(files, "runs_on_this_machine", lambda spark: False)
    result = es.evaluate(path, engine="spark", metrics=["accuracy"], **BINARY)
    assert result.rows == 200
    assert result.notes[0].startswith("Read as a DataFrame, which is slower. The executors cannot open the files")


def touch_after_each_scan(table_class, path, monkeypatch):
    scan = table_class.scan

    def scan_and_touch(scanned, projection, stages, *share):
        messages = scan(scanned, projection, stages, *share)
        os.utime(path, (0, 0))
        return messages

    monkeypatch.setattr(table_class, "scan", scan_and_touch)


def test_a_file_that_changes_during_a_run_is_an_error(path, monkeypatch):
    touch_after_each_scan(ArrowTable, path, monkeypatch)
    with pytest.raises(es.InputError, match=r"rows\.parquet was changed or removed"):
        es.evaluate(path, **BINARY)


def test_a_file_that_changes_during_a_run_on_spark_is_an_error(spark, path, monkeypatch):
    touch_after_each_scan(files.FilesTable, path, monkeypatch)
    with pytest.raises(es.InputError, match=r"rows\.parquet was changed or removed"):
        es.evaluate(path, engine="spark", **BINARY)
