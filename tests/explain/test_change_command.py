import json

import pandas as pd
import pytest

import evalspark as es
from evalspark._cli.main import run
from tests.explain.traffic import BINARY, traffic

BEFORE, AFTER = traffic([0.6, 0.3, 0.1], seed=0), traffic([0.2, 0.3, 0.5], seed=1)
FLAGS = ["--task", "binary", "--label", "y", "--score", "p"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BEFORE.to_parquet("may.parquet")
    AFTER.to_parquet("june.parquet")


def test_the_command_prints_and_writes_what_the_function_gives(tmp_path, capsys):
    outputs = ["--output", "change.json", "--output", "change.parquet"]
    asked = ["--by", "site", "--by", "site,device", "--bins", "w=1,2", "--metric", "f1", "--cluster", "user"]

    assert run(["explain", "may.parquet", "june.parquet", *FLAGS, *asked, *outputs]) == 0

    by = ["site", ["site", "device"], es.bins("w", [1, 2])]
    change = es.explain_change(BEFORE, AFTER, by=by, metric="f1", cluster="user", **BINARY)
    pd.testing.assert_frame_equal(es.Change.from_json((tmp_path / "change.json").read_text()).slices, change.slices)
    assert pd.read_parquet("change.parquet")["mix_upper"].tolist() == pytest.approx(change.summary["mix_upper"])
    assert repr(change).splitlines()[0] in capsys.readouterr().out


def test_a_config_names_the_sides_and_flags_say_how_to_read_both(tmp_path, capsys):
    for name, rows in (("may", BEFORE), ("june", AFTER)):
        rows.to_csv(f"{name}.csv", sep="|", index=False)
    evaluate = {"task": "binary", "label": "y", "models": {"old": "p0", "new": "p"}, "slices": ["site"]}
    config = {"before": "may.csv", "after": "june.csv", "evaluate": evaluate, "explain": {"metric": "brier"}}
    (tmp_path / "job.yaml").write_text(json.dumps(config))

    assert run(["explain", "--config", "job.yaml"]) == 2
    assert "--model and one of 'old', 'new'" in capsys.readouterr().err
    assert run(["explain", "--config", "job.yaml", "--model", "new", "--delimiter", "|", "--json"]) == 0

    change = es.explain_change(BEFORE, AFTER, by="site", metric="brier", **BINARY)
    pd.testing.assert_frame_equal(es.Change.from_json(capsys.readouterr().out).summary, change.summary)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["may.parquet", "june.parquet"], "--by country"),
        (["may.parquet", "--by", "site"], "Name both sides"),
        (["may.parquet", "july.parquet", "--by", "site"], "july.parquet"),
        (["may.parquet", "june.parquet", "--by", "site", "--model", "p"], "there is only one"),
        (["may.parquet", "june.parquet", "--by", "site", "--output", "june.parquet"], "would change the input"),
        (["2026-03-01", "--nightly", "job.yaml"], "two run dates"),
        (["2026-03-01", "2026-03-02", "--nightly", "job.yaml", "--after-table", "t"], "no other input"),
        (["may.parquet", "june.parquet", "--nightly", "job.yaml"], "job.yaml does not exist"),
    ],
)
def test_bad_arguments_are_refused_with_the_remedy(arguments, message, capsys):
    assert run(["explain", *arguments, *FLAGS]) == 2
    assert message in capsys.readouterr().err
    pd.testing.assert_frame_equal(pd.read_parquet("june.parquet"), AFTER)
