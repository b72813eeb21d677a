import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def predictions():
    """Four days of 400 rows. On the last, the scores of country DE say nothing."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(1600), "y": random.integers(0, 2, 1600)})
    rows["at"] = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(rows["id"] * 216, unit="s")
    rows["country"] = np.where(rows["id"] % 2, "DE", "<b>FR</b>")
    broken = (rows["id"] >= 1200) & (rows["country"] == "DE")
    rows["p"] = 1 / (1 + np.exp(-random.normal(np.where(broken, 0, 2.4 * rows["y"] - 1.2))))
    rows["noise"] = random.random(1600)
    return rows


@pytest.fixture
def save(tmp_path):
    def write(rows, name):
        rows.to_parquet(tmp_path / f"{name}.parquet", coerce_timestamps="us", index=False)
        return {"path": str(tmp_path / f"{name}.parquet")}

    return write


@pytest.fixture
def job(predictions, save, tmp_path):
    """A config that tests change to suit them."""
    return {
        "name": "churn",
        "input": save(predictions, "predictions"),
        "window": {"time": "at"},
        "evaluate": {"task": "binary", "label": "y", "score": "p", "metrics": ["accuracy"]},
        "output": {"history": str(tmp_path / "history")},
    }
