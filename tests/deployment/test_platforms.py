"""What Databricks, YARN and Airflow do differently, on stand-ins. None of them runs here."""

import datetime as dt
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jinja2
import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark._cli import main as cli
from evalspark._nightly.dates import yesterday
from evalspark._selection.failures import reason_or_raise

ROOT = Path(__file__).parents[2]
IN_IPYTHON = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell

# Rich takes a shell of this name for a notebook.
shell = type("ZMQInteractiveShell", (InteractiveShell,), {}).instance()
shell.showtraceback = lambda *args, **kwargs: None
ends = [shell.run_cell(f"from evalspark import main; main({argv})").error_in_exec for argv in sys.argv[1:]]
print(json.dumps([end and [end.code, str(end), type(end.__cause__).__name__] for end in ends]))
"""


def test_inside_ipython_a_failed_task_says_why_on_standard_error_and_in_its_exception(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    (tmp_path / "rows.csv").write_text("y,p\n1,0.9\n0,0.2\n")
    evaluate = ["evaluate", str(tmp_path / "rows.csv"), "--task=binary", "--label=y"]
    runs = [[*evaluate, "--score=p"], [*evaluate, "--score=prob"], [*evaluate, "--scroe=p"]]

    done = subprocess.run([sys.executable, "-c", IN_IPYTHON, *map(repr, runs)], capture_output=True, text=True)

    *printed, ends = done.stdout.splitlines()
    passed, bad_column, bad_flag = json.loads(ends)
    assert passed is None
    assert any(re.match(r"roc_auc +1\.0", line.strip()) for line in printed)
    # A chain of causes would be printed whole, with any credentials in it.
    assert (bad_column[0], bad_column[2], bad_flag[0]) == (2, "NoneType", 2)
    for cause, end in [("'prob'", bad_column), ("--scroe", bad_flag)]:
        assert cause in end[1]
        assert cause in done.stderr


def test_under_spark_submit_a_command_that_needs_no_spark_starts_it_for_yarn(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(cli, "spark_session", lambda: started.append(True))
    cli.run(["history", str(tmp_path)])
    assert not started
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")
    cli.run(["history", str(tmp_path)])
    assert started


def test_spark_3_is_not_given_an_arrow_table_even_if_it_has_to_arrow(spark, monkeypatch):
    """As Databricks Runtime 15.4 has."""
    given, create = [], type(spark).createDataFrame
    monkeypatch.setattr("pyspark.__version__", "3.5.0")
    monkeypatch.setattr("pyspark.sql.DataFrame.toArrow", None, raising=False)
    monkeypatch.setattr(type(spark), "createDataFrame", lambda *args: given.append(args[1]) or create(*args))
    rows = pd.DataFrame({"y": [1.0, 2.0], "p": [1.0, 4.0]})
    assert es.evaluate(rows, task="regression", label="y", prediction="p", engine="spark", charts=False)["mae"] == 1
    assert [type(data) for data in given] == [list]


def test_tasks_with_no_context_keep_identical_partitions_apart(spark, monkeypatch):
    from evalspark._engine.spark import table

    def without_context(function):
        def run(batches):
            from unittest import mock

            with mock.patch("pyspark.TaskContext.get", return_value=None):
                yield from function(batches)

        return run

    shipped = table.shipped
    monkeypatch.setattr(table, "shipped", lambda function: shipped(without_context(function)))
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"y": random.integers(0, 2, 200), "a": random.random(200), "b": random.random(200)})
    half = spark.createDataFrame(rows).repartition(1)
    options = {"task": "binary", "label": "y", "models": {"a": "a", "b": "b"}, "metrics": ["roc_auc"], "charts": False}
    found, expected = (es.compare(data, **options).differences for data in (half.union(half), pd.concat([rows, rows])))
    pd.testing.assert_frame_equal(found, expected)


def test_a_model_that_is_too_large_is_set_aside_but_a_full_session_stops_the_search():
    too_large = RuntimeError("[CONNECT_ML.MODEL_SIZE_OVERFLOW_EXCEPTION] The fitted model size is about 200 MB.")
    assert "about 200 MB" in reason_or_raise(too_large)
    with pytest.raises(es.InputError, match="fewer folds or smaller models"):
        reason_or_raise(RuntimeError("[CONNECT_ML.ML_CACHE_SIZE_OVERFLOW_EXCEPTION] The cache is about to exceed 1 GB"))


@pytest.mark.parametrize(
    ("run", "date"),
    [
        ({"data_interval_end": dt.datetime(2026, 12, 3, 4, tzinfo=dt.timezone.utc)}, "2026-12-02"),
        (
            {"data_interval_end": None, "run_after": dt.datetime(2026, 12, 25, 9, 1, 2, 3, dt.timezone.utc)},
            "2026-12-24",
        ),
    ],
    ids=["scheduled", "manual in Airflow 3"],
)
def test_the_airflow_example_gives_a_date(run, date):
    [template] = re.findall(r'"--as-of=(.+)"', (ROOT / "docs/guides/scheduling.md").read_text())
    as_of = jinja2.Template(template, undefined=jinja2.StrictUndefined).render(dag_run=SimpleNamespace(**run))
    assert str(yesterday("UTC", as_of)) == date
