"""Slices of time beside ordinary ones, and `worst_rows` beside an evaluation, on the same Parquet files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import evalspark as es
from benchmarks.data import ROWS_PER_FILE
from benchmarks.harness import DATA, ROWS, report_ratio, start_spark, timed

ZONE, FIRST_MONDAY = "Europe/Berlin", pd.Timestamp("2026-01-05")
ROUTES = {"local": "in process", "spark": "Spark on files"}


def generated(first_id: int, rows: int) -> pd.DataFrame:
    """Times are in no order, over 52 weeks in which the clocks change twice. `week` numbers the same slices."""
    random = np.random.default_rng(first_id)
    micros = random.integers(pd.Timedelta(weeks=52) // pd.Timedelta(microseconds=1), size=rows)
    at = pd.Series(FIRST_MONDAY.tz_localize(ZONE) + pd.to_timedelta(micros, "us"))
    y, amount = (random.random(rows) < 0.2).astype(np.int32), random.lognormal(3, 0.5, rows)
    return pd.DataFrame(
        {
            "id": first_id + np.arange(rows),
            "at": at,
            "week": ((at.dt.tz_localize(None) - FIRST_MONDAY).dt.days // 7).astype(np.int32),
            "y": y,
            "score": 1 / (1 + np.exp(1.5 - y - random.normal(size=rows))),
            "amount": amount,
            "estimate": amount * random.lognormal(0, 0.2, rows),
        }
    )


def stored_rows() -> Path:
    folder = DATA / f"periods-{ROWS}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for start in range(0, ROWS, ROWS_PER_FILE):
            rows = generated(start, min(ROWS_PER_FILE, ROWS - start))
            rows.to_parquet(folder / f"part-{start}.parquet", coerce_timestamps="us")
        (folder / "_SUCCESS").touch()
    return folder


def weekly_slices(folder: Path, engine: str) -> None:
    evaluate = partial(es.evaluate, folder, task="binary", label="y", score="score", engine=engine)
    weeks = es.bins("at", every="1w", timezone=ZONE)
    ordinary, by_number = timed(f"52 slices of a whole number: {ROUTES[engine]}", partial(evaluate, slices=["week"]))
    weekly, by_time = timed(f"52 weekly slices: {ROUTES[engine]}", partial(evaluate, slices=[weeks]))
    if not np.allclose(by_time.metrics["value"], by_number.metrics["value"], rtol=1e-9):
        raise SystemExit("The weekly slices differ from those that pandas numbered.")
    report_ratio("weekly slices against ordinary ones", weekly / ordinary, at_most=1.2)


def worst_rows(folder: Path, engine: str) -> None:
    model: dict[str, Any] = {"task": "regression", "label": "amount", "prediction": "estimate", "engine": engine}
    name = f"All regression metrics, with no charts: {ROUTES[engine]}"
    evaluation, result = timed(name, partial(es.evaluate, folder, charts=False, **model))
    search, rows = timed(f"The 20 worst rows: {ROUTES[engine]}", partial(es.worst_rows, folder, columns="id", **model))
    if not np.isclose(rows["loss"].iloc[0], result["max_error"] ** 2, rtol=1e-9):
        raise SystemExit("The worst row does not have the evaluation's largest error.")
    report_ratio("worst_rows against a regression evaluation", search / evaluation, at_most=2)


def main() -> None:
    folder = stored_rows()
    start_spark("2g")
    for engine in ROUTES:
        weekly_slices(folder, engine)
        worst_rows(folder, engine)


if __name__ == "__main__":
    main()
