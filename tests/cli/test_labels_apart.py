"""Labels in a table of their own give every command and function the rows of one joined table, and a ledger."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import evalspark as es
from evalspark._cli import main as cli

TASK = {"task": "regression", "label": "y"}
EVALUATE = "--task regression --label y --metrics mae --no-intervals"
FOLDS = "--method kfold --k 2 --key id"
COMMANDS = {
    "evaluate": (f"{EVALUATE} --prediction p", lambda printed: printed["metrics"]),
    "compare": (f"{EVALUATE} --model p --model q", lambda printed: printed["metrics"]),
    "disparity": (f"{EVALUATE} --prediction p --slice g", lambda printed: printed["disparity"]),
    "slices": ("--task regression --label y --prediction p --columns g", lambda printed: printed["overall"]),
    "drift": ("--reference joined.csv --columns y", lambda printed: printed["columns"]),
    "explain": ("--task regression --label y --prediction p --by g", lambda printed: printed["inputs"]),
    "split": (f"{FOLDS} --check-folds 0 --output out --overwrite", lambda printed: printed["folds"]),
    "tune": (
        f"--task regression --label y {FOLDS} --features p --metric mae --estimator sklearn.linear_model.Ridge",
        lambda printed: printed["best_score"],
    ),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Of 80 predictions, the last 20 have no label. Each of the others has an earlier label too, which is wrong."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(9, size=(80, 3)), columns=list("pqy")).assign(id=range(80), g=["a", "b"] * 40)
    rows.drop(columns="y").to_csv("scores.csv", index=False)
    labels = rows[["id", "y"]].head(60)
    pd.concat([labels.assign(at=2), labels.assign(y=-1, at=1)]).to_csv("labels.csv", index=False)
    rows.head(60).to_csv("joined.csv", index=False)
    rows.assign(y=rows["y"].mask(rows["id"] >= 60, 0)).to_csv("filled.csv", index=False)
    Path("job.yaml").write_text("labels: {input: labels.csv, key: id, latest: at}")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_takes_labels_by_flags_or_in_a_block(command, capsys):
    flags, figures = COMMANDS[command]

    def printed(path, more=""):
        code = cli.run(f"{command} {path} {path * (command == 'explain')} {flags} {more} --json".split())
        out, err = capsys.readouterr()
        assert code == 0, err
        return json.loads(out)

    key = "--label-key" if "--key" in flags else "--key"
    skipped = printed("scores.csv", "--config job.yaml")
    filled = printed("scores.csv", f"--labels labels.csv {key} id --latest at --missing 0")
    for apart, joined, step in [(skipped, "joined.csv", "no_label"), (filled, "filled.csv", "filled")]:
        assert figures(apart) == figures(printed(joined))
        ledger = apart["ledger"].get("current") or apart["ledger"].get("after") or apart["ledger"]
        assert (ledger["read"], ledger[step]) == (80, 20)


SETUP = {**TASK, "features": "p", "splitter": es.splits.KFold(2, key="id"), "metric": "mae"}
FUNCTIONS = {
    "cross_validate": lambda rows: es.cross_validate(LinearRegression(), rows, **SETUP),
    "tune": lambda rows: es.tune(LinearRegression(), rows, grid={"positive": [False]}, refit=False, **SETUP),
    "learning_curve": lambda rows: es.learning_curve(LinearRegression(), rows, fractions=[1], **SETUP),
    "check_split": lambda rows: es.check_split(rows, "joined.csv", label="y"),
}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_result_opens_with_what_reading_left_out_and_keeps_it(function):
    with open("scores.csv", "a") as file:
        file.write("80,a\n")
    result = FUNCTIONS[function](es.read("scores.csv", labels="labels.csv", key="id", latest="at", on_malformed="drop"))
    for each in (result, type(result).from_json(result.to_json()), pickle.loads(pickle.dumps(result))):
        ledger = dict(each.ledger.drop_duplicates("step")[["step", "rows"]].to_numpy())
        assert {"read": 81, "malformed": 1, "no_label": 20, "evaluated": 60}.items() <= ledger.items()
    assert "Left out 21 of 81 rows" in "".join(repr(result).splitlines()[:5])


def test_a_note_counts_the_malformed_rows_of_the_labels():
    Path("labels.csv").write_text("id,y\n0,1\n1,2\n2,oops\n")
    rows = es.read("scores.csv", labels=es.read("labels.csv", on_malformed="drop"), key="id")
    assert es.evaluate(rows, **TASK, prediction="p").notes == ["In the labels: Dropped 1 malformed row."]
