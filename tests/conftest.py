"""One SparkSession for the tests that take the `spark` fixture. No other test may start one.

EVALSPARK_TEST_PLATFORM=connect runs them as Databricks serverless would: over Spark Connect, with caching and
setting changes refused. EVALSPARK_TEST_ANSI=true or false overrides the Spark version's default.
"""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

CONNECT = os.environ.get("EVALSPARK_TEST_PLATFORM") == "connect"

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["MPLBACKEND"] = "Agg"
# A terminal or readline may have set this, and the commands would then wrap their output.
os.environ.pop("COLUMNS", None)
# The arrays here are small, and idle threads of the linear algebra library spin on cores that Spark needs.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker("on_spark")
        if config.pluginmanager.hasplugin("xdist"):
            # A group runs on one worker. So there is one JVM, and a file's fixtures are built once.
            item.add_marker(pytest.mark.xdist_group("spark" if item.get_closest_marker("on_spark") else item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    if CONNECT and item.get_closest_marker("classic"):
        pytest.skip("needs a classic SparkSession")
    with _spark_only_if_asked_for(item):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with _spark_only_if_asked_for(item):
        return (yield)


@contextmanager
def _spark_only_if_asked_for(item):
    """Hide Spark from other tests. They would start a second JVM, or pass only after a test that had started one."""

    def fail(*args, **kwargs):
        pytest.fail("This test starts Spark. Keep it in process, or give it the `spark` fixture.")

    with pytest.MonkeyPatch.context() as patch:
        if not any(item.get_closest_marker(name) for name in ("on_spark", "process", "cluster")):
            patch.setattr("pyspark.sql.SparkSession.getActiveSession", lambda: None)
            patch.setattr("pyspark.sql.SparkSession.Builder.getOrCreate", fail)
        yield


def _refuse(*args, **kwargs):
    raise RuntimeError("Databricks serverless refuses this call")


def _search_for_submodules_once(patch):
    """For each function that it sends, cloudpickle goes through every loaded module, and a test run loads thousands."""
    from pyspark import cloudpickle

    module = sys.modules[cloudpickle.CloudPickler.__module__]
    search, found = module._find_imported_submodules, {}

    def remembered(code, dependencies):
        if code not in found:
            found[code] = search(code, dependencies)
        return found[code]

    patch.setattr(module, "_find_imported_submodules", remembered)


@pytest.fixture(scope="session")
def spark_settings():
    """A folder of tests may override this, if it is run on its own."""
    return {}


@pytest.fixture(scope="session")
def spark(spark_settings, tmp_path_factory):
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
        # Spark 4 otherwise walks Python's stack for every column expression, to name its line in an error.
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        # These two keep the status of every query, for a UI that is off.
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.ui.retainedExecutions": "10",
        "spark.python.daemon.module": "unzipped_daemon",
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    if not CONNECT:
        # With isolation, compiling a query asks the driver for each class by a remote call. Connect needs it.
        options["spark.sql.artifact.isolation.enabled"] = "false"
    if "EVALSPARK_TEST_ANSI" in os.environ:
        options["spark.sql.ansi.enabled"] = os.environ["EVALSPARK_TEST_ANSI"]
    builder = SparkSession.builder.remote("local[2]") if CONNECT else SparkSession.builder.master("local[2]")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent / "workers"), prepend=os.pathsep)
        session = builder.config(map=options | spark_settings).getOrCreate()
    with pytest.MonkeyPatch.context() as patch:
        _search_for_submodules_once(patch)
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
