import joblib
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def stored(spark, tmp_path_factory):
    """A pandas table as a Parquet file, which Spark scans faster than rows that it holds in Python.

    Told that there is one partition, Spark groups the rows with no shuffle.
    """

    def store(table):
        path = tmp_path_factory.mktemp("table") / "rows.parquet"
        table.to_parquet(path, index=False, coerce_timestamps="us")
        return spark.read.parquet(str(path)).coalesce(1)

    return store


@pytest.fixture(scope="session")
def table():
    generator = np.random.default_rng(0)
    a, b, c, noise = generator.normal(size=(4, 240))
    signal = a - 0.5 * b + 0.7 * noise
    return pd.DataFrame(
        {
            "id": np.arange(240),
            "a": a,
            "b": b,
            "c": c,
            "amount": 10 + 2 * signal,
            "late": (signal > 0).astype(int),
            "outcome": np.where(signal > 0, "churn", "stay"),
            "size": np.array(["small", "medium", "large"])[np.digitize(signal, [-0.6, 0.6])],
            "weight": generator.uniform(0.5, 2, 240),
            "country": generator.choice(["DE", "FR"], 240),
            "day": pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(np.arange(240) // 4, unit="D"),
        }
    )


@pytest.fixture(scope="session")
def data(stored, table):
    return stored(table)


@pytest.fixture(scope="session")
def indices():
    """A splitter's folds of a pandas table as scikit-learn's `cv`. Ids are row numbers."""

    def read(splitter, frame, parts=("train", "test")):
        return [tuple(np.sort(getattr(fold, part)["id"]) for part in parts) for fold in splitter.split(frame)]

    return read


@pytest.fixture(autouse=True)
def _no_pool():
    """Starting workers takes longer than these fits do. The tests of the pool ask for one."""
    with joblib.parallel_config(n_jobs=1):
        yield
