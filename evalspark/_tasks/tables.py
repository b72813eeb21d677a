"""The tables that a task adds to a result. Each is a dict of columns, of which the first is `slice`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evalspark._kernels.spec import Array

Tables = dict[str, dict[str, Array]]
ShareInterval = Callable[[Array, Array], tuple[Array, Array]]
"""Takes a share that was observed in each slice's bins and the bins' shares of the weight, and gives its bounds."""


def flattened(keep: Array, **columns: Any) -> dict[str, Array]:
    """The kept entries of values that broadcast to the shape of `keep`, whose first axis is the slice."""
    arrays = {name: np.array(value, object) if isinstance(value, str) else value for name, value in columns.items()}
    return {"slice": np.nonzero(keep)[0], **{name: np.broadcast_to(v, keep.shape)[keep] for name, v in arrays.items()}}
