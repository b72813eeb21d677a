import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from evalspark import splits
from evalspark._cli import main as cli
from evalspark._cli.commands.split import SplitConfig
from evalspark._config.loading import load_config

ROOT = Path(__file__).parents[2]


@pytest.fixture
def source(tmp_path):
    days = pd.date_range("2026-01-01", periods=40).strftime("%Y-%m-%d")
    table = pd.DataFrame({"id": range(400), "day": days.repeat(10), "y": [0, 0, 0, 1] * 100, "note": '=1+1 "x"'})
    table.to_parquet(tmp_path / "rows.parquet")
    return tmp_path / "rows.parquet"


def split(source, output, *flags):
    return cli.run(["split", str(source), "--output", str(output), *map(str, flags)])


def test_folds_manifest_and_report_are_written(source, tmp_path, capsys):
    out, report = tmp_path / "folds", tmp_path / "check.html"
    flags = ["--method", "holdout", "--key", "id", "--validation-fraction", 0.1, "--label", "y", "--check-time", "day"]
    assert split(source, out, *flags, "--report", report, "--json") == 0
    manifest = json.loads((out / "manifest.json").read_text())
    assert json.loads(capsys.readouterr().out) == manifest
    assert manifest["format_version"] == 1
    parameters = dict(manifest["split"])
    assert parameters.pop("method") == "holdout"
    (expected,), (fold,) = splits.Holdout(**parameters).split(pd.read_parquet(source)), manifest["folds"]
    parts = {name: pd.read_parquet(out / path) for name, path in fold["paths"].items()}
    assert fold["rows"] == {name: len(rows) for name, rows in parts.items()}
    assert sorted(pd.concat(parts.values()).id) == list(range(400))
    assert sorted(parts["validation"].id) == sorted(expected.validation.id)
    assert fold["check"]["findings"][0]["check"] == "time_order"
    assert "learns from the future" in report.read_text()


def test_only_overwrite_replaces_folds_and_it_loses_nothing_else(source, tmp_path, capsys):
    out = tmp_path / "folds"
    (out / "fold_7").mkdir(parents=True)
    (out / "notes.txt").write_text("mine")
    windows = ["--method", "moving_window", "--time", "day", "--train", "25d", "--test", "10d", "--check-folds", 0]
    assert split(source, out, *windows) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert split(source, out, "--method", "kfold", "--key", "y", "--overwrite") == 2
    assert (out / "fold_7").exists()

    assert split(source, out, *windows, "--overwrite") == 0
    assert sorted(path.name for path in out.iterdir()) == ["manifest.json", "notes.txt", "window_0"]
    assert "Skipped window_1" in capsys.readouterr().out
    assert split(out / "window_0" / "train", out, "--method", "holdout", "--overwrite") == 2
    assert "would be lost" in capsys.readouterr().err
    assert len(pd.read_parquet(out / "window_0" / "train")) == 250


def test_an_input_among_the_old_folds_is_kept(tmp_path, capsys):
    rows = tmp_path / "holdout" / "rows.parquet"
    rows.parent.mkdir()
    pd.DataFrame({"id": range(9), "at": pd.Timestamp("2026-12-24")}).to_parquet(rows)
    (tmp_path / "link.parquet").symlink_to(rows)
    for name in (rows, tmp_path / "link.parquet", tmp_path / "*" / "rows.parquet"):
        assert split(name, tmp_path, "--method", "kfold", "--key", "id", "--overwrite") == 2
        assert "Write elsewhere" in capsys.readouterr().err
    assert len(pd.read_parquet(rows)) == 9


def test_csv_output_starts_no_formula_and_counts_bootstrap_copies(source, tmp_path):
    out = tmp_path / "folds"
    assert split(source, out, "--method", "bootstrap", "--rounds", 1, "--output-format", "csv", "--check-folds", 0) == 0
    train = pd.concat(map(pd.read_csv, (out / "round_0" / "train").glob("*.csv")))
    assert set(train.note) == {'\'=1+1 "x"'}
    assert train.id.duplicated().any()
    assert json.loads((out / "manifest.json").read_text())["folds"][0]["rows"]["train"] == len(train)


def written(folder):
    """The files under a folder, without the ids in their names and without Hadoop's checksums."""
    files = (str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file())
    return sorted(re.sub(r"part-\d+-[-0-9a-f]{36}", "part", name) for name in files)


def test_both_engines_write_the_same_rows_files_and_manifest(spark, tmp_path):
    # Whole rows are hashed, so every way of keeping a value's spelling has to stand for the same value.
    folder = tmp_path / "rows" / "month=01" / "hour=2026-01-01 10%3A00%3A00"
    folder.mkdir(parents=True)
    lines = (f"{id},{id}.90,1.{id:02}0,0{id},{'ab'[id % 2]} ,{id % 3}.0" for id in range(60))
    (folder / "rows.csv").write_text("\n".join(["id,price,size,zip,name,y", *lines]))
    flags = ["--method", "holdout", "--check-folds", 0]
    ours, theirs = tmp_path / "local", tmp_path / "spark"
    for out in (ours, theirs):
        assert split(tmp_path / "rows", out, *flags, "--engine", out.name) == 0
    assert written(ours) == written(theirs)
    assert (ours / "manifest.json").read_text() == (theirs / "manifest.json").read_text()
    part = "holdout/test"
    assert pq.read_table(ours / part).to_pylist() == pq.read_table(theirs / part).to_pylist()
    assert spark.read.parquet(str(ours / part)).schema == spark.read.parquet(str(theirs / part)).schema


@pytest.mark.parametrize(("written", "plain"), [("{}.0", int), ("{}.50", lambda id: id + 0.5), ("u{} ", "u{}".format)])
def test_a_key_that_keeps_its_spelling_is_hashed_as_the_value_that_it_stands_for(tmp_path, written, plain):
    (tmp_path / "rows.csv").write_text("id,key\n" + "".join(f"{id},{written.format(id)}\n" for id in range(60)))
    assert split(tmp_path / "rows.csv", tmp_path / "out", "--method", "holdout", "--key", "key") == 0
    (expected,) = splits.Holdout(key="key").split({"key": [plain(id) for id in range(60)]})
    assert pd.read_parquet(tmp_path / "out/holdout/test").id.tolist() == expected.test_positions.tolist()


def test_rows_that_have_no_label_are_counted_in_the_manifest(source, tmp_path):
    pd.DataFrame({"id": range(300), "late": 1}).to_parquet(tmp_path / "labels.parquet")
    job = {"input": {"path": str(source), "labels": str(tmp_path / "labels.parquet"), "key": "id"}}
    (tmp_path / "job.yaml").write_text(json.dumps(job | {"split": {"method": "holdout"}, "check": {"folds": 0}}))
    assert cli.run(["split", "--config", str(tmp_path / "job.yaml"), "--output", str(tmp_path / "out")]) == 0
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert {"read": 400, "no_label": 100, "evaluated": 300}.items() <= manifest["ledger"].items()
    assert sum(manifest["folds"][0]["rows"].values()) == 300


def test_what_only_spark_can_write_is_refused_in_process(tmp_path, capsys):
    pd.DataFrame({"id": range(50), "at": pd.Timestamp("2026-12-24")}).to_parquet(tmp_path / "rows.parquet")
    flags = ["--method", "holdout", "--output-format", "orc", "--engine", "local"]
    assert split(tmp_path / "rows.parquet", tmp_path / "out", *flags) == 2
    assert "Set --engine auto" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--method is required"),
        (["--method", "holdout", "--k", 3], "choose kfold"),
        (["--method", "time_holdout", "--time", "day"], "needs cutoff"),
    ],
)
def test_options_are_checked_before_anything_is_read(tmp_path, capsys, flags, message):
    assert split(tmp_path / "absent", tmp_path / "out", *flags) == 2
    assert message in capsys.readouterr().err


def test_nothing_is_written_over_the_input(source, tmp_path, capsys):
    assert split(source, tmp_path / "out", "--method", "holdout", "--report", source) == 2
    assert split(tmp_path, tmp_path / "out", "--method", "holdout") == 2
    assert capsys.readouterr().err.count("would change the input") == 2


def test_configs_build_their_splitters(tmp_path):
    example = load_config(SplitConfig, ROOT / "conf" / "split.yaml")
    assert example.split.build() == splits.KFold(5, key=["user_id"], stratify="churned")
    (tmp_path / "job.yaml").write_text(
        "{input: a, output: {path: b}, split: {method: time_holdout, time: at, cutoff: 2026-06-01}}"
    )
    assert load_config(SplitConfig, tmp_path / "job.yaml").split.build() == splits.TimeHoldout("at", "2026-06-01")


@pytest.mark.process
def test_the_job_runs_under_spark_submit(source, tmp_path):
    submit = [
        Path(sys.executable).with_name("spark-submit"),
        "--master",
        "local[2]",
        "--conf",
        "spark.ui.enabled=false",
    ]
    job = [ROOT / "jobs" / "split.py", source, "--output", tmp_path / "out", "--method", "kfold", "--k", "2"]
    environment = os.environ | {"PYSPARK_DRIVER_PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([*submit, *job], env=environment, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2_000:]
    assert sum(len(pd.read_parquet(tmp_path / "out" / f"fold_{fold}" / "test")) for fold in (0, 1)) == 400


@pytest.mark.process
def test_ctrl_c_while_spark_writes_leaves_the_old_folds(source, tmp_path):
    out = tmp_path / "out"
    (out / "fold_0").mkdir(parents=True)
    (out / "fold_0" / "old").touch()
    flags = [
        "--output",
        out,
        "--overwrite",
        "--method",
        "kfold",
        "--key",
        "id",
        "--k",
        "40",
        "--check-folds",
        "0",
        "--engine",
        "spark",
    ]
    command = [sys.executable, "-m", "evalspark", "split", source, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(out.glob("_evalspark-staging-*/fold_1")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert (process.returncode, said.strip()) == (130, "")
    assert sorted(out.rglob("*")) == [out / "fold_0", out / "fold_0" / "old"]
