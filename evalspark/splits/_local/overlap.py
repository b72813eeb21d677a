"""What train and test have in common, for tables in memory."""

import numpy as np
import pandas as pd
import pyarrow as pa

from evalspark._kernels.arrow import floats, joined, null_mask
from evalspark.splits._local.fingerprints import plain
from evalspark.splits._local.keys import LocalKey
from evalspark.splits._questions import Overlap, Unit


def overlap(train: pa.Table, test: pa.Table, unit: Unit) -> Overlap:
    """Among the rows that fit in memory, two fingerprints are all but certain not to meet by chance."""
    pairs = [_matched(plain(joined(train[ours])), plain(joined(test[theirs]))) for ours, theirs in unit.columns.items()]
    names, sides = list(unit.columns), []
    for columns in zip(*pairs, strict=True):
        key = LocalKey(pa.table(list(columns), names), names)
        sides.append(key.fingerprints[~key.missing] if unit.skips_missing else key.fingerprints)
    codes, distinct = pd.factorize(np.concatenate(sides))
    return Overlap.of(*(np.bincount(own, minlength=len(distinct)) for own in np.split(codes, [len(sides[0])])))


def _matched(*sides: pa.Array) -> list[pa.Array]:
    """One column on both sides, with its numbers widened to a common type as Spark's union does."""
    kinds = [values.type for values in sides]
    if any(map(pa.types.is_floating, kinds)):
        return [pa.array(floats(values), mask=null_mask(values)) for values in sides]
    if any(map(pa.types.is_decimal, kinds)):
        return [values.cast(pa.decimal128(38, max(getattr(kind, "scale", 0) for kind in kinds))) for values in sides]
    return [
        pa.nulls(len(values), other) if values.type == pa.null() else values
        for values, other in zip(sides, kinds[::-1], strict=True)
    ]
