"""The commands as users start them, each with a JVM of its own."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.process

ROOT = Path(__file__).parents[2]
BINARY = ["--task", "binary", "--label", "y"]


@pytest.fixture
def start(tmp_path):
    (tmp_path / "scores.csv").write_text("y,p,q,city\n1,0.9,0.2,€\n0,0.6,0.4,€\n1,0.4,0.3,€\n0,0.1,0.1,€\n", "cp1252")

    def run(*command, **environment):
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("SPARK_", "PYSPARK_"))}
        environment = inherited | {"PATH": path, "SPARK_LOCAL_IP": "127.0.0.1"} | environment
        command = [*map(str, command), "scores.csv", "--encoding", "cp1252"]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=False
        )

    return run


def test_local_spark_is_silent_and_leaves_no_files(start, tmp_path):
    flags = ["--score=p", "--slice=city", "--metrics=roc_auc", "--engine=spark", "--json"]
    done = start(sys.executable, "-m", "evalspark", "evaluate", *BINARY, *flags)
    assert (done.returncode, done.stderr) == (0, "")
    values = {(row["slice"], row["metric"]): row["value"] for row in json.loads(done.stdout)["metrics"]}
    assert values["overall", "roc_auc"] == values["city=€", "roc_auc"] == 0.75
    assert os.listdir(tmp_path) == ["scores.csv"]


def test_spark_submit_runs_the_same_command_and_passes_on_its_exit_code(start):
    submit = [
        *("spark-submit", "--master", "local[2]", "--properties-file", ROOT / "conf/spark.conf"),
        *("--driver-java-options", f"-Dlog4j2.configurationFile={ROOT / 'conf/log4j2.properties'}"),
    ]
    done = start(
        *submit, ROOT / "jobs/compare.py", *BINARY, "--model", "p", "--model", "q", "--metrics=roc_auc", "--json"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert [row["difference"] for row in json.loads(done.stdout)["differences"]] == [-0.25]
    assert json.loads(done.stdout)["engine"] == "spark"

    done = start(*submit, ROOT / "jobs/command.py", "evaluate", *BINARY)
    assert done.returncode == 2
    assert "--score or --prediction" in done.stdout + done.stderr


def test_broken_java_is_explained_and_matters_only_to_spark(start, tmp_path):
    assert start("evalspark", "evaluate", *BINARY, "--score", "p", JAVA_HOME=str(tmp_path)).returncode == 0
    done = start("evalspark", "evaluate", *BINARY, "--score", "p", "--engine", "spark", JAVA_HOME=str(tmp_path))
    assert done.returncode == 1
    assert "check JAVA_HOME" in done.stderr
    assert "Traceback" not in done.stderr
