"""Spark's measuring of Arrow batches is lifted only while narrow rows are read, and the session ends as it began."""

from types import SimpleNamespace

import pytest
from pyspark.sql import functions as F

import evalspark as es
from evalspark._io.spark import batches
from evalspark._io.spark.session import MEASURING, UNMEASURED, setting

BINARY = {"task": "binary", "label": "y", "score": "s", "metrics": ["brier"], "charts": False}


class Session:
    def __init__(self, values):
        self.values = values
        self.conf = SimpleNamespace(get=values.get, set=values.__setitem__, unset=values.pop)


def test_overlapping_calls_restore_the_session_and_wide_rows_keep_their_limit():
    spark, seen = Session({}), []
    first, second, wide = (batches.measuring(spark, is_needed=needed) for needed in (False, False, True))
    for query, starts in [(first, 1), (second, 1), (first, 0), (wide, 1), (wide, 0), (second, 0)]:
        query.__enter__() if starts else query.__exit__(None, None, None)
        seen.append(spark.values.get(MEASURING))
    assert seen == [UNMEASURED, UNMEASURED, UNMEASURED, None, UNMEASURED, None]


@pytest.mark.parametrize("before", [{}, {MEASURING: "1m"}, {MEASURING: UNMEASURED}])
def test_an_error_leaves_the_callers_setting(before):
    spark = Session(dict(before))
    with pytest.raises(KeyboardInterrupt), batches.measuring(spark, is_needed=False):  # noqa: PT012
        assert spark.values == (before or {MEASURING: UNMEASURED})
        raise KeyboardInterrupt
    assert spark.values == before


def test_a_platform_may_refuse_the_setting():
    spark = Session({})
    spark.conf.set = lambda key, value: 1 / 0
    with batches.measuring(spark, is_needed=False):
        assert spark.values == {}


def test_only_narrow_rows_that_pass_through_no_other_python_go_unmeasured(spark, monkeypatch):
    needs, measuring, before = [], batches.measuring, setting(spark, MEASURING)

    def watched(spark, is_needed):
        needs.append(is_needed)
        return measuring(spark, is_needed=is_needed)

    monkeypatch.setattr(batches, "measuring", watched)
    rows = spark.range(4, numPartitions=1).selectExpr("id % 2 AS y", "0.25D AS s", "'a' AS g")
    assert es.evaluate(rows, slices=["g"], **BINARY)["brier"] == 0.3125
    es.evaluate(rows.mapInArrow(lambda given: given, rows.schema), **BINARY)
    es.evaluate(rows.withColumn("s", F.array("s", 1 - F.col("s"))), **BINARY | {"task": "multiclass"})
    assert needs == [False, True, True]
    assert setting(spark, MEASURING) == before
