"""How far two histograms differ."""

import numpy as np
from numpy.typing import NDArray


def psi(before: NDArray[np.int64], after: NDArray[np.int64], *, least_share: float = 0.0) -> float:
    """The population stability index. An empty bin counts as half a row, or it would make the sum infinite."""
    old, new = (np.maximum(np.maximum(counts, 0.5) / counts.sum(), least_share) for counts in (before, after))
    return float(np.sum((new - old) * np.log(new / old)))
