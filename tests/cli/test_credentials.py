"""Credentials in a URI or a reader's option reach no message, traceback, result or history."""

import json
import traceback
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from pyarrow import fs

import evalspark as es
from evalspark._cli.commands import split
from evalspark._cli.main import run
from evalspark._core import credentials
from evalspark._core.credentials import redact
from evalspark._io.readers.opened import Opened

SECRET = "Xq7zK9"
BINARY = {"task": "binary", "label": "y", "score": "p", "charts": False}
JOB = {"name": "churn", "input": "rows.csv", "window": {"time": "day"}, "evaluate": BINARY}


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(credentials, "_remembered", set())
    pd.DataFrame({"day": "2026-03-01", "y": [0, 1], "p": [0.1, 0.9]}).to_csv("rows.csv", index=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s3://AK:abc@bucket/a@b.csv", "s3://***@bucket/a@b.csv"),
        ("s3a://AK:a/b+c@bucket/rows", "s3a://***@bucket/rows"),
        ("postgresql://ann:p@ss@db:5432/x failed", "postgresql://***@db:5432/x failed"),
        ("https://ghp_abc@host/rows.csv", "https://***@host/rows.csv"),
        ("https://h/a?X-Amz-Signature=abc&X-Amz-Expires=60", "https://h/a?X-Amz-Signature=***&X-Amz-Expires=60"),
        ("'https://h/a?sv=2&sig=a%2Bb'", "'https://h/a?sv=2&sig=***'"),
        ("jdbc:mysql://db/x?user=ann&password=abc&ssl=true", "jdbc:mysql://db/x?user=ann&password=***&ssl=true"),
        ("jdbc:sqlserver://db;password={a;b c};encrypt=true", "jdbc:sqlserver://db;password=***;encrypt=true"),
        ("jdbc:databricks://h;UID=token;PWD=a&b;ssl=1", "jdbc:databricks://h;UID=token;PWD=***;ssl=1"),
        ("jdbc:oracle:thin:ann/abc@db:1521/x", "jdbc:oracle:thin:ann/***@db:1521/x"),
        ("AccountName=a;AccountKey=ab/c==;x=1", "AccountName=a;AccountKey=***;x=1"),
        ("{'user': 'ann', 'sfPassword': 'a b'}", "{'user': 'ann', 'sfPassword': ***}"),
    ],
)
def test_a_credential_is_masked_once_and_the_rest_is_kept(text, expected):
    assert redact(text) == redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "abfss://container@account.dfs.core.windows.net/rows",
        "hdfs://name:8020/user/ann@example.com/rows",
        "s3://bucket/key=3/token=a/rows?region=eu-west-1",
        "token=the, has_password=true, key=3",
    ],
)
def test_what_only_looks_like_a_credential_is_kept(text):
    assert redact(text) == text


SOURCES = [
    {"path": f"s3://AK:{SECRET}@bucket/rows"},
    {"path": f"s3://AK:{SECRET}/more@bucket/rows"},
    {"path": f"https://host/rows.csv?sig={SECRET}"},
    {"path": "rows", "format": "jdbc", "options": {"url": f"jdbc:h2:mem:a;PASSWORD={SECRET}"}},
    {"table": "rows", "options": {"fs.azure.account.key.a.dfs.core.windows.net": SECRET}},
    {"table": "rows", "options": {"password": SECRET}},
    {"table": "rows", "options": {"basic.auth.user.info": SECRET}},
]


def refuse(*_):
    """As a library that quotes the credential with nothing around it, and far into a long message."""
    try:
        raise OSError(f"bad login {SECRET}")
    except OSError as error:
        raise ConnectionError(f"{'x' * 490} {SECRET} {'x' * 2_000}") from error


@pytest.mark.parametrize("source", SOURCES)
def test_another_librarys_error_leaks_nothing(source, monkeypatch, capsys):
    monkeypatch.setattr("evalspark._nightly.run.NightlyJob.check", refuse)
    job = JOB | {"input": source, "output": {"history": "h", "reports": "r"}}
    Path("job.yaml").write_text(json.dumps(job))
    assert run(["nightly", "--config=job.yaml", "--date=2026-03-01"]) == 1
    with pytest.raises(RuntimeError, match="ConnectionError") as raised:
        es.run_nightly(job, "2026-03-01")
    logged = "".join(traceback.format_exception(raised.value))
    for text in (capsys.readouterr().err, logged, Path("r/churn/2026-03-01.json").read_text()):
        assert "***" in text
        assert SECRET[:3] not in text


@pytest.mark.parametrize(
    "line",
    [
        f"evaluate rows.csv s3://AK:{SECRET}@bucket/extra",
        f"evaluate rows.csv --task=binary --label=y --score=p --output=s3://AK:{SECRET}@bucket/out.txt",
        f"history s3://AK:{SECRET}@bucket/history",
    ],
)
def test_a_mistaken_argument_is_repeated_without_its_keys(line, capsys):
    assert run(line.split()) == 2
    said = capsys.readouterr().err
    assert "s3://***@bucket" in said
    assert SECRET not in said


def test_a_run_is_reported_and_stored_without_the_keys_of_its_places(tmp_path, capsys):
    def in_a_local_folder(uri):
        return fs.LocalFileSystem(), f"{tmp_path}/{uri.partition('@')[2].partition('?')[0]}"

    reports = f"s3://AK:{SECRET}@bucket/reports?region=eu-west-1"
    Path("job.yaml").write_text(json.dumps(JOB | {"output": {"history": "h", "reports": reports}}))
    with mock.patch("evalspark._io.files.fs", wraps=fs) as stand_in:
        stand_in.FileSystem.from_uri = in_a_local_folder
        assert run(["nightly", "--config=job.yaml", "--date=2026-03-01", f"--tag=model=s3://AK:{SECRET}@b/m"]) == 0
    verdict, page = (Path(f"bucket/reports/churn/2026-03-01.{ending}").read_text() for ending in ("json", "html"))
    assert json.loads(verdict)["report"] == "s3://bucket/reports/churn/2026-03-01.html"
    assert not any(SECRET in text for text in (verdict, page, es.read_history("h").to_json(), *capsys.readouterr()))


def test_a_splits_manifest_names_its_input_without_credentials():
    source = {"path": f"s3://AK:{SECRET}@bucket/rows", "options": {"password": SECRET}}
    job = split.SplitConfig(input=source, split={"method": "kfold"}, output={"path": "folds"})
    opened = Opened(notes=(f"Dropped 1 row of {source['path']}.",))
    manifest = split._manifest(job, mock.Mock(origins=[opened], notes=opened.notes), job.split.build())
    assert manifest["input"]["path"] == "s3://***@bucket/rows"
    assert SECRET not in json.dumps(manifest)
