"""How often a nightly job's input checks stop a broken night, and how often they stop a healthy one.

Broken nights and one job of each healthy kind go through the command. To measure a rare false alarm takes thousands of
nights, so for those the checks are given simulated counts.
"""

import argparse
import contextlib
import datetime as dt
import io
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from evalspark._cli import main as cli
from evalspark._config.loading import load_config
from evalspark._core.errors import InputError
from evalspark._core.ledger import Ledger
from evalspark._nightly.config import NightlyConfig
from evalspark._nightly.expectations import InputChecks

FIRST = dt.date(2026, 10, 5)
TRIALS, NIGHTS_RUN, JOBS_SIMULATED, NIGHTS_SIMULATED = 5, 10, 50, 100
MOST_FALSE_ALARMS = 0.005
Random = np.random.Generator
Job = dict[str, Any]


def day(index: int) -> str:
    return str(FIRST + dt.timedelta(days=index))


def nights(random: Random, count: int, rows: int, positive: float = 0.2) -> pd.DataFrame:
    night = np.repeat(np.arange(count), rows)
    y = (random.random(len(night)) < positive).astype(int)
    p = 1 / (1 + np.exp(-random.normal(1.5 * y - 1.5)))
    table = pd.DataFrame({"id": np.arange(len(y)), "night": night, "y": y, "p": p, "g": random.integers(0, 2, len(y))})
    return table.assign(day=table["night"].map(day))


def job_on(rows: pd.DataFrame, labelled: pd.DataFrame, **labels: Any) -> Job:
    """Write the inputs in the current folder."""
    rows.drop(columns="y").to_parquet("scores.parquet")
    labelled[["id", "y"]].to_parquet("labels.parquet")
    return config(**labels)


def config(**labels: Any) -> Job:
    return {
        "name": "job",
        "input": "scores.parquet",
        "labels": {"input": "labels.parquet", "key": "id", **labels},
        "window": {"time": "day"},
        "evaluate": {"task": "binary", "label": "y", "score": "p", "metrics": ["log_loss"], "on_invalid": "drop"},
        "output": {"history": "history"},
    }


def exit_code(job: Job, night: int) -> int:
    """Of the run on the morning after that night."""
    Path("job.yaml").write_text(json.dumps(job))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return cli.run(["nightly", "--config", "job.yaml", "--as-of", f"{day(night + 1)}T06:00:00Z"])


# Each of these breaks the second of two nights. `harmed` marks from 60% to all of that night's rows.


def lost_labels(rows: pd.DataFrame, harmed: pd.Series) -> Job:
    return job_on(rows, rows[~harmed])


def unmatched_labels_under_drift(rows: pd.DataFrame, harmed: pd.Series) -> Job:
    job = job_on(rows, rows.assign(id=rows["id"] + 10**9 * rows["night"]))
    return job | {"window": {"time": "day", "delay": "1h"}, "drift": {"columns": "p", "reference": "1d"}}


def slices_under_min_rows(rows: pd.DataFrame, harmed: pd.Series) -> Job:
    job = job_on(rows[~harmed], rows)
    job["evaluate"]["slices"] = ["g"]
    return job | {"gates": [{"metric": "log_loss", "max": 1, "slices": "g", "min_rows": len(rows) // 6}]}


def null_times(rows: pd.DataFrame, harmed: pd.Series) -> Job:
    return job_on(rows.assign(day=rows["day"].mask(harmed)), rows)


def dead_feed_of_filled_labels(rows: pd.DataFrame, harmed: pd.Series) -> Job:
    return job_on(rows, rows[(rows["y"] == 1) & (rows["night"] == 0)], missing={"fill": 0})


def gaps_of_a_shadow_model(rows: pd.DataFrame, harmed: pd.Series) -> Job:
    job = job_on(rows.assign(new=rows["p"].mask(harmed)), rows)
    job["evaluate"] |= {"score": None, "models": ["p", "new"]}
    return job


BREAKAGES = [
    lost_labels,
    unmatched_labels_under_drift,
    slices_under_min_rows,
    null_times,
    dead_feed_of_filled_labels,
    gaps_of_a_shadow_model,
]


def is_caught(random: Random, breakage: Callable[[pd.DataFrame, pd.Series], Job]) -> bool:
    """Whether the healthy night exits 0 and the broken one 2."""
    rows = nights(random, 2, int(random.integers(500, 5000)))
    first = rows[rows["night"] == 0]
    harmed = (rows["night"] == 1) & (random.random(len(rows)) < random.uniform(0.6, 1))
    return [exit_code(breakage(first, harmed[first.index]), 0), exit_code(breakage(rows, harmed), 1)] == [0, 2]


@dataclass(frozen=True)
class HealthyJob:
    name: str
    rows: int
    positive: float
    labelled: float | None
    """The share that gets a label in the end. With None, only positives do, and the rest are filled in."""
    settle_days: int = 0

    @property
    def labels(self) -> dict[str, Any]:
        return {"missing": "skip" if self.labelled else {"fill": 0}, "settle": f"{self.settle_days}d"}

    def alarms_of_the_command(self, random: Random) -> int:
        rows = nights(random, NIGHTS_RUN, self.rows, self.positive)
        labelled = rows[random.random(len(rows)) < self.labelled] if self.labelled else rows[rows["y"] == 1]
        arrival = labelled["night"] + random.integers(0, self.settle_days + 1, len(labelled))
        return sum(
            exit_code(job_on(rows[rows["night"] <= night], labelled[arrival <= night], **self.labels), night) != 0
            for night in range(NIGHTS_RUN)
        )

    def alarms_on_counts(self, random: Random) -> int:
        """Traffic varies by 10% and dips by 40% at weekends, and the rate of positives varies by 15%.

        Of the rows, 2% are invalid and 1% have no time.
        """
        settings = load_config(NightlyConfig, config(**self.labels))
        earlier: list[Any] = []
        timeless = timed = alarms = 0
        for night in range(NIGHTS_SIMULATED):
            rows = random.poisson(self.rows * random.lognormal(0, 0.1) * (0.6 if night % 7 > 4 else 1))
            labelled = random.binomial(rows, self.labelled or self.positive * random.lognormal(0, 0.15))
            timed, timeless = timed + rows, timeless + random.binomial(rows, 0.01)
            usable = labelled if self.labelled else rows
            invalid = random.binomial(usable, 0.02)
            ledger = Ledger(no_time=timeless, invalid=invalid, evaluated=usable - invalid)
            counts: Any = SimpleNamespace(rows=rows, labelled=labelled, ledger=ledger, has_metrics=True, settings={})
            counts.usable = SimpleNamespace(ledger=ledger)
            try:
                checks = InputChecks(settings, counts, earlier, None, timed.__int__)
                checks.require_labels()
                checks.require_valid(ledger)
                earlier.append(counts)
            except InputError:
                alarms += 1
        return alarms


HEALTHY_JOBS = [
    HealthyJob("late labels, 92% in the end", 2000, 0.2, 0.92, settle_days=3),
    HealthyJob("30 rows a night, 92% labelled", 30, 0.3, 0.92),
    HealthyJob("filled labels", 5000, 0.05, None),
    HealthyJob("late filled labels, 10 positives a night", 2000, 0.005, None, settle_days=3),
]


def in_a_new_folder(work: Callable[..., int], *arguments: Any) -> int:
    with tempfile.TemporaryDirectory() as folder:
        before = Path.cwd()
        os.chdir(folder)
        try:
            return work(*arguments)
        finally:
            os.chdir(before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random, met = np.random.default_rng(parser.parse_args().seed), []
    for breakage in BREAKAGES:
        caught = sum(in_a_new_folder(is_caught, random, breakage) for _ in range(TRIALS))
        print(f"{breakage.__name__.replace('_', ' ')}: {caught} of {TRIALS} caught on the first night", flush=True)
        met.append(caught == TRIALS)
    simulated = JOBS_SIMULATED * NIGHTS_SIMULATED
    for job in HEALTHY_JOBS:
        run = in_a_new_folder(job.alarms_of_the_command, random)
        counted = sum(job.alarms_on_counts(random) for _ in range(JOBS_SIMULATED))
        print(
            f"{job.name}: {run} of {NIGHTS_RUN} runs and {counted} of {simulated:,} simulated nights broke", flush=True
        )
        met.append(run <= 1 and counted <= MOST_FALSE_ALARMS * simulated)
    if not all(met):
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
