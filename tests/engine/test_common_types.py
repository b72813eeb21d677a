"""Columns in any of Arrow's layouts, or of Python objects, hold the values that went in."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evalspark as es
from evalspark._engine.arrow.in_memory import as_table
from evalspark._kernels.common_types import common_type, in_common_type

ID = uuid.UUID(int=2**127 + 5)
NOON = datetime.datetime(2026, 1, 2, 12)
TAGS = [["a", "b"], None, []]
MONTHS = pd.PeriodIndex(["2026-01", None, "2026-02"], freq="M")
SPANS = pd.IntervalIndex.from_tuples([(0.0, 1.5), None, (1.5, 3.0)])
LAYOUTS = {
    "text views": (lambda: pa.array(["a", None], pa.string_view()), ["a", None]),
    "binary views": (lambda: pa.array([b"a", None], pa.binary_view()), [b"a", None]),
    "coded views": (lambda: pa.DictionaryArray.from_arrays([0, None], pa.array(["a"], pa.string_view())), ["a", None]),
    "lists of views": (lambda: pa.array([["z"], *TAGS], pa.list_(pa.string_view()))[1:], TAGS),
    "list views": (lambda: pa.array(TAGS, pa.list_view(pa.string())), TAGS),
    "runs": (lambda: pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None]), ["a", "a", None]),
    "small decimals": (lambda: pa.array([Decimal("1.5")], pa.decimal32(3, 1)), [Decimal("1.5")]),
    "uuids": (lambda: pa.array([ID.bytes, None], pa.uuid()), [ID.bytes, None]),
    "bytes as flags": (lambda: pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 2], pa.int8())), [False, True]),
    "tensors": (lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), [[1, 0], [0, 1]]),
    "periods": (lambda: pa.array(MONTHS.array), ["2026-01", None, "2026-02"]),
    "intervals": (lambda: pa.array(SPANS.array), ["(0.0, 1.5]", None, "(1.5, 3.0]"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_keeps_its_values_in_a_type_whose_rows_can_be_taken(layout):
    make, expected = LAYOUTS[layout]
    try:
        values = make()
    except AttributeError:
        pytest.skip("This version of pyarrow lacks the layout.")
    for table in (pa.table({"x": values}), {"x": values}):
        column = as_table(table, None)["x"]
        assert column.take(np.arange(len(values))).to_pylist() == expected
        assert column.type == common_type(pa.field("x", values.type))
    assert in_common_type(pa.chunked_array([], values.type)).type == column.type


def test_periods_keep_their_names_where_their_type_is_not_registered():
    metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "M"}'}
    table = as_table(pa.table([[672, None]], schema=pa.schema([pa.field("m", pa.int64(), metadata=metadata)])), None)
    assert table["m"].to_pylist() == as_table(table, None)["m"].to_pylist() == ["2026-01", None]


def sliced(values):
    rows = pd.DataFrame({"x": values, "y": 1.0})
    table = es.evaluate(rows, task="regression", label="y", prediction="y", metrics=["mae"], slices=["x"]).metrics
    return dict(zip(table["slice"][1:], table["rows"][1:], strict=True))


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["S", 42, 42.0, "042", 1.5, np.nan], {"S": 1, "42": 2, "042": 1, "1.5": 1, "null": 1}),
        ([7, "S", None], {"7": 1, "S": 1, "null": 1}),
        ([None, ID, ID], {str(ID): 2, "null": 1}),
        ([ID, str(ID), "guest"], {str(ID): 2, "guest": 1}),
        ([2**64 + 1, 2**64, None], {str(2**64): 1, str(2**64 + 1): 1, "null": 1}),
        (list(MONTHS), {"2026-01": 1, "2026-02": 1, "null": 1}),
        (list(SPANS), {"(0.0, 1.5]": 1, "(1.5, 3.0]": 1, "null": 1}),
    ],
)
def test_python_objects_name_their_slices_as_they_print(values, expected, dtype):
    assert sliced(pd.Series(values, dtype=object).astype(dtype)) == {f"x={name}": n for name, n in expected.items()}


def test_categories_of_text_and_numbers_together_are_watched_for_drift():
    rows = pd.DataFrame({"x": ["S", "M", 42] * 30})
    assert es.drift(rows, reference=rows.astype(str), categories=["x"]).table["psi"].tolist() == [0]


@pytest.mark.parametrize(
    "times", [[NOON.date(), NOON], [NOON.date(), 5], [NOON, NOON.replace(tzinfo=datetime.timezone.utc)]]
)
def test_times_of_different_kinds_are_not_made_into_one_kind(times):
    with pytest.raises(es.InputError, match="'x' cannot be read: it mixes dates, times with a zone"):
        sliced(pd.Series(times, dtype=object))


@pytest.mark.parametrize("times", [np.array(["2026-01", "NaT"], "datetime64[M]"), [pd.Timestamp("2026-01"), pd.NaT]])
def test_times_outside_a_frame_may_be_coarse_or_missing(times):
    assert as_table({"x": times}, None)["x"].to_pylist() == [datetime.datetime(2026, 1, 1), None]


def test_durations_are_not_taken_for_their_number_of_ticks():
    with pytest.raises(es.InputError, match="'x' has type duration"):
        sliced(pd.to_timedelta([1, 2], unit="D"))
