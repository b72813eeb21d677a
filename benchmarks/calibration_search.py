"""How often a search by calibration lists a slice though the scores are the true chances. It should be under 5%."""

import numpy as np
import pandas as pd

import evalspark as es

SETS, ROWS = 200, 5000
COLUMNS = {"a": 5, "b": 8, "c": 12}
# The beta distribution of the chances, the spread of the weights, and the copies of a row in its cluster.
CASES = {
    "chances near 30%": ((2, 5), 0, 1),
    "chances near 1%": ((0.5, 50), 0, 1),
    "chances near 5%, uneven weights": ((1, 20), 1, 1),
    "chances near 5%, clusters of 5": ((1, 20), 0, 5),
}


def lists_a_slice(random: np.random.Generator, shape: tuple[float, float], spread: float, copies: int) -> bool:
    size = ROWS // copies
    chance = random.beta(*shape, size)
    rows = pd.DataFrame({name: random.integers(values, size=size) for name, values in COLUMNS.items()})
    rows = rows.assign(p=chance, y=random.random(size) < chance, w=random.lognormal(0, spread, size), unit=range(size))
    found = es.find_slices(
        rows.iloc[np.repeat(np.arange(size), copies)],
        task="binary",
        label="y",
        score="p",
        weight="w",
        columns=list(COLUMNS),
        metric="calibration",
        cluster="unit" if copies > 1 else None,
    )
    return not found.table.empty


def main() -> None:
    random = np.random.default_rng(1)
    for name, case in CASES.items():
        print(f"{name}: {np.mean([lists_a_slice(random, *case) for _ in range(SETS)]):.1%} of {SETS}")


if __name__ == "__main__":
    main()
