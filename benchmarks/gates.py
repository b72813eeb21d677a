"""How often does a gate wake someone for nothing, and how often does it catch a real fall?

Seeded nights of predictions go through the engine, for their intervals, and then through the job's own gates, one
night after another. A night that fails is left out of later references, as it is in the job.
"""

import argparse
import datetime as dt
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy import stats

from benchmarks.harness import start_spark
from evalspark._api import evaluate_groups
from evalspark._nightly.gate_config import Gate
from evalspark._nightly.gates import Evidence, judge, reference_dates, scale_of
from evalspark._nightly.verdicts import FAIL

AUC, DROP, POSITIVE_SHARE = 0.80, 0.05, 0.2
# Slice 0 is the large one. The smallest have about six positive rows.
SIZES = [10_000, *(round(size) for size in np.geomspace(3_000, 30, 49))]
METRICS = ["roc_auc", "log_loss", "f1"]
FIRST = dt.date(2024, 1, 1)
NIGHTS_AT_ONCE = 100


@dataclass(frozen=True)
class World:
    seed: int
    wobble: float = 0.0
    """The standard deviation of each slice's true AUC from night to night."""
    drop: float = 0.0
    """How far the large slice's true AUC is below the others'."""


def predictions(spark: SparkSession, world: World, nights: range) -> DataFrame:
    """Binormal scores: a positive row's is higher by sqrt(2) * Phi^-1(AUC), and the score is calibrated for AUC."""
    cells = []
    for night in nights:
        truth = AUC + world.wobble * np.random.default_rng([world.seed, night]).standard_normal(len(SIZES))
        truth[0] -= world.drop
        gaps = math.sqrt(2) * stats.norm.ppf(truth)
        cells += [(night, index, size, float(gap)) for index, (size, gap) in enumerate(zip(SIZES, gaps, strict=True))]
    rows = spark.createDataFrame(cells, "night int, segment int, size int, gap double")
    rows = rows.withColumn("row", F.explode(F.sequence(F.lit(1), "size")))
    # Hashes rather than rand(), which would depend on the partitioning.
    first, second, third = (
        (F.pmod(F.xxhash64(F.lit(world.seed), F.lit(salt), "night", "segment", "row"), F.lit(2**52)) + 0.5) / 2**52
        for salt in range(3)
    )
    label = (first < POSITIVE_SHARE).cast("int")
    latent = F.sqrt(-2 * F.log(second)) * F.cos(2 * math.pi * third) + label * F.col("gap")
    usual = math.sqrt(2) * float(stats.norm.ppf(AUC))
    logit = usual * latent - usual**2 / 2 + math.log(POSITIVE_SHARE / (1 - POSITIVE_SHARE))
    return rows.select("night", "segment", label.alias("y"), (1 / (1 + F.exp(-logit))).alias("p"))


def evaluated(spark: SparkSession, world: World, nights: int) -> list[pd.DataFrame]:
    """Each night's metrics, as history would hold them."""
    tables = []
    for start in range(0, nights, NIGHTS_AT_ONCE):
        batch = range(start, min(start + NIGHTS_AT_ONCE, nights))
        options = {"task": "binary", "label": "y", "score": "p", "slices": ["segment"], "metrics": METRICS}
        results = evaluate_groups(predictions(spark, world, batch), by=["night"], confidence=0.95, **options)
        for night in batch:
            date = pd.Timestamp(FIRST + dt.timedelta(days=night))
            tables.append(results[(night,)].metrics.assign(confidence=0.95, run_date=date))
    return tables


def failures(
    gate: Gate, nights: Sequence[pd.DataFrame], instead: Sequence[pd.DataFrame] | None = None
) -> Iterator[set[str]]:
    """The slices that fail each night. With `instead`, those that would have, had that night alone been swapped."""
    scale = scale_of(gate.metric, [])
    sound: list[dt.date] = []
    for night, tonight in enumerate(nights if instead is None else nights[: len(instead)]):
        date = FIRST + dt.timedelta(days=night)
        before = [nights[(day - FIRST).days] for day in reference_dates(gate, date, sound)]
        earlier = pd.concat(before) if before else tonight.iloc[:0]
        outcome = judge(gate, Evidence(date, tonight, earlier, sound), scale)
        passed = outcome.status != FAIL
        if instead is not None:
            outcome = judge(gate, Evidence(date, instead[night], earlier, sound), scale)
        yield {check.slice for check in outcome.checks if check.status == FAIL}
        if passed:
            sound.append(date)


def history_gate(metric: str, **options: object) -> Gate:
    return Gate.model_validate(
        {"metric": metric, "against": "history", "max_regression": 0, "slices": "all", **options}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=1000)
    nights = parser.parse_args().nights
    spark = start_spark("4g")
    steady = evaluated(spark, World(seed=1), nights)
    restless = evaluated(spark, World(seed=2, wobble=0.01), nights // 2)
    degraded = evaluated(spark, World(seed=3, drop=DROP), nights // 5 + 1)
    spark.stop()
    if not report(steady, restless, degraded):
        raise SystemExit("A target was missed.")


def report(steady: Sequence[pd.DataFrame], restless: Sequence[pd.DataFrame], degraded: Sequence[pd.DataFrame]) -> bool:
    """Print the figures, and say whether the targets were met."""

    def show(name: str, hits: Sequence[bool]) -> float:
        print(f"  {name:<68}{sum(hits):>5,} of {len(hits):,} nights ({np.mean(hits):.1%})", flush=True)
        return float(np.mean(hits))

    def alarms(name: str, gate: Gate, nights: Sequence[pd.DataFrame]) -> float:
        return show(name, [bool(slices) for slices in failures(gate, nights)])

    def catches(name: str, nights: Sequence[pd.DataFrame]) -> float:
        # The first night has nothing to be compared with.
        return show(name, ["segment=0" in slices for slices in failures(history_gate("roc_auc"), nights, degraded)][1:])

    print(f"False alarms: an unchanged model, {len(SIZES)} slices, {sum(SIZES):,} rows a night (target: at most 1%)")
    rates = [alarms(f"{metric} against history, max_regression 0", history_gate(metric), steady) for metric in METRICS]
    at_the_truth = Gate.model_validate({"metric": "roc_auc", "min": AUC, "slices": "all"})
    rates.append(alarms("roc_auc with min set at its true value", at_the_truth, steady))
    rates.append(alarms("roc_auc against history, true AUC wobbling by 0.01", history_gate("roc_auc"), restless))
    rates.append(alarms("the same, for the largest slice alone", history_gate("roc_auc", slices="segment=0"), restless))
    print("For contrast")
    alarms("roc_auc against history, judge: point", history_gate("roc_auc", judge="point"), steady)
    print(f"Caught: a fall of {DROP} in the AUC of one slice of {SIZES[0]:,} rows (target: at least 95% when steady)")
    caught = catches("after steady nights", steady)
    catches("after nights that wobble by 0.01", restless)
    return max(rates) <= 0.01 and caught >= 0.95


if __name__ == "__main__":
    main()
