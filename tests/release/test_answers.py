"""The release's numbers and folds have not moved, in this process or on Spark."""

import pytest

from tests.release import cases, observe
from tests.release.recording import Release, departures, recorded

ON_SPARK = [name for name in cases.CALLS if "everything" in name or "SQL" in name]


@pytest.fixture(scope="module")
def on_spark(spark, tmp_path_factory):
    """Each frame as Spark reads it from Parquet."""
    folder = tmp_path_factory.mktemp("release")
    frames = {"predictions": cases.predictions(), "clustered": cases.clustered(), "events": cases.events()}
    return {name: spark.read.parquet(observe.write_parquet(frame, folder / name)) for name, frame in frames.items()}


def without_widening(released, today):
    """Today's answers, with the released figure wherever a bound has moved outwards or a p-value has risen."""
    for name in {"metrics", "differences"} & released.keys():
        columns = released[name]["columns"]
        for key, old in released[name]["table"].items():
            new = today[name]["table"].get(key, old)
            for column, outwards in (("lower", -1), ("upper", 1), ("p_value", 1), ("p_adjusted", 1)):
                at = columns.index(column) if column in columns else None
                if at and isinstance(old[at], float) and outwards * (new[at] - old[at]) > 0:
                    new[at] = old[at]
    return today


def answers(released, data, options):
    """The releases' intervals were too narrow under weights and for skewed losses. Others must not have moved."""
    today = observe.answers(data, options)
    return without_widening(released, today) if "weight" in options or options["task"] == "regression" else today


def assert_as_released(name, data):
    # The release had only the normal interval for AUC.
    released = recorded("answers")[name]
    today = answers(released, data, cases.CALLS[name] | {"auc_interval": "normal"})
    assert departures(released, today) == []
    assert today["options"] == {**released["options"], "auc_interval": "normal"}
    assert list(today["metrics"]["table"]) == list(released["metrics"]["table"])


@pytest.mark.parametrize("name", [name for name in cases.CALLS if "SQL" not in name])
def test_answers_in_process(name):
    assert_as_released(name, cases.predictions())


@pytest.mark.parametrize("name", ["evaluate with defaults", "evaluate chosen metrics", "compare regression"])
def test_new_options_at_their_defaults_are_not_in_a_result_s_options(name):
    assert observe.answers(cases.predictions(), cases.CALLS[name])["options"] == recorded("answers")[name]["options"]


@pytest.mark.parametrize("name", cases.CALLS_SINCE_0_2)
def test_answers_of_later_tasks_and_options(name):
    released = Release("0.2.0").recorded("answers")[name]
    assert departures(released, answers(released, cases.recommendations(), cases.CALLS_SINCE_0_2[name])) == []


@pytest.mark.parametrize("name", ON_SPARK)
def test_answers_on_spark(name, on_spark):
    assert_as_released(name, on_spark["predictions"])


@pytest.mark.parametrize("name", cases.CLUSTERS)
def test_clustered_bounds_in_process(name):
    today = [observe.clustered_bounds(cases.clustered(), cases.CLUSTERS[name], seed) for seed in cases.CLUSTER_SEEDS]
    assert departures(recorded("clusters")[name], today) == []


@pytest.mark.parametrize("name", cases.CLUSTERS)
def test_clustered_bounds_on_spark(name, on_spark):
    today = observe.clustered_bounds(on_spark["clustered"], cases.CLUSTERS[name], cases.CLUSTER_SEEDS[-1])
    assert departures(recorded("clusters")[name][-1], today) == []


@pytest.mark.parametrize("name", cases.SPLITTERS)
def test_splitters_pick_the_same_rows(name, on_spark):
    assert observe.picked_rows(cases.SPLITTERS[name], on_spark["events"]) == recorded("splits")[name]
