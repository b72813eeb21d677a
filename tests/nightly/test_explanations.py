import json
import shlex

import pandas as pd
import pytest

import evalspark as es
from evalspark._cli import main as cli
from tests.explain.traffic import BINARY, traffic
from tests.present.browsing import check_page
from tests.present.reading import read_words

USUAL, SHIFTED = [0.7, 0.2, 0.1], [0.1, 0, 0.8, 0.1]
DAYS = {f"2026-03-0{day}": traffic(USUAL if day < 4 else SHIFTED, seed=day, rows=1500) for day in (1, 2, 3, 4)}
*EARLIER, LAST = DAYS


@pytest.fixture
def shifting(job, save):
    """On the last day, most of the traffic is from the hard site. Labels arrive apart."""
    rows = pd.concat([rows.assign(at=day) for day, rows in DAYS.items()], ignore_index=True).reset_index()
    job["input"] = save(rows.drop(columns="y"), "scores")
    job["labels"] = {"input": save(rows[["index", "y"]], "labels"), "key": "index"}
    job["evaluate"] = {**BINARY, "slices": ["device", "site"], "weight": "w", "metrics": ["accuracy"]}
    return job


def last_run(config):
    for day in EARLIER:
        es.run_nightly(config, day)
    return es.run_nightly(config, LAST)


def on_the_rows(metric, **options):
    """The change from the earlier day whose value is the median."""
    options = {**BINARY, "weight": "w", **options}
    middle = sorted(EARLIER, key=lambda day: es.evaluate(DAYS[day], metrics=[metric], **options)[metric])[1]
    return middle, es.explain_change(DAYS[middle], DAYS[LAST], by=["device", "site"], metric=metric, **options)


@pytest.mark.parametrize(
    ("metric", "options"),
    [("log_loss", {}), ("rmse", {"task": "regression", "score": None, "prediction": "p"})],
)
def test_a_failed_mean_is_parted_from_history_as_it_would_be_from_the_rows(shifting, metric, options):
    shifting["evaluate"] |= {**options, "metrics": [metric]}
    shifting["gates"] = [{"metric": metric, "against": "history"}]

    run = last_run(shifting)

    middle, change = on_the_rows(metric, **options)
    [stored] = run._explanations
    figures = ["by", "before", "after", "total", "mix", "performance"]
    pd.testing.assert_frame_equal(stored.change.summary[figures], change.summary[figures])
    pd.testing.assert_frame_equal(stored.change.slices, change.slices)
    for text in (repr(run), " ".join(read_words(run).texts("es-notice"))):
        assert "the traffic: the mix of site changed" in text
        assert middle in text
    assert "changing CONFIG for a YAML file" in repr(run)


def test_a_failed_auc_gives_a_command_that_explains_it(shifting, tmp_path, capsys):
    name = "the <b>new</b> one's $HOME"
    shifting["evaluate"] |= {"score": None, "models": {"old": "p0", name: "p"}}
    shifting["gates"] = [
        {"metric": "roc_auc", "against": "history", "model": name, "slices": ["overall", "device"]},
        {"metric": "accuracy", "min": 0.7, "model": name},
    ]
    config = tmp_path / "it's  my; job.yaml"
    config.write_text(json.dumps(shifting))

    run = last_run(config)

    [command] = ["".join(each["parts"]) for each in read_words(run).elements if each["tag"] == "pre"]
    assert run.gates["status"].tolist() == ["fail", "fail"]
    assert command in repr(run)
    middle, change = on_the_rows("roc_auc")
    program, *arguments = shlex.split(command)
    assert (program, arguments[:3]) == ("evalspark", ["explain", middle, LAST])
    assert cli.run([*arguments, "--json"]) == 0
    pd.testing.assert_frame_equal(es.Change.from_json(capsys.readouterr().out).summary, change.summary)

    assert cli.run([*arguments, "--by", "kind", "--json"]) == 0
    assert es.Change.from_json(capsys.readouterr().out).summary["by"].tolist() == ["kind"]
    assert cli.run([*arguments, "--output", f"{shifting['output']['history']}/change.parquet"]) == 2


def test_a_job_with_no_slices_is_asked_for_a_column(shifting):
    shifting["evaluate"]["slices"] = None
    shifting["gates"] = [
        {"metric": "accuracy", "against": EARLIER[0]},
        {"metric": "rows", "max_regression": -1, "judge": "point"},
    ]

    run = last_run(shifting)

    assert run.gates["status"].tolist() == ["fail", "fail"]
    [command] = read_words(run).texts("es-command")
    assert command == f"evalspark explain {EARLIER[0]} {LAST} --nightly CONFIG --metric accuracy --by COLUMN"


@pytest.mark.browser
def test_the_report_with_both_kinds_of_explanation_fits_every_screen(shifting, tmp_path):
    shifting["gates"] = [{"metric": metric, "against": "history"} for metric in ("log_loss", "roc_auc")]
    last_run(shifting).to_html(tmp_path / "run.html")
    check_page(tmp_path / "run.html")


def test_earlier_runs_with_other_models_and_slices_do_not_spoil_the_split(shifting):
    single = shifting["evaluate"] | {"slices": ["site", "site", ["site", "device"]]}
    several = single | {"score": None, "models": {"a": "p", "b": "p0"}}
    shifting["gates"] = [{"metric": "accuracy", "against": "history", "severity": "warn"}]
    for day, evaluate in zip(EARLIER, (several, single | {"slices": ["site", "kind"]}, several), strict=True):
        es.run_nightly(shifting | {"evaluate": evaluate}, day)

    run = es.run_nightly(shifting | {"evaluate": single}, LAST)

    [stored] = run._explanations
    assert (run.verdict, str(stored.before), stored.change.summary["by"].tolist()) == ("warn", EARLIER[1], ["site"])


@pytest.mark.parametrize("command", [["explain", EARLIER[-1], LAST], ["estimate", "--from", LAST, "--to", LAST]])
def test_commands_on_two_periods_leave_out_the_jobs_slices_of_time(shifting, tmp_path, capsys, command):
    shifting["evaluate"]["slices"] = ["site", {"bins": "at", "every": "1d"}]
    (tmp_path / "job.yaml").write_text(json.dumps(shifting))
    assert cli.run([*command, "--nightly", str(tmp_path / "job.yaml"), "--json"]) == 0
    printed = capsys.readouterr().out
    assert ("site=" in printed, "at=2026" in printed) == (True, False)


def test_a_job_with_a_catalog_can_be_searched_for_weak_slices(job, tmp_path, capsys):
    job["evaluate"] = {"task": "ranking", "label": "y", "score": "p", "query": "country", "item": "id", "catalog": 1600}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    period = ["--nightly", str(tmp_path / "job.yaml"), "--from", LAST, "--to", LAST]
    assert cli.run(["slices", *period, "--columns", "country"]) == 0
    assert "No weak slice" in capsys.readouterr().out
