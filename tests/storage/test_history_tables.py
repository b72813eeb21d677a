"""History in Delta and Iceberg tables."""

import datetime as dt
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import evalspark as es
from evalspark._nightly.history import records
from evalspark._nightly.history.api import open_store
from tests.nightly.made_up import DAY, store_run
from tests.storage.tables import needs_iceberg, new_name

pytestmark = pytest.mark.storage

ROOT = Path(__file__).parents[2]
NEXT = DAY + dt.timedelta(days=1)
# Longer than the bounds of text that Iceberg keeps for a file, so only a partition can tell its rows.
LONG_NAME = "modèle v2.1 of the northern shops"


@pytest.fixture(params=["delta", pytest.param("iceberg", marks=needs_iceberg)])
def kind(request):
    return request.param


@pytest.fixture
def table(spark, kind, set_conf):
    """A name that is free, in a catalog that makes tables of this kind."""
    if kind == "delta":
        set_conf("spark.sql.sources.default", "delta")
    else:
        spark.sql("CREATE NAMESPACE IF NOT EXISTS ice.ml")
    return new_name(kind)


def created(table, kind, partitions):
    """A store in an empty table, as a user might have created it."""
    store = open_store(None, table)
    store._to_spark(records.SCHEMA.empty_table()).write.format(kind).partitionBy(partitions).saveAsTable(table)
    return store


def contents(table):
    return [(row.name, row.run_date.date(), row.slice, row.value) for row in es.read_history(table=table).itertuples()]


def test_jobs_that_start_a_history_and_write_one_run_at_once_lose_nothing(spark, kind, table):
    store = open_store(None, table)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: store_run(store, name, slices=""), ["a", "a", "b"]))
    assert contents(table) == [("a", DAY, "overall", 0.8), ("b", DAY, "overall", 0.8)]
    assert ("Provider", kind) in [row[:2] for row in spark.sql(f"DESCRIBE EXTENDED {table}").collect()]


def test_a_rerun_replaces_only_itself_in_a_table_with_other_partitions(spark, kind, table, set_conf):
    set_conf("spark.sql.sources.partitionOverwriteMode", "dynamic")
    store = created(table, kind, partitions=["run_date"] if kind == "delta" else ["name", "run_date", "slice"])
    store_run(store, LONG_NAME, DAY, slices="ab", value=0.1)
    store_run(store, LONG_NAME, NEXT, slices="", value=0.2)
    store_run(store, "007", DAY, slices="", value=0.3)
    store_run(store, LONG_NAME, DAY, slices="b", value=0.4)
    assert contents(table) == [
        ("007", DAY, "overall", 0.3),
        (LONG_NAME, DAY, "overall", 0.4),
        (LONG_NAME, DAY, "g=b", 0.4),
        (LONG_NAME, NEXT, "overall", 0.2),
    ]


@needs_iceberg
def test_an_iceberg_table_that_cannot_replace_one_run_is_left_as_it_was(spark):
    table = new_name("iceberg")
    store = created(table, "iceberg", partitions=["run_date"])
    store_run(store, LONG_NAME, slices="", value=0.1)
    with pytest.raises(es.InputError, match=r"PARTITIONED BY \(name, run_date\)"):
        store_run(store, LONG_NAME, slices="", value=0.2)
    assert contents(table) == [(LONG_NAME, DAY, "overall", 0.1)]


def test_a_nightly_job_reads_a_table_and_gates_on_its_history(spark, kind, table):
    scores = new_name(kind)
    # The first day's predictions are all right, and the second day's all wrong.
    rows = f"SELECT date_add('{DAY}', int(id / 50)) AS day, id % 2 AS y, (id + int(id / 50)) % 2 AS guess"
    spark.sql(f"CREATE TABLE {scores} USING {kind} AS {rows} FROM range(0, 100, 1, 1)")
    job = {
        "name": "churn",
        "input": {"table": scores},
        "window": {"time": "day"},
        "evaluate": {"task": "binary", "label": "y", "prediction": "guess", "metrics": "accuracy", "charts": False},
        "gates": [{"metric": "accuracy", "max_regression": 0.1}],
        "output": {"history": {"table": table}},
    }
    assert [es.run_nightly(job, date=day).verdict for day in (DAY, NEXT)] == ["inconclusive", "fail"]
    assert contents(table) == [("churn", DAY, "overall", 1.0), ("churn", NEXT, "overall", 0.0)]


WRITER = """
import json, sys
from pyspark.sql import SparkSession
from evalspark._nightly.history.api import open_store
from tests.nightly.made_up import store_run
settings, declare, table = sys.argv[1:]
spark = SparkSession.builder.config(map=json.loads(settings)).getOrCreate()
spark.sql(declare)
store_run(open_store(None, table), slices="xyz", value=0.2)
sys.stdin.read()  # Until it is killed, or the tests end.
"""


def test_a_writer_killed_among_its_files_leaves_a_whole_run_and_a_rerun_replaces_it(spark, kind, table):
    store = open_store(None, table)
    store_run(store, slices="a", value=0.1)
    location = {row[0]: row[1] for row in spark.sql(f"DESCRIBE EXTENDED {table}").collect()}["Location"]
    folder = Path(location.removeprefix("file:"))
    before = set(folder.rglob("*.parquet"))

    shared = "spark.(sql|ui|databricks|hadoop|driver.(extra|bind|host))"
    settings = {key: value for key, value in spark.sparkContext.getConf().getAll() if re.match(shared, key)}
    # Spark's own catalog lasts as long as its process. Iceberg's is in the files.
    declare = f"CREATE TABLE {table} USING delta LOCATION '{location}'" if kind == "delta" else "SELECT 1"
    command = [sys.executable, "-c", WRITER, json.dumps(settings), declare, table]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, start_new_session=True) as writer:
        while set(folder.rglob("*.parquet")) == before:
            assert writer.poll() is None
            time.sleep(0.02)
        os.killpg(writer.pid, signal.SIGKILL)
    assert writer.returncode == -signal.SIGKILL

    spark.catalog.refreshTable(table)
    assert [row[3] for row in contents(table)] in ([0.1] * 2, [0.2] * 4)
    store_run(store, slices="", value=0.3)
    assert contents(table) == [("churn", DAY, "overall", 0.3)]
