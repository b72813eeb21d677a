"""What users stored with a release opens whole."""

import copy
import json
import shutil

import pandas as pd
import pytest

import evalspark as es
from tests.release import cases, observe
from tests.release.recording import RELEASES, STORED_RESULTS, departures

VERSIONS = ["evalspark_version", "format_version"]
# Drawing is slow, so of later releases only the results that have new parts are drawn.
DRAWN = ["ranking", "multilabel", "drift", "change", "weak_slices", "monitored_run", "unlabelled_run", "backtest"]
each_release = pytest.mark.parametrize("release", RELEASES, ids=str)
each_result = pytest.mark.parametrize(("release", "name"), STORED_RESULTS, ids=str)


def assert_has_its_members(release, name, thing):
    members = release.recorded("interface")["objects"][name]
    assert [member for member in members if not (hasattr(type(thing), member) or hasattr(thing, member))] == []


def assert_whole(release, name, result):
    assert_has_its_members(release, name, result)
    assert departures(release.recorded(name), json.loads(result.to_json()), ignoring=VERSIONS) == []
    assert departures(release.recorded("contents")[name], observe.contents(result)) == []
    if release is not RELEASES[0]:
        assert departures(release.recorded("tables")[name], observe.public_tables(result)) == []
    assert " object at 0x" not in repr(result)


@each_result
def test_a_pickled_result_opens_whole(release, name):
    fresh, already_read = release.unpickled(name)
    assert_whole(release, name, fresh)
    assert_whole(release, name, already_read)
    assert repr(fresh) == repr(already_read)
    if release is RELEASES[0] or name in DRAWN:
        assert "<table" in already_read.to_html()


@each_result
def test_stored_json_opens_with_all_that_it_holds(release, name):
    pickled, _ = release.unpickled(name)
    result = type(pickled).from_json(release.text(name))
    if isinstance(result, es.NightlyRun):
        # The verdict did not hold the night's evaluation, nor the explanations that end the text.
        pd.testing.assert_frame_equal(result.checks, pickled.checks)
        assert repr(pickled).startswith(repr(result).split("\nDrift from")[0].rstrip())
        assert f"{release.recorded(name)['window_rows']:,}" in result.to_html()
    else:
        assert repr(result) == repr(pickled)
    if name in ("nightly_run", "monitored_run", "unlabelled_run", "search", "cross_validation"):
        # Nor did JSON hold a model or a boundary.
        assert departures(release.recorded(name), result.to_dict(), ignoring=VERSIONS) == []
    else:
        assert_whole(release, name, result)


@each_release
def test_pickled_parts_of_results_and_splitters_open(release):
    parts, (binary, _), (validated, _) = map(release.unpickled, ["parts", "binary", "cross_validation"])
    for name, part in parts.items():
        assert_has_its_members(release, name, part)
    assert parts["threshold"] == binary.best_threshold()
    assert parts["baseline"] == binary.baseline("f1")
    assert parts["finding"].kind in parts["diagnosis"]
    assert repr(parts["diagnosis"]) == repr(validated.diagnosis)
    assert isinstance(parts["error"], es.InputError)
    assert parts["evaluator"].getOrDefault("costs") == cases.EVALUATOR["costs"]
    assert {name: parts[name] for name in cases.SPLITTERS} == cases.SPLITTERS
    if release is not RELEASES[0]:
        assert parts["bins"] == es.bins("age", [18, 30])
        assert parts["calibration_ratio"] == pytest.approx(binary.calibration_ratio)


@each_release
def test_history_opens_whole(release):
    assert departures(release.recorded("history"), observe.history(release.folder / "history")) == []


@each_release
def test_a_nightly_job_carries_on_from_its_history(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(release.folder / "history", "history")
    observe.write_parquet(cases.predictions(), "predictions.parquet")
    before = es.read_history("history", name="churn")
    run = es.run_nightly(cases.NIGHTLY_CONFIG, "2026-02-19")
    runs = es.read_history("history", name="churn", view="runs")
    assert runs["config_hash"].tolist() == [run.config_hash] * (len(cases.NIGHTS) + 1)
    assert run.checks.query("metric == 'log_loss'")["reference"].notna().all()
    assert observe.plain(es.read_history("history", name="churn", end=cases.NIGHTS[-1])) == observe.plain(before)


@each_release
def test_splitting_again_replaces_a_manifest_with_its_like(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folds").mkdir()
    shutil.copy(release.folder / "manifest.json", "folds")
    today = json.loads(observe.split_manifest())
    recorded = copy.deepcopy(release.recorded("manifest"))
    # A decile is one of two neighbouring values. These releases took the lower one where drift takes the upper.
    for manifest in (recorded, today):
        [amount] = (shift for shift in manifest["folds"][0]["check"]["shift"] if shift["column"] == "amount")
        amount.update(psi=round(amount["psi"], 2), **{name: len(amount[name]) for name in ("bins", "train", "test")})
    assert departures(recorded, today, ignoring=["evalspark_version", "message"]) == []


@each_release
def test_a_saved_evaluator_loads_and_gives_the_same_value(release, spark, tmp_path):
    evaluator = es.ml.Evaluator.load(str(release.folder / "evaluator"))
    assert {param.name: value for param, value in evaluator.extractParamMap().items()} == cases.EVALUATOR
    rows = spark.read.parquet(observe.write_parquet(cases.predictions(), tmp_path / "rows"))
    assert evaluator.evaluate(rows) == pytest.approx(release.recorded("evaluator"), rel=1e-9)
