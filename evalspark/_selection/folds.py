"""Every fold of a split as one extra column, so that all fits can share a scan."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType

from evalspark import splits
from evalspark._core.errors import counted
from evalspark._kernels.fitting import TESTED
from evalspark._selection.fits import EVERYTHING
from evalspark._selection.names import FOLD, unused
from evalspark._spark.columns import column, find_field
from evalspark.splits._keys import SPAN, salt
from evalspark.splits._plans import TEST, VALIDATION
from evalspark.splits._spark.folds import SparkFolds
from evalspark.splits._spark.keys import SparkKey


class FoldRoles:
    """A row's role in a fold is its number of copies in train, or TESTED, or 0 where it is unused.

    `frame` is the data plus FOLD. Where each row is tested once and trains otherwise, as in plain k-fold, FOLD is just
    the number of the fold that tests it. Otherwise it is an array with the splitter's role for each fold.

    With `validate`, a holdout's validation part is the one that is tested, and its test part stays `untouched`.
    """

    def __init__(self, data: DataFrame, splitter: splits.Splitter, validate: bool = False) -> None:
        self._splitter, self._data, self._key = splitter, data, SparkKey(data, splitter.key)
        folds = splitter.split(data)
        assert isinstance(folds, SparkFolds)
        self.names, self.description = folds.names, repr(splitter)
        self.resamples = isinstance(splitter, splits.Bootstrap)
        self.leaves_one_out = isinstance(splitter, splits.LeaveOneOut)
        self.horizon = folds._horizon
        numbered = folds._numbers(FOLD)
        self._numbered = numbered is not None
        self.frame = folds._roles(FOLD) if numbered is None else numbered

        self.notes = [f"Skipped {name}, which has {why}." for name, why in list(folds.skipped.items())[:3]]
        if len(folds.skipped) > 3:
            self.notes.append(f"Skipped {counted(len(folds.skipped) - 3, 'more window')}.")
        self._tested, self.untouched = TEST, None
        if getattr(splitter, "validation_fraction", 0) and validate:
            self._tested, self.untouched = VALIDATION, folds[0].test if len(folds) == 1 else None
            self.notes.append("Candidates were scored on the validation part.")
        elif getattr(splitter, "validation_fraction", 0):
            self.notes.append("The validation part was not used.")

        self.independent, tests_rows_again = self._overlap(folds)
        self.cluster: str | None = None
        """Where rows are tested more than once, a column of `frame` that tells which are the same."""
        if tests_rows_again and self._key.named and len(self._key.fields) == 1:
            self.cluster = self._key.fields[0].name
        elif tests_rows_again:
            self.cluster = unused("_split_key", data.columns)
            self.frame = self.frame.withColumn(self.cluster, self._key.fingerprint)

    def _overlap(self, folds: splits.Folds) -> tuple[float, bool]:
        """How many separate test sets the folds are worth, and whether a row can be tested twice."""
        splitter, count = self._splitter, len(folds)
        worth = float(splitter.k if isinstance(splitter, splits.KFold) else count)
        if isinstance(splitter, splits.Holdout):
            tested_share = splitter.test_fraction if self._tested == TEST else splitter.validation_fraction
            return min(1 / tested_share, count), count > 1
        if isinstance(splitter, splits.Bootstrap):
            # A round leaves 1/e of the keys out of its bag.
            return min(math.e, count), count > 1
        if isinstance(splitter, splits.MovingWindow) and splitter.step is not None:
            # A window counts for the share of its test period that the one before did not cover.
            worth, covered = 0.0, -math.inf
            for fold in folds:
                start, end = (datetime.fromisoformat(fold.details[f"test_{at}"]).timestamp() for at in ("start", "end"))
                worth, covered = worth + (end - max(start, covered)) / (end - start), end
        return worth, worth < count

    def role(self, fold: int) -> Column:
        if fold == EVERYTHING:
            return F.lit(1) if self.untouched is None else (F.col(FOLD)[0] != TEST).cast("int")
        if self._numbered:
            return F.when(F.col(FOLD) == fold, TESTED).otherwise(1)
        role = F.col(FOLD)[fold]
        return F.when(role == self._tested, TESTED).otherwise(F.greatest(role, F.lit(0)))

    def tested_in(self) -> Column:
        """An array of the numbers of the folds that test the row."""
        if self._numbered:
            return F.array(FOLD)
        numbers = F.transform(FOLD, lambda role, number: F.when(role == self._tested, number))
        return F.filter(numbers, lambda number: number.isNotNull())

    def packed(self) -> Column:
        """The FOLD column in few bytes, for `roles` to read on the driver."""
        return F.col(FOLD) if self._numbered else F.col(FOLD).cast("array<tinyint>")

    @property
    def bytes_per_row(self) -> int:
        return 4 if self._numbered else len(self.names)

    def roles(self, packed: NDArray[Any], fold: int) -> NDArray[Any]:
        """As `role`, from the flattened values of `packed`."""
        if self._numbered:
            return np.where(packed == fold, TESTED, 1)
        role = packed.reshape(-1, len(self.names))[:, max(fold, 0)]
        if fold == EVERYTHING:
            return np.ones_like(role) if self.untouched is None else (role != TEST).astype(np.int8)
        return np.where(role == self._tested, TESTED, np.maximum(role, 0))

    def share(self, seed: int) -> Column:
        """Uniform on [0, 1) and the same for all rows of a key, so smaller samples nest inside larger ones."""
        return self._key.draw(salt("learning curve", seed)) / SPAN

    def row_order(self, content: Sequence[str]) -> list[Column]:
        """Time, then key, then a hash of the `content` columns: an order that no partitioning can change."""
        fields = list(self._key.fields) if self._key.named else []
        if time := getattr(self._splitter, "time", None):
            fields.insert(0, find_field(self._data, time, "time"))
        leading = [column(field.name) for field in fields if isinstance(field.dataType, AtomicType)]
        return [*leading, SparkKey(self._data, list(content)).fingerprint]
