"""One SparkSession for all tests.

EVALSPARK_TEST_PLATFORM=connect runs them as Databricks serverless would: over Spark Connect, with caching and
setting changes refused. EVALSPARK_TEST_ANSI=true or false overrides the Spark version's default.
"""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

CONNECT = os.environ.get("EVALSPARK_TEST_PLATFORM") == "connect"

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["MPLBACKEND"] = "Agg"

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker("on_spark")


def pytest_runtest_setup(item):
    if CONNECT and item.get_closest_marker("classic"):
        pytest.skip("needs a classic SparkSession")


def _refuse(*args, **kwargs):
    raise RuntimeError("Databricks serverless refuses this call")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    options = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        # Tests are many short queries, for which the optimising compiler costs more than it saves.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseSerialGC",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    if "EVALSPARK_TEST_ANSI" in os.environ:
        options["spark.sql.ansi.enabled"] = os.environ["EVALSPARK_TEST_ANSI"]
    builder = SparkSession.builder.remote("local[2]") if CONNECT else SparkSession.builder.master("local[2]")
    session = builder.config(map=options).getOrCreate()
    with pytest.MonkeyPatch.context() as patch:
        if CONNECT:
            for method in ("cache", "persist", "checkpoint", "localCheckpoint"):
                patch.setattr(type(session.range(1)), method, _refuse)
            patch.setattr(type(session.conf), "set", _refuse)
        yield session
    session.stop()


@pytest.fixture
def set_conf(spark):
    """Change a Spark setting for one test, as a caller might have before calling evalspark."""
    before = {}

    def change(key, value):
        before.setdefault(key, spark.conf.get(key))
        spark.sql(f"SET {key}={value}").collect()

    yield change
    for key, value in before.items():
        spark.sql(f"SET {key}={value}").collect()


@pytest.fixture
def count_scans(spark, tmp_path):
    """`watched, scans = count_scans(frame)`: `scans()` is how often `watched` has been read since."""

    def watch(frame):
        log = tmp_path / f"scans-{len(list(tmp_path.glob('scans-*')))}"
        log.touch()

        def record(batches):
            with open(log, "a") as file:
                file.write(".")
            yield from batches

        return frame.coalesce(1).mapInArrow(record, frame.schema), lambda: log.stat().st_size

    return watch
