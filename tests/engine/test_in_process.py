"""Rows in memory as users hold them, and the threads that work on them."""

from threading import Event

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors

import evalspark as es
from evalspark._engine.arrow import threads
from evalspark._kernels.spec import Refusal, Sizes
from tests.engine import local

BINARY = {"task": "binary", "label": "y", "score": "p"}
ROWS = pd.DataFrame({"y": [0, 0, 1, 1], "p": [0.0, 0.5, 0.25, 1.0]})


@pytest.mark.parametrize("scores", [ROWS["p"].to_dict(), set(ROWS["p"]), "abcd", 0.5, ROWS[["p"]]], ids=type)
def test_what_is_not_a_value_for_each_row_is_refused(scores):
    with pytest.raises(es.InputError, match="Column 'p' is a single"):
        es.evaluate({"y": ROWS["y"], "p": scores}, **BINARY)


def test_series_in_different_orders_are_refused():
    data = {"y": ROWS["y"], "p": ROWS["p"].sort_values(ascending=False)}
    with pytest.raises(es.InputError, match="different indexes"):
        es.evaluate(data, **BINARY)
    assert es.evaluate(pd.DataFrame(data), **BINARY)["roc_auc"] == 0.75


@pytest.mark.parametrize(
    "scores",
    [
        pd.arrays.SparseArray(ROWS["p"], fill_value=0),
        [Vectors.sparse(2, {0: 1}), *(Vectors.dense(1 - p, p) for p in ROWS["p"][1:])],
    ],
    ids=["sparse", "vectors"],
)
def test_sparse_columns_and_collected_vectors_are_scores(scores):
    assert es.evaluate(ROWS.assign(p=scores), **BINARY)["roc_auc"] == 0.75


def test_text_that_is_not_unicode_is_refused():
    with pytest.raises(es.InputError, match="Column 'g' cannot be read"):
        es.evaluate({**ROWS, "g": ["a", "b", "c", "\udcff"]}, slices=["g"], **BINARY)


@pytest.mark.skipif(not hasattr(pa, "decimal32"), reason="This Arrow lacks the types.")
def test_arrows_newer_types_name_slices():
    small = pa.array([1.0, 2.0, 1.0, 2.0]).cast(pa.decimal32(5, 1))
    rows = pa.table({**ROWS, "g": pa.array(list("abab"), pa.string_view()), "h": small})
    assert es.evaluate(rows, slices=[["g", "h"]], **BINARY).slice(g="a", h=1)["roc_auc"] == 1


@pytest.mark.parametrize("last", [None, "b99"], ids=["a null", "more values than the codes hold"])
def test_chunks_may_have_dictionaries_that_arrow_cannot_merge(last):
    values = [[f"a{n}" for n in range(100)], [*(f"b{n}" for n in range(99)), last]]
    chunks = [pa.DictionaryArray.from_arrays(np.int8([0, 99]), each) for each in values]
    result = es.evaluate(pa.table({**ROWS, "g": pa.chunked_array(chunks)}), slices=["g"], **BINARY)
    assert [result.slice(g=value)["brier"] for value in ("a0", "a99", "b0", last)] == [0, 0.25, 0.5625, 0]


def test_polars_names_are_not_patterns_and_its_own_types_are_refused():
    polars = pytest.importorskip("polars")
    rows = polars.DataFrame({"y": ROWS["y"], "*": ROWS["p"], "id": polars.Series(list("abab"), dtype=polars.Object)})
    options = {**BINARY, "score": "*"}
    assert es.evaluate(rows, **options)["roc_auc"] == 0.75
    with pytest.raises(es.InputError, match="'id' has type Object"):
        es.evaluate(rows, cluster="id", confidence=0.9, **options)
    with pytest.raises(es.InputError, match="'y' is not in the data"):
        es.evaluate(rows.select("id"), **BINARY)


@pytest.mark.parametrize(("failing", "error"), [(1, Refusal("bad")), (0, KeyboardInterrupt())])
def test_a_failure_in_one_thread_stops_the_other(monkeypatch, failing, error):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    stopped, finished = Event(), []

    def fail():
        raise error

    def read():
        stopped.wait(5)
        finished.extend(threads._until(stopped, ["batch"]))
        return []

    with pytest.raises(type(error)):
        threads._delivered([read, fail] if failing else [fail, read], stopped)
    assert not finished


@pytest.mark.parametrize(("size", "shift"), [(700, 0), (1500, -4)])
def test_charts_from_one_scan_equal_those_from_two(size, shift):
    """Weights of one make the engine count the rows first."""
    random = np.random.default_rng(0)
    rows = {"y": random.integers(0, 2, size), "s": np.sort(random.random(size)), "w": np.ones(size)}
    rows["s"][0] += shift
    options = {"task": "binary", "label": "y", "score": "s", "sizes": Sizes(100, 400, 1 << 20, 250, 30)}
    once, twice = local.evaluate(rows, **options), local.evaluate(rows, weight="w", **options)
    assert "roc" in once.curves
    for name in twice.curves:
        pd.testing.assert_frame_equal(once.curve(name), twice.curve(name))
