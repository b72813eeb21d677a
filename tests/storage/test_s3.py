"""Every command on `s3a://`, with Hadoop's real connector. moto stands in for S3.

Each bucket opens to one key alone. That of `environment` is only in the environment, and that of `hadoop` only in
Hadoop's settings, so a client that takes its key from anywhere else is refused.
"""

import io
import json
import pickle
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import numpy as np
import pandas as pd
import pyarrow as pa
import pyspark
import pytest
from deltalake import write_deltalake
from pyspark.ml import PipelineModel
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import evalspark as es
from evalspark._cli import main as cli
from evalspark._nightly.history.api import open_store
from tests.nightly.made_up import store_run

pytestmark = pytest.mark.storage

BUCKETS = ("environment", "hadoop")
BINARY = "--task binary --label y --score p"
TUNE = "--task regression --label y --features p --metric rmse --metrics rmse --method holdout --key id"
ROWS = pd.DataFrame({"id": range(60), "day": "2026-03-10", "y": [0, 1] * 30, "p": np.random.default_rng(0).random(60)})
AUC = pytest.approx(roc_auc_score(ROWS["y"], ROWS["p"]), abs=1e-12)

one_bucket = pytest.mark.parametrize("folder", ["hadoop"], indirect=True)


@dataclass
class Folder:
    """A test's own folder in a bucket, seen through a client that evalspark does not use."""

    client: Any
    bucket: str
    name: str

    def __str__(self):
        return f"s3a://{self.bucket}/{self.name}"

    def put(self, name, content):
        self.client.put_object(Bucket=self.bucket, Key=f"{self.name}/{name}", Body=content)

    def get(self, name):
        return self.client.get_object(Bucket=self.bucket, Key=f"{self.name}/{name}")["Body"].read()

    def files(self, below=""):
        listed = self.client.list_objects_v2(Bucket=self.bucket, Prefix=f"{self.name}/{below}").get("Contents", [])
        return [each["Key"].removeprefix(f"{self.name}/") for each in listed if not each["Key"].endswith("/")]


@pytest.fixture(scope="module")
def client(s3_endpoint):
    made = boto3.client("s3", endpoint_url=s3_endpoint, aws_access_key_id="owner", aws_secret_access_key="dummy")
    for bucket in BUCKETS:
        made.create_bucket(Bucket=bucket)
    return made


@pytest.fixture(params=BUCKETS)
def folder(request, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.setattr("pyarrow.fs.resolve_s3_region", lambda _: pytest.fail("The endpoint was not found."))
    if request.param == "hadoop":
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        # The session has the key among its own settings.
        if not request.node.get_closest_marker("on_spark"):
            write_core_site("hadoop")
    made = Folder(client, request.param, uuid.uuid4().hex)
    for part in range(2):
        made.put(f"rows/{part}.parquet", ROWS[part * 30 : part * 30 + 30].to_parquet(index=False))
    made.put("rows.csv", ROWS.to_csv(index=False))
    return made


def write_core_site(key):
    site = (f"<property><name>fs.s3a.{name}.key</name><value>{key}</value></property>" for name in ("access", "secret"))
    Path("core-site.xml").write_text(f"<configuration>{''.join(site)}</configuration>")


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.on_spark)])
def engine(request):
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param


@pytest.fixture
def run(capsys):
    def run_command(line):
        assert cli.run([*line.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run_command


def auc_in(metrics):
    return pd.DataFrame(metrics).query("metric == 'roc_auc'")["value"].item()


def nightly_job(folder):
    job = {
        "name": "churn é",
        "input": f"{folder}/rows",
        "window": {"time": "day"},
        "evaluate": {"task": "binary", "label": "y", "score": "p", "metrics": "roc_auc", "charts": False},
    }
    return json.dumps(job)


def test_evaluate_and_compare_read_and_write_there(engine, folder, run):
    outputs = f"--output {folder}/out/a.json --report {folder}/out/a.html"
    found = run(f"evaluate {folder}/rows {BINARY} --metrics roc_auc --engine {engine} {outputs}")
    assert (found["engine"], found["input"]["notes"]) == (engine, [])
    assert auc_in(json.loads(folder.get("out/a.json"))["metrics"]) == AUC
    assert b"<svg" in folder.get("out/a.html")

    models = "--task binary --label y --model a=p --model b=y --metrics roc_auc"
    run(f"compare {folder}/rows.csv {models} --engine {engine} --output {folder}/out/b.parquet")
    assert 1 - pd.read_parquet(io.BytesIO(folder.get("out/b.parquet")))["difference"].item() == AUC
    assert folder.files("out") == ["out/a.html", "out/a.json", "out/b.parquet"]


@one_bucket
@pytest.mark.parametrize(
    "line",
    [
        f"explain ROWS ROWS {BINARY} --metric log_loss --by day",
        f"slices ROWS {BINARY} --columns y",
        "drift ROWS --reference ROWS --columns p",
    ],
)
def test_commands_that_explain_give_there_what_they_give_on_disk(engine, folder, line, run):
    rows = pd.concat([ROWS.assign(p=ROWS["p"] / 9)] * 10)
    rows.to_parquet("more.parquet", index=False)
    folder.put("more.parquet", Path("more.parquet").read_bytes())
    run(f"{line.replace('ROWS', 'more.parquet')} --output a.csv")
    run(f"{line.replace('ROWS', f'{folder}/more.parquet')} --output {folder}/a.csv --engine {engine}")
    assert len(pd.read_csv("a.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(folder.get("a.csv"))), pd.read_csv("a.csv"))


def test_nightly_keeps_its_history_and_reports_there(engine, folder, run):
    folder.put("job.yaml", nightly_job(folder))
    outputs = f"--history {folder}/history --reports {folder}/reports"
    for _ in range(2 if engine == "local" else 1):
        run(f"nightly --config {folder}/job.yaml --date 2026-03-10 --engine {engine} {outputs}")
    assert folder.files("reports") == [f"reports/churn é/2026-03-10.{ending}" for ending in ("html", "json")]
    run(f"history {folder}/history --output {folder}/past.csv")
    assert auc_in(pd.read_csv(io.BytesIO(folder.get("past.csv")))) == AUC
    assert not [name for name in folder.files() if "trial" in name]


def test_a_delta_table_there_is_read_at_its_newest_version(engine, folder, run):
    for rows in (ROWS.assign(p=0.5), ROWS):
        write_deltalake("table", pa.table(rows), mode="overwrite")
    for file in Path("table").rglob("*.*"):
        folder.put(file.as_posix(), file.read_bytes())
    found = run(f"evaluate {folder}/table {BINARY} --metrics roc_auc --engine {engine}")
    assert (auc_in(found["metrics"]), found["input"]["delta_version"], found["input"]["notes"]) == (AUC, 1, [])


def test_split_replaces_its_folds_there(spark, folder, run):
    folder.put("folds/fold_7/test/old.parquet", b"old")
    folder.put("folds/notes.txt", b"mine")
    manifest = run(f"split {folder}/rows --method holdout --key id --check-folds 0 --output {folder}/folds --overwrite")
    assert json.loads(folder.get("folds/manifest.json")) == manifest
    assert {name.split("/")[1] for name in folder.files("folds")} == {"holdout", "manifest.json", "notes.txt"}
    parts = [name for name in folder.files("folds") if name.endswith(".parquet")]
    assert sorted(pd.concat(pd.read_parquet(io.BytesIO(folder.get(name))) for name in parts)["id"]) == list(range(60))


@pytest.mark.parametrize(
    ("folder", "library"),
    [("environment", "sklearn.linear_model"), ("hadoop", "pyspark.ml.regression")],
    indirect=["folder"],
)
def test_tune_saves_its_model_there(spark, folder, library, run):
    run(f"tune {folder}/rows {TUNE} --estimator {library}.LinearRegression --save-model {folder}/best")
    if library.startswith("sklearn"):
        slope = pickle.loads(folder.get("best")).coef_[0]
    else:
        slope = PipelineModel.load(f"{folder}/best").stages[-1].coefficients[0]
    assert slope == pytest.approx(LinearRegression().fit(ROWS[["p"]], ROWS["y"]).coef_[0])
    assert not [name for name in folder.files() if "trial" in name]


@one_bucket
def test_a_file_is_put_in_place_with_no_folder_made_and_no_rename(folder, s3_log):
    result = es.evaluate(ROWS, task="binary", label="y", score="p")
    s3_log.write_text("")
    result.to_html(f"{folder}/new/a.html")
    assert {request.partition("?")[0] for request in s3_log.read_text().splitlines()} == {
        f"/hadoop/{folder.name}/new/a.html"
    }
    assert b"<svg" in folder.get("new/a.html")


@one_bucket
@pytest.mark.parametrize(
    ("key", "line"),
    [
        ("", f"evaluate FOLDER/rows {BINARY} --report FOLDER/a.html"),
        ("", "split FOLDER/rows --method holdout --output FOLDER/folds"),
        # With no key at all, the deltalake package would look for the machine's role, whatever the environment says.
        ("wrong", "nightly --config job.yaml --history FOLDER/history"),
        ("hadoop", f"evaluate FOLDER/rows {BINARY} --output FOLDER/read-only/a.json"),
        ("hadoop", "split FOLDER/rows --method holdout --output FOLDER/read-only"),
        ("hadoop", "nightly --config job.yaml --history FOLDER/read-only"),
    ],
)
def test_a_missing_key_or_right_is_named_before_any_row_is_read(folder, key, line, s3_log, capsys):
    Path("job.yaml").write_text(nightly_job(folder))
    write_core_site(key)
    s3_log.write_text("")
    assert cli.run(line.replace("FOLDER", str(folder)).split()) == 2
    assert re.search(rf"Cannot .*{folder}.*fs\.s3a\.access\.key", capsys.readouterr().err)
    assert folder.name in s3_log.read_text()
    assert "rows" not in s3_log.read_text()


@one_bucket
def test_with_a_bucket_as_sparks_default_a_path_means_one_place_on_every_route(spark, folder, client, tmp_path, run):
    for name in ("both", "here"):
        ROWS.assign(p=0.5).to_parquet(f"{name}.parquet")
    for name in ("both", "there"):
        client.put_object(Bucket="hadoop", Key=f"{tmp_path}/{name}.parquet"[1:], Body=ROWS.to_parquet())
    options = {"task": "binary", "label": "y", "score": "p", "metrics": "roc_auc", "confidence": None, "charts": False}
    spark.conf.set("fs.defaultFS", "s3a://hadoop")
    try:
        for name, auc in {"both": AUC, "here": 0.5, "there": AUC}.items():
            for route in ({"engine": "spark"}, {"custom": {"mean_score": "p"}}):
                result = es.evaluate(tmp_path / f"{name}.parquet", **options, **route)
                assert (result["roc_auc"], "This machine has" in str(result.notes)) == (auc, name == "both")
        run("split here.parquet --method holdout --key id --check-folds 0 --output folds")
    finally:
        spark.conf.unset("fs.defaultFS")
    assert len(pd.read_parquet("folds/holdout/train")) + len(pd.read_parquet("folds/holdout/test")) == 60


@one_bucket
@pytest.mark.skipif(pyspark.__version__ >= "4", reason="Only Spark 3.5 is given the cloud committers.")
def test_a_parquet_history_table_is_replaced_run_by_run_under_the_magic_committer(spark, folder, set_conf, request):
    spark.sql(f"CREATE SCHEMA on_s3 LOCATION '{folder}/schema'")
    open_store(None, "on_s3.made_before").require_writable()
    cloud = "org.apache.spark.internal.io.cloud"
    set_conf("spark.sql.sources.commitProtocolClass", f"{cloud}.PathOutputCommitProtocol")
    set_conf("spark.sql.parquet.output.committer.class", f"{cloud}.BindingParquetOutputCommitter")
    spark.conf.set("fs.s3a.committer.name", "magic")
    request.addfinalizer(lambda: spark.conf.unset("fs.s3a.committer.name"))
    for table in ("made_before", "new"):
        store = open_store(None, f"on_s3.{table}")
        store.require_writable()
        for name, value in [("a", 0.1), ("b", 0.2), ("a", 0.3)]:
            store_run(store, name, slices="", value=value)
        assert es.read_history(table=str(store))[["name", "value"]].to_numpy().tolist() == [["a", 0.3], ["b", 0.2]]
        assert json.loads(folder.get(f"schema/{table}/_SUCCESS"))["committer"] == "magic"
