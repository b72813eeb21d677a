"""Tags in files, as people save them, through the commands."""

import json

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark._cli import main as cli
from evalspark._core.uses import Uses
from evalspark._io.readers import open_locally, read_input
from evalspark._io.source import InputConfig
from tests.engine.test_multilabel import ARRAYS, COLUMNS, NEW, OLD, TAGS, tagged

LISTS = Uses(lists=("y", "p"))


def read(tmp_path, cells, **options):
    pd.DataFrame({"y": cells, "p": "[]"}).to_csv(tmp_path / "rows.csv", index=False)
    opened = open_locally(InputConfig(path=str(tmp_path / "rows.csv"), **options), LISTS)
    return [cell for part in opened.parts() for batch in part(["y"]) for cell in batch["y"].to_pylist()]


@pytest.mark.parametrize("spelling", [json.dumps, list, tuple, np.array, lambda tags: list(np.array(tags))])
@pytest.mark.parametrize(
    "tags", [["it's", 'a "b", c', "007", "NA", "é\\", *"abcdefghijklmnopqrstuvwxyz"], [7, -1, 100]]
)
def test_lists_are_read_as_json_python_and_numpy_write_them(tmp_path, spelling, tags):
    lists = [tags, [], tags[:1]]
    assert read(tmp_path, [*(str(spelling(each)) for each in lists), ""]) == [*lists, None]


@pytest.mark.parametrize(
    ("separator", "cell", "expected"),
    [
        ("|", "Film-Noir|Children's", ["Film-Noir", "Children's"]),
        (" ", "007  7", ["007", "7"]),
        (",", "[red, light blue]", ["red", "light blue"]),
        (",", '{red,"a, b"}', ["red", "a, b"]),
        (";", "[1, 2]", ["1", "2"]),
        (";", "[1.10, 1.1]", ["1.10", "1.1"]),
        (";", "[1.10 2.]", ["1.10", "2."]),
        (";", "", []),
        (";", "NULL", None),
    ],
)
def test_a_separator_splits_a_cell_into_text(tmp_path, separator, cell, expected):
    assert read(tmp_path, ["one", cell], list_separator=separator) == [["one"], expected]


@pytest.mark.parametrize(
    ("cell", "separator", "message"),
    [
        ("red|blue", None, "holds 'red|blue'.*--list-separator"),
        ("[1, 'a']", None, "mix text and numbers"),
        ("['a', 'b", ",", "must hold lists"),
        ("['a' 'b' ... 'z']", " ", "must hold lists"),
        ("[1 2 ... 9]", " ", "must hold lists"),
        ('[["a"], ["b"]]', ",", "must hold lists"),
        ('{"a": 1}', None, "must hold lists"),
    ],
)
def test_a_cell_that_is_no_list_is_refused(tmp_path, cell, separator, message):
    with pytest.raises(es.InputError, match=message):
        read(tmp_path, ["[]", cell], list_separator=separator)


def evaluated(tmp_path, task, label, prediction, metric, separator=None):
    pd.DataFrame({"y": [label], "p": [prediction]}).to_csv(tmp_path / "rows.csv", index=False)
    source = InputConfig(path=str(tmp_path / "rows.csv"), list_separator=separator)
    opened = open_locally(source, LISTS | Uses(ranked=("p",) if task == "ranking" else ()))
    [batch] = opened.parts()[0](["y", "p"])
    return es.evaluate(batch.to_pydict(), task=task, label="y", prediction="p", metrics=[metric])[metric]


@pytest.mark.parametrize("floats", ["[1.0, 20.0]", "[ 1. 20.]", "1.0|20.0"])
@pytest.mark.parametrize("other", ["1|20", "1.0|20.0", "[1, 20]"])
def test_whole_floats_match_separated_items(tmp_path, floats, other):
    assert evaluated(tmp_path, "multilabel", floats, other, "f1_micro", "|") == 1


def test_an_item_that_each_column_spells_its_own_way_is_refused(tmp_path):
    with pytest.raises(es.InputError, match=r"written '1\.0' in 'y' and '1' in 'p'"):
        evaluated(tmp_path, "multilabel", "[1.0, 2.5]", "1|2.5", "f1_micro", "|")


@pytest.mark.parametrize("separator", [None, ","])
@pytest.mark.parametrize("shown", [{"jam", "tea"}, {"it's", "o'clock"}, {1, 2}, set()], ids=lambda each: str(len(each)))
def test_a_set_of_recommendations_is_refused(tmp_path, shown, separator):
    with pytest.raises(es.InputError, match=r"'p' holds sets.*no order"):
        evaluated(tmp_path, "ranking", "[]", str(shown), "mrr", separator)


def test_relevant_items_may_be_a_set_and_an_array_from_postgres_has_an_order(tmp_path):
    assert evaluated(tmp_path, "ranking", "{'tea', 'milk'}", '{"jam, red",tea}', "mrr", ",") == 0.5


def test_items_are_respelt_as_classes_are(tmp_path):
    assert read(tmp_path, ['["Cafe\\u0301"]', "['CAF\u00c9']"], label_case="lower") == [["caf\u00e9"]] * 2


def test_a_column_with_no_values_is_missing(tmp_path):
    assert read(tmp_path, ["", ""]) == [None, None]


def test_a_column_of_empty_lists_fits_tags_of_any_type(tmp_path):
    (tmp_path / "rows.json").write_text('{"y": [1], "p": []}\n{"y": [], "p": []}\n')
    assert es.evaluate(tmp_path / "rows.json", **ARRAYS)["subset_accuracy"] == 0.5


def test_the_commands_read_both_layouts_from_every_format(tmp_path):
    rows, output = tagged(0).astype({"red": bool}), tmp_path / "result.json"
    rows.to_parquet(tmp_path / "rows.parquet")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_json(tmp_path / "rows.json", orient="records", lines=True)
    rows.assign(y=rows["y"].str.join("|"), p=rows["p"].str.join("|")).to_csv(tmp_path / "piped.csv", index=False)
    arrays, columns = ["--label", "y", "--prediction", "p"], ["--label", ",".join(TAGS), "--score", ",".join(OLD)]
    runs = [(f"rows.{kind}", flags) for kind in ("parquet", "csv", "json") for flags in (arrays, columns)]
    for name, flags in [*runs, ("piped.csv", [*arrays, "--list-separator", "|"])]:
        assert cli.run(["evaluate", str(tmp_path / name), "--task", "multilabel", *flags, "--output", str(output)]) == 0
        assert es.Evaluation.from_json(output.read_text())["f1_macro"] == es.evaluate(rows, **ARRAYS)["f1_macro"]
        output.unlink()
    models = ["--model", f"old={','.join(OLD)}", "--model", f"new={','.join(NEW)}", "--output", str(output)]
    assert cli.run(["compare", str(tmp_path / "rows.csv"), "--task", "multilabel", *columns[:2], *models]) == 0
    assert es.Comparison.from_json(output.read_text())["old"].classes == TAGS


def test_other_tasks_may_still_have_a_comma_in_the_labels_name(tmp_path):
    (tmp_path / "rows.csv").write_text('"price, usd",guess\n1,2\n3,3\n')
    flags = ["--task", "regression", "--label", "price, usd", "--prediction", "guess"]
    assert cli.run(["evaluate", str(tmp_path / "rows.csv"), *flags]) == 0


@pytest.mark.parametrize(("layout", "labels"), [(ARRAYS, ["y"]), (COLUMNS, TAGS)], ids=["arrays", "columns"])
def test_nightly_gates_watch_tags_whose_labels_arrive_apart(tmp_path, layout, labels):
    """On the second day, the model never gives red."""
    good = tagged(1, 400).assign(at=pd.Timestamp(2026, 3, 1))
    bad = good.assign(at=pd.Timestamp(2026, 3, 2), old_red=0.0, p=[sorted(set(each) - {"red"}) for each in good["p"]])
    rows = pd.concat([good, bad], ignore_index=True).reset_index()
    rows.drop(columns=labels).to_parquet(tmp_path / "rows.parquet")
    rows[["index", *labels]][10:].to_csv(tmp_path / "labels.csv", index=False)
    job = {"name": "tags", "input": str(tmp_path / "rows.parquet"), "window": {"time": "at"}, "evaluate": layout}
    job["labels"] = {"input": str(tmp_path / "labels.csv"), "key": "index"}
    job["gates"] = [{"metric": "f1_micro", "against": "baseline"}, {"metric": "recall", "class": "red", "min": 0.5}]
    job["output"] = {"history": str(tmp_path / "history")}

    def run(date):
        (tmp_path / "job.yaml").write_text(json.dumps(job))
        return cli.run(["nightly", "--config", str(tmp_path / "job.yaml"), "--date", date])

    assert [run("2026-03-01"), run("2026-03-02")] == [0, 3]
    job["labels"]["missing"] = {"fill": 0}
    assert run("2026-03-01") == 2


def test_spark_reads_the_same_lists(spark, tmp_path):
    (tmp_path / "rows.csv").write_text("y,p\na|b,\"['a']\"\n,[]\n")
    rows = read_input(spark, InputConfig(path=str(tmp_path / "rows.csv"), list_separator="|"), LISTS).data.collect()
    assert list(map(tuple, rows)) == [(["a", "b"], ["a"]), ([], [])]
