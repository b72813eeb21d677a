"""Outputs are tried before the work, and mean the same place to Spark and to this process.

Cluster deploy mode, Databricks and a remote default file system are stand-ins here: none of them is run.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from pyarrow import fs

import evalspark as es
from evalspark._cli import main as cli
from evalspark._io import access, files, paths
from evalspark._io.spark import session

BINARY = "--task binary --label y --score p"
TUNE = "tune rows.csv --task regression --label y --features p --metric rmse --method kfold --estimator"
NIGHTLY = "nightly --config job.yaml --date 2026-03-10"
JOB = {
    "name": "churn",
    "input": "rows.csv",
    "window": {"time": "day"},
    "evaluate": {"task": "binary", "label": "y", "score": "p"},
    "output": {"history": "history"},
}
OUTPUTS = [
    f"evaluate rows.csv {BINARY} --report OUT/a.html",
    f"evaluate rows.csv {BINARY} --output OUT/a.json",
    "compare rows.csv --task binary --label y --model a=p --model b=y --output OUT/a.csv",
    f"explain rows.csv rows.csv {BINARY} --by day --report OUT/a.html",
    f"slices rows.csv {BINARY} --columns day --report OUT/a.html",
    "drift rows.csv --reference rows.csv --columns p --report OUT/a.html",
    "split rows.csv --method holdout --output OUT/folds",
    f"{TUNE} sklearn.linear_model.Ridge --save-model OUT/best",
    f"{NIGHTLY} --history OUT/history",
    f"{NIGHTLY} --reports OUT/reports",
    "history history --report OUT/a.html",
]


@pytest.fixture(autouse=True)
def _job(tmp_path, monkeypatch):
    """There is no rows.csv, so a command that got as far as reading would say that."""
    monkeypatch.chdir(tmp_path)
    Path("job.yaml").write_text(json.dumps(JOB))


@pytest.fixture
def submitted_with(monkeypatch):
    def start(settings):
        monkeypatch.setattr(session, "running_session", lambda: SimpleNamespace(conf=settings))

    return start


@pytest.mark.parametrize("line", OUTPUTS)
@pytest.mark.parametrize("place", ["job.yaml.bak/below", "dbfs:/Volumes/main/ml"])
def test_an_output_that_cannot_be_written_is_refused_before_the_input_is_read(line, place, capsys):
    Path("job.yaml.bak").touch()
    assert cli.run(line.replace("OUT", place).split()) == 2
    assert place in capsys.readouterr().err
    assert sorted(os.listdir()) == ["job.yaml", "job.yaml.bak"]


@pytest.mark.parametrize("line", OUTPUTS)
@pytest.mark.parametrize(
    "settings",
    [{"spark.submit.deployMode": "cluster"}, {"spark.kubernetes.submitInDriver": "true"}],
    ids=["YARN", "Kubernetes"],
)
def test_in_cluster_deploy_mode_an_output_on_the_drivers_disk_is_refused(line, settings, submitted_with, capsys):
    submitted_with(settings)
    assert cli.run(line.replace("OUT", "lost").split()) == 2
    assert "spark.evalspark.sharedDisk=true" in capsys.readouterr().err


@pytest.mark.parametrize(
    "settings",
    [
        {"spark.submit.deployMode": "client"},
        {"spark.submit.deployMode": "cluster", "spark.evalspark.sharedDisk": "true"},
    ],
)
def test_a_disk_that_lasts_takes_history_and_keeps_no_trial(settings, submitted_with):
    submitted_with(settings)
    pd.DataFrame({"day": "2026-03-10", "y": [0, 1], "p": [0.1, 0.9]}).to_csv("rows.csv", index=False)
    assert es.run_nightly(JOB, date="2026-03-10").result["roc_auc"] == 1
    assert sorted(os.listdir()) == ["history", "job.yaml", "rows.csv"]


def test_a_trial_makes_no_folder():
    access.require_writable(["new/deeper/report.html"])
    assert os.listdir() == ["job.yaml"]


def test_on_databricks_a_volume_has_one_name_for_spark_and_for_this_process(monkeypatch, submitted_with):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "15.4")
    submitted_with({"spark.submit.deployMode": "cluster"})
    for path in ("dbfs:/Volumes/main/ml/a", "dbfs:///Volumes/main/ml/a", "/Volumes/main/ml/a"):
        assert files.locate(path) == (fs.LocalFileSystem(), "/Volumes/main/ml/a")
        assert paths.with_scheme(files.common_name(path)) == "/Volumes/main/ml/a"
        access.require_lasting(path)
    assert paths.with_scheme(files.common_name("/Workspace/a")) == "file:/Workspace/a"


def test_a_model_is_not_fitted_for_a_folder_that_the_executors_do_not_share(spark, tmp_path, monkeypatch, capsys):
    """Spark is sent to another folder, as an executor with a disk of its own would be."""
    monkeypatch.setattr(access, "runs_on_this_machine", lambda _: False)
    access.require_shared_with_spark(spark, "new [1]/models")
    monkeypatch.setattr(access, "with_scheme", lambda path: f"file:{tmp_path}/executor{path}")
    assert cli.run(f"{TUNE} pyspark.ml.regression.LinearRegression --save-model best".split()) == 2
    assert "the driver and every executor share" in capsys.readouterr().err
    assert os.listdir() == ["job.yaml"]
