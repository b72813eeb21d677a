import subprocess
import sys
from pathlib import Path

import pytest

from evalspark._io.spark import session

GIB = 2**30


def test_own_sessions_get_the_settings_in_conf():
    lines = (Path(__file__).parents[2] / "conf" / "spark.conf").read_text().splitlines()
    settings = dict(line.split(maxsplit=1) for line in lines if line.strip() and line[0] != "#")
    assert settings == session.SETTINGS | {"spark.yarn.maxAppAttempts": "1"}


@pytest.mark.parametrize(
    ("cores", "memory", "master", "heap"),
    [(2, 24, "local[2]", "6144m"), (64, 8, "local[4]", "4096m"), (4, 1, "local[1]", "1024m")],
)
def test_local_spark_fits_the_machine(monkeypatch, cores, memory, master, heap):
    monkeypatch.delenv("SPARK_DRIVER_MEMORY", raising=False)
    settings = session.local_settings(cores, memory * GIB)
    assert (settings["spark.master"], settings["spark.driver.memory"]) == (master, heap)


def test_a_running_session_is_used_as_it_is(spark):
    before = spark.sql("SET").collect()
    assert session.spark_session() is spark
    assert spark.sql("SET").collect() == before


def test_a_socket_that_fails_to_close_after_ctrl_c_prints_nothing():
    """Whether the JVM hangs up first is a race, so this gives Py4J a socket that is already broken."""
    script = """
import logging, socket, types
from py4j.clientserver import ClientServerConnection
from evalspark._io.spark.session import _silence_query_errors

_silence_query_errors()
logging.exception("KeyboardInterrupt while sending command.")
ours, theirs = socket.socketpair()
theirs.close()
ClientServerConnection.shutdown_socket(types.SimpleNamespace(is_connected=True, stream=None, socket=ours), 1, 2)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
