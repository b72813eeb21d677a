import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from evalspark._core.frames import collected, column_names, concatenate, frame_kind, take_rows, with_column

POSITIONS = np.array([2, 0, 2])


def rearranged(frame):
    taken = with_column(take_rows(collected(frame), POSITIONS), "new", np.array([7, 8, 9]))
    return concatenate([with_column(taken, "matrix", np.eye(3)[:, :2])] * 2)


def test_pandas_keeps_its_dtypes_and_index():
    frame = pd.DataFrame({"city": pd.Categorical(["a", "b", "c"]), "n": pd.array([1, None, 3], "Int8")}, [5, 5, 6])
    found = rearranged(frame)
    pd.testing.assert_frame_equal(found[["city", "n"]], frame.iloc[[2, 0, 2, 2, 0, 2]])
    assert found["new"].tolist() == [7, 8, 9] * 2
    assert found["matrix"].iloc[1].tolist() == [0, 1]
    assert column_names(frame) == ["city", "n"]


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_keeps_its_types(lazy):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"^c.*$": ["a", "b", "c"]}, schema={"^c.*$": pl.Enum(["c", "b", "a"])})
    found = rearranged(frame.lazy() if lazy else frame)
    assert found.dtypes[0] == frame.dtypes[0]
    assert found.rows() == [("c", 7, [1, 0]), ("a", 8, [0, 1]), ("c", 9, [0, 0])] * 2


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_arrow_keeps_its_schema(make):
    text = pa.array(["x", "y", "z"], getattr(pa, "string_view", pa.string)())
    frame = make([pa.array(["a", "b", "c"]).dictionary_encode(), text], ["city", "text"], metadata={"from": "here"})
    found = rearranged(frame)
    assert found.select(["city", "text"]).schema.equals(frame.schema, check_metadata=True)
    assert found.to_pylist()[4] == {"city": "a", "text": "x", "new": 8, "matrix": [0, 1]}


def test_a_dict_keeps_the_kind_of_each_column():
    values = [1, 2, 3]
    frame = {"list": values, "numpy": np.int8(values), "series": pd.Series(values, [2, 1, 0])}
    frame["category"] = pd.Categorical(values)
    found = rearranged(frame | {"arrow": pa.chunked_array([values])})
    for name, column in frame.items():
        assert type(found[name]) is type(column)
        assert list(found[name]) == [3, 1, 3] * 2
    assert found["arrow"].to_pylist() == [3, 1, 3] * 2


def test_a_path_is_no_frame():
    assert [frame_kind(each) for each in ("rows.csv", [1], {}, pd.DataFrame())] == [None, None, "dict", "pandas"]
