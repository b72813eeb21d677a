"""Folds of a frame in memory. A fold is its rows' positions, and copies those rows only when asked for them."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalspark._core.frames import take_rows, with_column
from evalspark.splits._folds import Fold, Folds
from evalspark.splits._keys import Integers
from evalspark.splits._local.keys import LocalKey, position
from evalspark.splits._local.times import LocalTimes
from evalspark.splits._plans import (
    POISSON_CUTS,
    TEST,
    VALIDATION,
    BootstrapPlan,
    CellDeal,
    Deal,
    LastRowsPlan,
    PartsPlan,
    ShareDeal,
)
from evalspark.splits._windows import WindowPlan

Roles = NDArray[np.int8]


class LocalFold(Fold):
    def __init__(self, name: str, frame: Any, roles: Callable[[], Roles], details: Mapping[str, Any]) -> None:
        # A Fold is frozen.
        vars(self).update(name=name, details=details)
        self._frame, self._find_roles = frame, roles

    @cached_property
    def _roles(self) -> Roles:
        return self._find_roles()

    @cached_property
    def train_positions(self) -> Integers:
        """In ascending order. A bootstrap repeats a position for each copy of its row."""
        positions = np.flatnonzero(self._roles > 0)
        return np.repeat(positions, self._roles[positions]) if self._roles.max() > 1 else positions

    @cached_property
    def test_positions(self) -> Integers:
        return np.flatnonzero(self._roles == TEST)

    @cached_property
    def validation_positions(self) -> Integers | None:
        positions = np.flatnonzero(self._roles == VALIDATION)
        return positions if len(positions) else None

    @cached_property
    def train(self) -> Any:
        return take_rows(self._frame, self.train_positions)

    @cached_property
    def test(self) -> Any:
        return take_rows(self._frame, self.test_positions)

    @cached_property
    def validation(self) -> Any:
        return None if self.validation_positions is None else take_rows(self._frame, self.validation_positions)


class LocalFolds(Folds):
    def __init__(self, frame: Any, names: Sequence[str], skipped: Mapping[str, str] | None = None) -> None:
        super().__init__(names, skipped)
        self._frame = frame

    def _fold(self, index: int) -> LocalFold:
        return LocalFold(self.names[index], self._frame, partial(self._roles, index), self._details(index))

    @abstractmethod
    def _roles(self, index: int) -> Roles:
        """Every row's role in the fold with this index."""

    def _details(self, index: int) -> Mapping[str, Any]:
        return {}

    def _sizes(self) -> list[dict[str, int]]:
        folds = map(self._roles, range(len(self)))
        counts = ((roles[roles > 0].sum(), (roles == VALIDATION).sum(), (roles == TEST).sum()) for roles in folds)
        return [dict(zip(("train", "validation", "test"), map(int, own), strict=True)) for own in counts]


class LocalPartsFolds(LocalFolds):
    def __init__(self, frame: Any, key: LocalKey, plan: PartsPlan) -> None:
        super().__init__(frame, plan.names)
        self._key, self._plan = key, plan
        self._last_dealt: tuple[int, Integers] | None = None

    def _details(self, index: int) -> Mapping[str, Any]:
        return self._plan.details[index] if self._plan.details else {}

    def _roles(self, index: int) -> Roles:
        repeat, tested, validated = self._plan.locate(index)
        parts = self._parts(repeat)
        roles = np.where(parts == tested, np.int8(TEST), np.int8(1))
        return roles if validated is None else np.where(parts == validated, np.int8(VALIDATION), roles)

    def _numbers(self, name: str) -> Any:
        if len(self._plan.deals) > 1 or not self._plan.rotates:
            return None
        return with_column(self._frame, name, self._parts(0).astype(np.int32))

    def _parts(self, repeat: int) -> Integers:
        # A repeat's folds are usually read one after another. Keeping every repeat would take too much memory.
        dealt = self._last_dealt
        if dealt is None or dealt[0] != repeat:
            dealt = self._last_dealt = repeat, self._deal(self._plan.deals[repeat]).astype(np.int16)
        return dealt[1]

    def _deal(self, deal: Deal) -> Integers:
        if isinstance(deal, CellDeal):
            listed = pd.Index(np.array(list(deal.part_of), np.int64)).get_indexer(self._key.cells(deal.cells))
            return np.array(list(deal.part_of.values()), np.int64)[np.asarray(listed, np.int64)]
        draws = self._key.draws(deal.salted, deal.repeat)
        if isinstance(deal, ShareDeal):
            return position(draws, deal.cuts)
        parts, classes = np.empty(len(draws), np.int64), self._key.classes(deal.strata)
        for label, ranges in groupby(deal.ranges, key=lambda each: each[0]):
            _, lows, _, taken_by = zip(*ranges, strict=True)
            parts[classes[label]] = np.take(taken_by, position(draws[classes[label]], lows[1:]))
        return parts


class LocalBootstrapFolds(LocalFolds):
    def __init__(self, frame: Any, key: LocalKey, plan: BootstrapPlan) -> None:
        super().__init__(frame, plan.names)
        self._key, self._salted = key, plan.salted

    def _roles(self, index: int) -> Roles:
        copies = position(self._key.draws(self._salted, index), POISSON_CUTS)
        return np.where(copies == 0, TEST, copies).astype(np.int8)


class LocalLastRowsFolds(LocalFolds):
    def __init__(self, frame: Any, tested: NDArray[np.bool_], plan: LastRowsPlan) -> None:
        super().__init__(frame, plan.names)
        self._tested = tested

    def _roles(self, index: int) -> Roles:
        return np.where(self._tested, np.int8(TEST), np.int8(1))


class LocalWindowFolds(LocalFolds):
    def __init__(self, frame: Any, key: LocalKey | None, time: LocalTimes, plan: WindowPlan) -> None:
        super().__init__(frame, plan.names, plan.skipped)
        self._time, self._plan, self._slots = time, plan, time.passed(plan.cuts)
        self._keys = pd.factorize(key.fingerprints)[0] if key else None

    def _details(self, index: int) -> Mapping[str, Any]:
        return self._plan.windows[index].details()

    def _roles(self, index: int) -> Roles:
        train_start, train_end, test_start, test_end = self._plan.slot_ranges[index]
        trained = (train_start <= self._slots) & (self._slots < train_end)
        tested = (test_start <= self._slots) & (self._slots < test_end)
        if self._keys is not None:
            trained &= ~np.isin(self._keys, self._keys[tested])
        return np.where(tested, np.int8(TEST), trained.astype(np.int8))

    def _horizon(self, index: int) -> Integers:
        """The step after this moving window's cut-off that holds each row, from 1. It means something for test rows."""
        return self._time.passed(self._plan.windows[index].step_starts())
