"""Whether tests and intervals of `min_cost` hold their level, though each threshold is chosen on the same rows.

The models have the same true least cost, but for "worse", which shows the power that is left. The trials of a case are
the slices of one comparison.
"""

import argparse
from unittest import mock

import numpy as np
import pandas as pd

import evalspark as es
from evalspark._kernels.spec import Array
from evalspark._tasks.binary.costs import MoneyHull

MISS = 5.0
"""The mean cost of a miss, where a false alarm costs 1. So the best threshold on the true risk is 1 / 6."""
RISKS = {"spread": (2, 5), "rare": (0.3, 10), "flat": (200, 1000)}
"""The beta distribution of the true risk. Where it is flat, every threshold costs nearly the same."""
# The risks, the rows of a trial, whether a miss costs the row's own amount, and the copies of a row in its cluster.
CASES = [
    ("spread", 200, False, 1),
    ("spread", 2000, False, 1),
    ("spread", 2000, True, 1),
    ("spread", 2000, False, 4),
    ("rare", 1000, False, 1),
    ("rare", 1000, True, 1),
    ("flat", 1000, False, 1),
]


def trials(random: np.random.Generator, count: int, risks: str, rows: int, amounts: bool, copies: int) -> pd.DataFrame:
    size = count * rows // copies
    risk = random.beta(*RISKS[risks], size)
    decision = risk > 1 / (1 + MISS)
    columns = {
        "trial": np.repeat(np.arange(count), rows // copies),
        "unit": np.arange(size),
        "y": random.random(size) < risk,
        "miss": MISS * random.lognormal(-0.5, 1, size) if amounts else MISS,
        # The first has hundreds of thresholds to be lucky among. The second has only the best one.
        "exact": risk,
        "two_valued": decision * 1.0,
        "shuffled": decision + random.random(size),
        "worse": risk * random.lognormal(0, 0.7, size),
    }
    return pd.DataFrame(columns).iloc[np.repeat(np.arange(size), copies)]


def true_least_cost(risks: str) -> float:
    from scipy import stats

    return float(stats.beta(*RISKS[risks]).expect(lambda risk: min(MISS * risk, 1 - risk), points=[1 / (1 + MISS)]))


def rates(rows: pd.DataFrame, truth: float, clustered: bool) -> dict[str, float]:
    """Of the trials that have a test or an interval, the shares that claim a difference and that miss the truth."""
    found = es.compare(
        rows,
        task="binary",
        label="y",
        models=["exact", "two_valued", "shuffled", "worse"],
        costs={"fp": 1, "fn": "miss"},
        metrics=["min_cost"],
        slices=["trial"],
        cluster="unit" if clustered else None,
    )
    tests, own = (
        table.query("slice != 'overall'").dropna(subset="lower")
        for table in (found.differences, found["exact"].metrics)
    )
    claims = {f"exact v {name}": float((each["p_value"] < 0.05).mean()) for name, each in tests.groupby("model")}
    return claims | {"interval misses": float(((own["lower"] > truth) | (own["upper"] < truth)).mean())}


def no_luck(hull: MoneyHull, *arguments: object) -> Array:
    return np.zeros(len(hull.threshold))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    random, table = np.random.default_rng(given.seed), {}
    for risks, size, amounts, copies in CASES:
        rows, truth = trials(random, given.trials, risks, size, amounts, copies), true_least_cost(risks)
        case = f"{risks}, {size} rows" + ", amounts" * amounts + ", clustered" * (copies > 1)
        table[case, "as shipped"] = rates(rows, truth, copies > 1)
        with mock.patch.object(MoneyHull, "luck", no_luck):
            table[case, "ignoring luck"] = rates(rows, truth, copies > 1)
    print(pd.DataFrame(table).T.to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
