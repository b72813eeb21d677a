"""Folds made by dealing every row into one of a few numbered parts, once for each repeat."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from evalspark.splits._folds import TEST, VALIDATION, Fold, Folds, for_each

Deal = Callable[[DataFrame, int], tuple[DataFrame, Column]]
"""From a frame and a repeat, the frame with any working columns added, and each row's part."""


class RotatingFolds(Folds):
    """Each part is the test set in turn."""

    def __init__(
        self, data: DataFrame, deal: Deal, parts: int, repeats: int = 1, details: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        prefixes = [f"repeat_{repeat}_" for repeat in range(repeats)] if repeats > 1 else [""]
        super().__init__(data, [f"{prefix}fold_{part}" for prefix in prefixes for part in range(parts)])
        self._deal, self._parts, self._repeats, self._details = deal, parts, repeats, details

    def _fold(self, index: int) -> Fold:
        repeat, tested = divmod(index, self._parts)
        frame, part = self._deal(self._data, repeat)
        train, test = (self._restore(frame.where(rows)) for rows in (part != tested, part == tested))
        return Fold(self.names[index], train, test, details=self._details[index] if self._details else {})

    def _roles(self, name: str) -> DataFrame:
        frame, parts = _deal_all(self._data, self._deal, self._repeats)

        def roles(part: Column) -> Column:
            return for_each(self._parts, lambda tested: F.when(part == tested, TEST).otherwise(1))

        return self._restore(frame, F.flatten(F.transform(parts, roles)).alias(name))

    def _numbers(self, name: str) -> DataFrame | None:
        if self._repeats > 1:
            return None
        frame, part = self._deal(self._data, 0)
        return self._restore(frame, part.alias(name))


class HoldoutFolds(Folds):
    """Part 0 is the test set, the last part trains, and any between them validates."""

    def __init__(self, data: DataFrame, deal: Deal, parts: int, repeats: int) -> None:
        super().__init__(data, [f"repeat_{repeat}" for repeat in range(repeats)] if repeats > 1 else ["holdout"])
        self._deal, self._parts = deal, parts

    def _fold(self, index: int) -> Fold:
        frame, part = self._deal(self._data, index)
        test, *validation, train = (self._restore(frame.where(part == each)) for each in range(self._parts))
        return Fold(self.names[index], train, test, validation[0] if validation else None)

    def _roles(self, name: str) -> DataFrame:
        frame, parts = _deal_all(self._data, self._deal, len(self))

        def role(part: Column) -> Column:
            return F.when(part == 0, TEST).when(part == self._parts - 1, 1).otherwise(VALIDATION)

        return self._restore(frame, F.transform(parts, role).alias(name))


def _deal_all(frame: DataFrame, deal: Deal, repeats: int) -> tuple[DataFrame, Column]:
    parts = []
    for repeat in range(repeats):
        frame, part = deal(frame, repeat)
        parts.append(part)
    return frame, F.array(*parts)


def with_repeats(frame: DataFrame, repeats: int) -> DataFrame:
    """Each row once for each value of a new column `repeat`, so that all repeats share a scan."""
    return frame.withColumn("repeat", F.explode(F.sequence(F.lit(0), F.lit(repeats - 1))) if repeats > 1 else F.lit(0))
