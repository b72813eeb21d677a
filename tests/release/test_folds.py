"""Splits of a large table pick the rows that the release picked, on both engines."""

import json

import pytest

from tests.release import large_folds

RECORDED = json.loads(large_folds.RECORDED.read_text())


@pytest.mark.parametrize("name", large_folds.SPLITTERS)
def test_in_process(name):
    assert large_folds.digests(large_folds.SPLITTERS[name].split(large_folds.table())) == RECORDED[name]


@pytest.fixture(scope="module")
def data(spark, tmp_path_factory):
    return large_folds.on_spark(spark, tmp_path_factory.mktemp("large"))


# Between them, these ask Spark every question that only a large table raises.
@pytest.mark.parametrize("name", ["a few twins, rare classes", "many classes, pure groups", "bins from a sample"])
def test_on_spark(name, data):
    assert large_folds.digests(large_folds.SPLITTERS[name].split(data)) == RECORDED[name]
