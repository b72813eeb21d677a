"""What train and test have in common, for tables in memory."""

import numpy as np
import pandas as pd
import pyarrow as pa

from evalspark._kernels.arrow import floats, joined, null_mask
from evalspark.splits._local.fingerprints import plain
from evalspark.splits._local.keys import LocalKey
from evalspark.splits._local.times import time_ranks
from evalspark.splits._questions import Overlap, Unit


def overlap(train: pa.Table, test: pa.Table, unit: Unit) -> Overlap:
    """Among the rows that fit in memory, two fingerprints are all but certain not to meet by chance."""
    keys = [LocalKey(side, side.column_names) for side in _sides(train, test, unit)]
    sides = [key.fingerprints[~key.missing] if unit.skips_missing else key.fingerprints for key in keys]
    codes, distinct = pd.factorize(np.concatenate(sides))
    return Overlap.of(*(np.bincount(own, minlength=len(distinct)) for own in np.split(codes, [len(sides[0])])))


def later_within_keys(train: pa.Table, test: pa.Table, key: Unit, time: Unit) -> int:
    trained, tested = (LocalKey(side, side.column_names) for side in _sides(train, test, key))
    times = pa.concat_tables(_sides(train, test, time), promote_options="permissive")
    ours, theirs = np.split(time_ranks(joined(times[0]), times.column_names[0]), [len(train)])
    first_tested = pd.Series(theirs).groupby(tested.fingerprints).min().reindex(trained.fingerprints)
    return int(np.count_nonzero((ours > first_tested.to_numpy()) & ~trained.missing))


def _sides(train: pa.Table, test: pa.Table, unit: Unit) -> list[pa.Table]:
    """The unit's columns on each side, under train's names."""
    pairs = [_matched(plain(joined(train[ours])), plain(joined(test[theirs]))) for ours, theirs in unit.columns.items()]
    return [pa.table(list(columns), list(unit.columns)) for columns in zip(*pairs, strict=True)]


def _matched(*sides: pa.Array) -> list[pa.Array]:
    """One column on both sides, with its numbers widened to a common type as Spark's union does."""
    kinds = [values.type for values in sides]
    if any(map(pa.types.is_floating, kinds)):
        return [pa.array(floats(values), mask=null_mask(values)) for values in sides]
    if any(map(pa.types.is_decimal, kinds)):
        return [values.cast(pa.decimal128(38, max(getattr(kind, "scale", 0) for kind in kinds))) for values in sides]
    if all(pa.types.is_timestamp(kind) and kind.tz for kind in kinds):
        return [values.cast(pa.timestamp(values.type.unit, "UTC")) for values in sides]
    return [
        pa.nulls(len(values), other) if values.type == pa.null() else values
        for values, other in zip(sides, kinds[::-1], strict=True)
    ]
