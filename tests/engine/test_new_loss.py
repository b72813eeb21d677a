"""A new per-row loss is one declaration. It then has slices, intervals, comparisons, gates and reports."""

import numpy as np
import pytest
from scipy import special, stats

import evalspark as es
from evalspark._kernels.losses import Domain, Loss
from evalspark._tasks import task_named
from evalspark._tasks.metric import mean_loss
from tests.engine.reference import table


def huber(rows):
    size = np.abs(rows.error)
    return np.where(size <= 1, size**2 / 2, size - 0.5)


POSITIVE_LABEL = Domain(lambda rows: rows.label > 0, "a label that is not positive")
HUBER = mean_loss("huber", "Squared for small errors, and absolute for large.", Loss("huber", huber, POSITIVE_LABEL))

OPTIONS = {"task": "regression", "label": "t", "metrics": ["huber"], "slices": ["g"], "confidence": 0.95}
ROWS = table(0, 400).drop(columns=["v", "v2"])


@pytest.fixture(autouse=True)
def listed_in_its_task(monkeypatch):
    task = task_named("regression")
    monkeypatch.setattr(task, "metrics", (*task.metrics, HUBER))


def losses(rows, prediction="p"):
    return special.huber(1, rows[prediction] - rows["t"])


def test_it_has_slices_and_intervals():
    result = es.evaluate(ROWS, prediction="p", **OPTIONS).slice(g="a")
    values = losses(ROWS[ROWS["g"] == "a"])
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    assert result["huber"] == pytest.approx(values.mean())
    assert result.interval("huber") == pytest.approx((values.mean() - margin, values.mean() + margin), abs=0.4 * margin)


def test_it_is_undefined_outside_its_domain():
    result = es.evaluate(ROWS.assign(t=ROWS["t"].where(ROWS.index > 2, 0)), prediction="p", **OPTIONS)
    assert np.isnan(result["huber"])
    assert result.metrics["note"][0] == "3 rows have a label that is not positive"


def test_it_has_a_paired_test_that_knows_which_way_is_better():
    row = es.compare(ROWS, models=["p", "p2"], **OPTIONS).differences.iloc[0]
    new, old = losses(ROWS, "p2"), losses(ROWS)
    assert (row["difference"], row["p_value"]) == pytest.approx(((new - old).mean(), stats.ttest_rel(new, old).pvalue))
    assert row["better"] == ("p2" if new.mean() < old.mean() else "p")


@pytest.mark.parametrize(("share", "verdict"), [(0.5, "fail"), (2, "pass")])
def test_it_can_be_gated(tmp_path, share, verdict):
    ROWS.assign(day="2026-03-01").to_parquet(tmp_path / "rows.parquet")
    config = {
        "name": "demand",
        "input": str(tmp_path / "rows.parquet"),
        "window": {"time": "day"},
        "evaluate": {**OPTIONS, "prediction": "p"},
        "gates": [{"metric": "huber", "max": float(share * losses(ROWS).mean())}],
        "output": {"history": str(tmp_path / "history")},
    }
    assert es.run_nightly(config, date="2026-03-01").verdict == verdict


def test_it_has_a_report():
    result = es.evaluate(ROWS, prediction="p", **OPTIONS)
    assert HUBER.explanation in result.to_html()
    assert "huber" in repr(result).lower()


def test_it_travels_to_executors_that_lack_its_module(spark):
    result = es.evaluate(ROWS, prediction="p", engine="spark", **OPTIONS)
    assert result["huber"] == pytest.approx(losses(ROWS).mean())
