import sys
from pathlib import Path

import mlflow
import pytest

import evalspark as es
from tests.present import examples

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/store.db")
        patch.chdir(folder)
        client = mlflow.MlflowClient()
        patch.setenv("MLFLOW_EXPERIMENT_ID", client.create_experiment("reports", (folder / "artifacts").as_uri()))
        yield client


@pytest.fixture(scope="module")
def result():
    return examples.binary(examples.binary_rows().eval("p = p / 3"), slices=["g"], charts=False)


def test_a_new_run_gets_metrics_tables_and_the_report(client, result, tmp_path):
    run = client.get_run(result.log_to_mlflow())
    assert run.info.status == "FINISHED"
    assert mlflow.active_run() is None
    logged = run.data.metrics
    assert (logged["roc_auc"], logged["roc_auc_baseline"], logged["rows"]) == (result["roc_auc"], 0.5, 4000)
    assert (logged["roc_auc_lower"], logged["roc_auc_upper"]) == result.interval("roc_auc")
    assert "precision" not in logged
    table = mlflow.load_table("metrics.json", [run.info.run_id])
    assert list(table["slice"]) == list(result.metrics["slice"])
    assert list(table["value"]) == pytest.approx(list(result.metrics["value"]), rel=1e-14, nan_ok=True)
    report = Path(client.download_artifacts(run.info.run_id, "report.html", str(tmp_path)))
    assert report.read_text(encoding="utf-8") == result.to_html()


def test_the_active_run_stays_open_and_a_second_call_adds_no_rows(client, result):
    with mlflow.start_run() as run:
        for prefix in ("test/", "test/", "train_"):
            assert result.log_to_mlflow(prefix=prefix) == mlflow.active_run().info.run_id == run.info.run_id
    assert {"test/roc_auc", "train_roc_auc"} <= client.get_run(run.info.run_id).data.metrics.keys()
    assert len(mlflow.load_table("test/metrics.json", [run.info.run_id])) == len(result.metrics)


def test_many_results_in_one_run_leave_room_for_the_users_own_tables(client, result):
    with mlflow.start_run() as run:
        prefixes = [f"{'long_' * 30}{number}/" for number in range(16)]
        with pytest.warns(UserWarning, match="load_table will not find"):
            assert {result.log_to_mlflow(prefix=prefix) for prefix in prefixes} == {run.info.run_id}
        for name in ("mine.json", "more.json"):
            mlflow.log_table({"a": [1]}, name)
    assert mlflow.load_table("more.json", [run.info.run_id])["a"].tolist() == [1]
    assert len(mlflow.load_table(f"{prefixes[0]}metrics.json", [run.info.run_id])) == len(result.metrics)
    last = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/{prefixes[-1]}metrics.json")
    assert len(last["data"]) == len(result.metrics)


def test_names_that_mlflow_refuses_are_made_legal_and_stay_apart(client):
    models = {"old": "weak", "a<b": "p", "a_b": "weak", "../北京": "p", "/$": "p"}
    comparison = examples.comparison(models=models, metrics=["mcc"])
    logged = client.get_run(comparison.log_to_mlflow()).data.metrics
    assert logged["a_b/mcc"] == comparison["a_b"]["mcc"]
    assert logged["a_b/mcc_2"] == logged["_./北京/mcc"] == comparison["a<b"]["mcc"]
    assert logged["a_b/mcc_difference"] == 0


def test_a_named_run_is_used_in_place_of_the_active_one(client):
    with mlflow.start_run() as active:
        other = client.create_run(active.info.experiment_id).info.run_id
        assert examples.split_check().log_to_mlflow(run_id=other) == other
    assert not client.get_run(active.info.run_id).data.metrics
    assert client.get_run(other).data.metrics["psi/age"] == 0.4
    assert list(mlflow.load_table("findings.json", [other])["check"]) == ["shared_keys", "feature_shift"]


def test_a_bad_run_or_prefix_is_an_input_error(client, result):
    with pytest.raises(es.InputError, match="no run 'absent'"):
        result.log_to_mlflow(run_id="absent")
    with pytest.raises(es.InputError, match="cannot start an MLflow name"):
        result.log_to_mlflow(prefix="../")


def test_without_mlflow_it_says_what_to_install(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[mlflow\] extra"):
        result.log_to_mlflow()
