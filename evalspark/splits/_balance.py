"""Share rows, or whole groups of rows, among parts. All in integers, so that every machine agrees."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

_SWEEPS = 12
_SWAP_PARTNERS = 128


def apportion(sizes: Sequence[int], shares: Sequence[Fraction]) -> list[list[int]]:
    """Each class's rows for each part: its exact share, rounded up for the parts that are furthest behind overall."""
    unit = math.lcm(*(share.denominator for share in shares))
    weights = [int(share * unit) for share in shares]
    owed = [0] * len(shares)
    quotas = []
    for size in sizes:
        quota = [size * weight // unit for weight in weights]
        inexact = [part for part, weight in enumerate(weights) if size * weight % unit]
        for part in inexact:
            owed[part] += size * weights[part] % unit
        for part in sorted(inexact, key=lambda part: -owed[part])[: size - sum(quota)]:
            quota[part] += 1
            owed[part] -= unit
        quotas.append(quota)
    return quotas


def balance(counts: NDArray[np.int64], shares: Sequence[Fraction]) -> list[int]:
    """A part for each group, given its rows in each class, such that no part is empty.

    The groups come in random order and are first dealt in that order. Then they are moved and swapped while that
    lowers the squared error of the parts' shares of each class and of all rows. Starting from a random deal, and not
    from the largest group, keeps the result dependent on the seed and the large groups out of any one part.
    """
    loads = _comparable(np.column_stack([counts, counts.sum(axis=1)]))
    groups, parts = len(loads), len(shares)
    members = np.array(apportion([groups - parts], shares)[0]) + 1
    home = np.repeat(np.arange(parts), members)
    totals = loads.sum(axis=0).astype(object)
    excess = -np.array([totals * share.numerator // share.denominator for share in shares], dtype=np.int64)
    np.add.at(excess, home, loads)
    # Partners are spread over the whole order, because neighbours start in the same part.
    spread = np.arange(0, groups, math.ceil(groups / _SWAP_PARTNERS))
    for sweep in range(_SWEEPS):
        improved = False
        for group, load in enumerate(loads):
            source = home[group]
            pull = excess - excess[source]
            partners = (spread + group + sweep) % groups
            traded = load - loads[partners]
            # Half the change in squared error. Staying in the same part never comes out below zero.
            moves = pull @ load + load @ load
            swaps = ((pull[home[partners]] + traded) * traded).sum(axis=1)
            target, best = moves.argmin(), swaps.argmin()
            if members[source] > 1 and moves[target] < min(swaps[best], 0):
                members[source] -= 1
                members[target] += 1
                moved = load
            elif swaps[best] < 0:
                target, moved = home[partners[best]], traded[best]
                home[partners[best]] = source
            else:
                continue
            home[group] = target
            excess[source] -= moved
            excess[target] += moved
            improved = True
        if not improved:
            break
    return [int(part) for part in home]


def _comparable(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Scale each column to about the same total, so that a rare class matters as much and no product overflows."""
    scale = math.isqrt(2**60 // counts.shape[1])
    shrunk = -(-counts // (counts.sum(axis=0) // scale + 1))
    scaled: NDArray[np.int64] = shrunk * np.maximum(scale // shrunk.sum(axis=0), 1)
    return scaled
