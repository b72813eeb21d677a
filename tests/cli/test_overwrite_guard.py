"""No command replaces or deletes what its flags or its config name, however that was named."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
import typer

from evalspark import InputError
from evalspark._cli.main import _application, run
from evalspark._io.overwrite_guard import OverwriteGuard
from evalspark._io.readers.opened import Opened

BINARY = ["--task", "binary", "--label", "y", "--score", "p"]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("data", "links", "my data", "other"):
        os.mkdir(folder)
    rows = pd.DataFrame({"y": [0, 1, 0, 1], "p": [0.1, 0.8, 0.6, 0.4]})
    rows.to_parquet("data/a.parquet")
    rows.to_csv("my data/a.csv", index=False)
    os.symlink(tmp_path / "data", "alias")
    os.symlink(tmp_path / "data", "other/linked")
    os.symlink(tmp_path / "data/a.parquet", "links/soft.parquet")
    os.link("data/a.parquet", "hard.parquet")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("a.csv", "./a.csv"),
        ("*.csv", "a.csv"),
        ("file:///data", "/data/a.csv"),
        ("data", "data/new/b.parquet"),
        ("~/data", "other/../data/b.csv"),
        ("data/a.parquet", "alias/a.parquet"),
        ("alias", "data/b.csv"),
        ("links/soft.parquet", "data/a.parquet"),
        ("links", "links/soft.parquet"),
        ("links/*", "data/a.parquet"),
        ("other/*", "data/b.csv"),
        ("data/a.parquet", "hard.parquet"),
        ("{data,other}/*.csv", "other/b.csv"),
        ("my data/a.csv", "file://HERE/my%20data/a.csv"),
        ("FILE://localhostHERE/data", "file:HERE/data/b.csv"),
        ("s3a://Bucket/rows/", "s3://bucket//rows/out.json"),
        ("s3://KEY:SECRET@bucket/rows?region=eu-west-1", "s3://bucket/rows/out.json?scheme=http"),
        ("links", "data/a.parquet"),
        ("other", "data/new.csv"),
        ("gs://bucket/day=*/", "gcs://bucket/day=3/out.json"),
        ("hdfs://name:8020/rows", "hdfs:///rows/out.json"),
        ("dbfs:/mnt/rows", "/dbfs/mnt/rows/out.json"),
        ("dbfs:/Volumes/a/b/rows", "/Volumes/a/b/rows/out.json"),
    ],
)
def test_a_file_that_would_change_the_input_is_refused(tmp_path, source, target):
    with pytest.raises(InputError, match="would change the input"):
        OverwriteGuard([target.replace("HERE", str(tmp_path))]).protect(source.replace("HERE", str(tmp_path)))


def test_neighbours_of_the_input_may_be_written():
    before = contents()
    guard = OverwriteGuard(["data/a.json", "data2/a.parquet", "s3://other/rows/a.json", "s3://bucket/rows2"], ["other"])
    guard.protect("data/*.parquet", "s3://bucket/rows", None, Opened(sources=("data/a.parquet",)))
    assert contents() == before


@pytest.mark.parametrize(
    ("opened", "folder"),
    [("data/a.parquet", "alias"), ("links/soft.parquet", "data"), ("links/soft.parquet", "links")],
)
def test_a_folder_that_holds_an_opened_file_is_not_replaced(opened, folder):
    with pytest.raises(InputError, match="would be lost"):
        OverwriteGuard(folders=[folder]).protect(Opened(sources=(os.path.abspath(opened),)))


def test_a_folder_that_is_a_link_is_not_replaced():
    with pytest.raises(InputError, match="alias is a link"):
        OverwriteGuard(folders=["alias"]).protect()


@pytest.mark.parametrize(("files", "message"), [(["data/r.csv", "alias/r.csv"], "same name"), (["data"], "a folder")])
def test_each_output_is_a_file_of_its_own(files, message):
    with pytest.raises(InputError, match=message):
        OverwriteGuard(files).protect()


JOB = {"evaluate": {"task": "binary", "label": "y", "score": "p", "custom": {"m": "(select 1 from csv.`sql`)"}}}
ONE_INPUT = JOB | {"input": "rows"}
SPLIT = {"input": "rows", "split": {"method": "kfold"}}
NIGHTLY = ONE_INPUT | {
    "name": "churn",
    "window": {"time": "day"},
    "labels": {"input": {"path": "labels"}, "key": "id"},
    "drift": {"columns": "p", "reference": "reference"},
    "output": {"history": "stored"},
}
TUNE = SPLIT | {
    "evaluate": {key: value for key, value in JOB["evaluate"].items() if key != "score"},
    "holdout": {"sql": "select * from parquet.`holdout`"},
    "tune": {"metric": "roc_auc", "models": {"svm": "sklearn.svm.SVC"}},
}
# For each command: its arguments, its config, and the folders that these name. Flags replace some of the config's.
JOBS = {
    "accept": [("--date=2026-03-01 --reason=expected --config", NIGHTLY, "rows labels reference sql")],
    "compare": [("flag --model=p --model=q --config", {"input": "rows", "evaluate": TUNE["evaluate"]}, "flag rows")],
    "disparity": [("flag --slice=g --config", ONE_INPUT, "flag rows sql")],
    "drift": [("--reference=flag --config", {"input": "rows", "drift": NIGHTLY["drift"]}, "flag rows reference")],
    "estimate": [
        ("--reference=flag --config", ONE_INPUT | {"estimate": {"reference": "reference"}}, "flag rows reference")
    ],
    "evaluate": [("flag --custom=m=p --config", ONE_INPUT, "flag rows sql")],
    "explain": [
        ("flag flag2 --by=g --config", JOB | {"before": "rows", "after": "later"}, "flag flag2 rows later sql"),
        ("2026-03-01 2026-03-02 --by=g --nightly", NIGHTLY, "rows labels reference sql stored"),
    ],
    "history": [("flag --config", NIGHTLY, "flag rows labels reference sql stored")],
    "nightly": [("--config", NIGHTLY, "rows labels reference sql")],
    "report": [("flag", {}, "flag")],
    "slices": [("flag --columns=g --config", ONE_INPUT, "flag rows sql")],
    "split": [("flag --config", SPLIT | {"output": {"path": "folds"}}, "flag rows")],
    "status": [("flag --config", NIGHTLY, "flag rows labels reference sql stored")],
    "tune": [("flag --holdout=flag2 --config", TUNE, "flag flag2 rows holdout sql")],
    "worst": [("flag --config", ONE_INPUT, "flag rows sql")],
}
COMMANDS = typer.main.get_command(_application([])).commands
ONLY_READ = ("--config", "--nightly", "--reference", "--holdout", "--labels", "--estimator")
OUTPUT_FLAGS = [
    (name, flag.opts[0], flag.metavar)
    for name, command in COMMANDS.items()
    for flag in command.params
    if flag.metavar in ("FILE", "FOLDER", "PATH") and flag.opts[0].startswith("--") and flag.opts[0] not in ONLY_READ
]


@pytest.mark.parametrize(("command", "flag", "kind"), OUTPUT_FLAGS)
def test_no_output_flag_of_any_command_changes_what_the_job_names(command, flag, kind, capsys):
    """A new command that takes a path fails here until it has an entry in JOBS."""
    for arguments, config, folders in JOBS[command]:
        Path("job.json").write_text(json.dumps(config))
        before = contents()
        for target in [f"{folder}/new.csv" for folder in folders.split()] + ["job.json"] * (kind == "FILE"):
            assert run([command, *arguments.split(), "job.json", flag, target]) == 2
            assert "would change the input" in capsys.readouterr().err, target
        assert contents() == before


def test_history_keeps_the_jobs_predictions_and_reports_and_may_write_beside_them(capsys):
    pd.DataFrame({"day": "2026-03-01", "y": [0, 1], "p": [0.1, 0.9]}).to_parquet("p.parquet")
    job = {"name": "churn", "input": "p.parquet", "window": {"time": "day"}, "output": {"history": "h"}}
    job["evaluate"] = {"task": "binary", "label": "y", "score": "p"}
    Path("job.json").write_text(json.dumps(job))
    assert run(["nightly", "--config=job.json", "--date=2026-03-01"]) == 0
    Path("job.json").write_text(json.dumps(job | {"output": {"history": "h", "reports": "r[1]"}}))
    before = contents()
    for output in ("--output=p.parquet", "--report=r[1]/churn/2026-03-01.html"):
        assert run(["history", "--config=job.json", output]) == 2
        assert "would change the input" in capsys.readouterr().err
    assert contents() == before
    assert run(["history", "--config=job.json", "--output=r[1]/churn/history.csv"]) == 0


def test_a_file_behind_a_link_in_the_input_folder_is_kept(capsys):
    before = contents()
    assert run(["evaluate", "links", *BINARY, "--output", "data/a.parquet"]) == 2
    assert "would change the input" in capsys.readouterr().err
    assert contents() == before


def test_the_files_of_a_query_and_the_folder_of_a_table_are_kept(spark, tmp_path, capsys):
    spark.sql(f"CREATE TABLE kept_apart (y BIGINT, p DOUBLE) USING parquet LOCATION '{tmp_path}/data'").collect()
    Path("job.json").write_text(json.dumps(NIGHTLY | {"input": {"table": "kept_apart"}}))
    before = contents()
    try:
        assert run(["history", "--config=job.json", "--output=data/a.parquet"]) == 2
        assert "would change the input" in capsys.readouterr().err
        for source, output in [
            (f"--sql=select * from parquet.`{tmp_path}/data/a.parquet`", "data/a.parquet"),
            ("--sql=select 1 as y, (select max(p) from kept_apart) as p", "alias/a.parquet"),
            ("--table=kept_apart", "hard.parquet"),
            ("--table=kept_apart", "data/new.parquet"),
        ]:
            assert run(["evaluate", source, *BINARY, "--output", output]) == 2
            assert "would change the input" in capsys.readouterr().err
    finally:
        spark.sql("DROP TABLE kept_apart").collect()
    assert contents() == before
