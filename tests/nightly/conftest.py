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


@pytest.fixture
def late_labels(job, predictions, save):
    """Of the first day's 400 predictions, 100 in country DE have no label. Another day's key has two labels."""
    labels = predictions.loc[(predictions["id"] >= 200) | (predictions["country"] != "DE"), ["id", "y"]]
    scores = predictions.drop(columns="y").assign(p=predictions["p"].mask(predictions["id"].isin([0, 2])))
    job["input"] = save(scores, "scores")
    contradiction = labels.tail(1).assign(y=1 - labels["y"].iloc[-1])
    job["labels"] = {"input": save(pd.concat([labels, contradiction]).astype("int32"), "labels"), "key": "id"}
    job["evaluate"] |= {"on_invalid": "drop", "slices": ["country"]}
    return job
