"""Feather and Arrow files, and the types that they share with Parquet."""

import pickle
import subprocess
import sys
import uuid
from datetime import timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import evalspark as es
from evalspark._core.uses import Uses
from evalspark._io.readers import open_locally
from evalspark._io.source import InputConfig

TABLE = pa.table({"y": [0, 1, 1, 0, 1], "p": [0.1, 0.9, 0.4, 0.6, 0.7], "city": ["a", "b", None, "a", "b"]})
BINARY = {"task": "binary", "label": "y", "score": "p", "charts": False}


def write_arrow(path, table=TABLE, new=pa.ipc.new_file, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return path


@pytest.mark.parametrize(
    ("name", "new", "compression", "pieces"),
    [
        ("a.feather", pa.ipc.new_file, "lz4", [2, 2, 1]),
        ("a.arrow", pa.ipc.new_file, None, [2, 2, 1]),
        ("a.arrow", pa.ipc.new_stream, None, [5]),
        ("a.arrows", pa.ipc.new_stream, "zstd", [5]),
    ],
)
def test_files_and_streams_give_their_rows(read_whole, tmp_path, name, new, compression, pieces):
    path = write_arrow(tmp_path / name, new=new, compression=compression)
    found = read_whole(path, Uses(groups=("city",)))
    assert found.table == TABLE
    assert [piece.rows for piece in found.opened.pieces] == pieces
    [part] = pickle.loads(pickle.dumps(found.opened.parts()))
    assert pa.Table.from_batches(part(["city", "y"])).to_pydict() == TABLE.select(["city", "y"]).to_pydict()
    assert sum(batch.num_rows for batch in part([])) == 5
    assert es.evaluate(path, **BINARY)["roc_auc"] == pytest.approx(5 / 6)


def test_a_partitioned_folder_is_merged_as_parquet_is(read_whole, tmp_path):
    write_arrow(tmp_path / "n=1" / "part", pa.table({"y": pa.array([1], pa.int8())}))
    write_arrow(tmp_path / "n=2" / "part", pa.table({"late": ["x"], "Y": [2**40]}))
    write_arrow(tmp_path / "n=3" / "part", pa.table({"y": [1]})[:0])
    assert read_whole(tmp_path, format="feather").table.to_pydict() == {
        "y": [1, 2**40],
        "late": [None, "x"],
        "n": [1, 2],
    }


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("damage", ["cut short", "an offset past the end"])
def test_a_damaged_file_is_bad_input(tmp_path, new, damage):
    path = write_arrow(tmp_path / "a.arrow", TABLE.set_column(2, "city", [["a" * 77, "b"] * 2 + ["c"]]), new)
    content = path.read_bytes()
    wrong = content.replace(b"\0\0\0\0M\0\0\0N\0\0\0", b"\0\0\0\0M\0\0\x10N\0\0\0")
    path.write_bytes(content[:-20] if damage == "cut short" else wrong)
    with pytest.raises(es.InputError, match=r"a\.arrow is damaged"):
        es.evaluate(path, **BINARY, slices=["city"])


def test_a_stream_that_stops_between_batches_or_is_followed_by_another_is_refused(read_whole, tmp_path):
    path = write_arrow(tmp_path / "a.arrows", new=pa.ipc.new_stream)
    for content in (path.read_bytes()[:-8], path.read_bytes() * 2):
        path.write_bytes(content)
        with pytest.raises(es.InputError, match=r"cut short.*no end mark"):
            read_whole(path)


def test_the_first_version_of_feather_is_named(read_whole, tmp_path):
    (tmp_path / "a.feather").write_bytes(b"FEA1" + bytes(40) + b"FEA1")
    with pytest.raises(es.InputError, match="version 1 of Feather"):
        read_whole(tmp_path)


@pytest.fixture(params=["parquet", "feather"])
def save(request, tmp_path):
    def save(frame, name="a"):
        getattr(frame, f"to_{request.param}")(path := tmp_path / f"{name}.{request.param}")
        return path

    return save


@pytest.mark.parametrize(
    "values",
    [
        pd.PeriodIndex(["2026-01", "2026-02", "2026-01", None, "2026-02"], freq="M"),
        pd.period_range("2026-01", periods=5, freq="Q"),
        pd.interval_range(0, 5),
    ],
    ids=["months", "quarters", "intervals"],
)
def test_periods_and_intervals_name_slices_as_they_do_in_memory(save, values):
    frame = TABLE.to_pandas().assign(when=values)
    found = es.evaluate(save(frame), **BINARY, slices=["when"])
    assert f"when={values[0]}" in found.slices
    pd.testing.assert_frame_equal(found.metrics, es.evaluate(frame, **BINARY, slices=["when"]).metrics)


def test_a_process_in_which_pandas_has_not_registered_its_types_reads_them_too(tmp_path):
    months = pd.period_range("2026-01", periods=1, freq="M")
    frame = pd.DataFrame({"month": months, "span": pd.interval_range(0, 1)})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.astype({"span": "category"}).to_feather(tmp_path / "b.feather")
    script = """if True:
        from evalspark._io.readers import open_locally
        from evalspark._io.source import InputConfig
        for path in ("a.parquet", "b.feather"):
            print(*next(open_locally(InputConfig(path=path)).parts()[0](["month", "span"])).to_pylist()[0].values())
    """
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.splitlines() == ["2026-01 (0, 1]"] * 2, printed.stderr


@pytest.mark.parametrize(("write", "ending"), [(pq.write_table, "parquet"), (None, "arrow")])
def test_durations_in_different_units_are_the_same_lengths_of_time(read_whole, tmp_path, write, ending):
    for unit in ("s", "ms", "ns"):
        table, path = (
            pa.table({"wait": pa.array([timedelta(hours=1)], pa.duration(unit))}),
            tmp_path / f"{unit}.{ending}",
        )
        write(table, path) if write else write_arrow(path, table)
    assert read_whole(tmp_path).column("wait") == [timedelta(hours=1)] * 3


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="This pyarrow cannot write a UUID.")
@pytest.mark.parametrize("store_schema", [True, False])
def test_uuids_are_text_unless_they_are_to_be_hashed(read_whole, tmp_path, store_schema):
    ids = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    column = pa.array([each.bytes for each in ids], pa.uuid())
    table = pa.table({"id": column, "ids": pa.ListArray.from_arrays([0, 2, 2], column)})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=store_schema)
    for path in (tmp_path / "a.parquet", write_arrow(tmp_path / "a.arrow", table)):
        assert read_whole(path, Uses(groups=("id",))).rows() == [(str(ids[0]), list(map(str, ids))), (str(ids[1]), [])]
        for uses in (Uses(keys=("id",)), Uses(copies=True)):
            assert read_whole(path, uses).column("id") == [each.bytes for each in ids]


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream", "write_parquet"])
def test_the_views_and_enums_of_polars_are_text(read_whole, tmp_path, write):
    pl = pytest.importorskip("polars")
    rows = {
        "text": ["a", None],
        "enum": ["x", "y"],
        "category": [None, "c"],
        "tags": [["t", "u"], None],
        "kinds": [["x"], []],
    }
    kinds = {"enum": pl.Enum(["x", "y"]), "category": pl.Categorical, "kinds": pl.List(pl.Enum(["x"]))}
    path = tmp_path / ("a.parquet" if write == "write_parquet" else "a.arrow")
    getattr(pl.DataFrame(rows, schema_overrides=kinds), write)(path)
    for uses in (Uses(), Uses(groups=("text", "enum", "category"))):
        assert read_whole(path, uses).table.to_pydict() == rows
    assert open_locally(InputConfig(path=str(path))).schema.types == [pa.string()] * 3 + [pa.list_(pa.string())] * 2
