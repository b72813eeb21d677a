"""How far two histograms differ."""

import numpy as np
from numpy.typing import NDArray

from evalspark._kernels.spec import Array


def psi(before: NDArray[np.int64], after: NDArray[np.int64], *, least_share: float = 0.0) -> float:
    """The population stability index."""
    return float(psi_terms(before, after, (before.sum(), after.sum()), least_share).sum())


def psi_terms(before: Array, after: Array, rows: tuple[int, int], least_share: float) -> Array:
    """Each bin's part of PSI. An empty bin counts as half a row, or it would make the sum infinite."""
    old = np.maximum(np.maximum(before, 0.5) / rows[0], least_share)
    new = np.maximum(np.maximum(after, 0.5) / rows[1], least_share)
    return np.asarray((new - old) * np.log(new / old))
