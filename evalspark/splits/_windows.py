"""The plan of a split by time."""

from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import accumulate, count
from zoneinfo import ZoneInfo

from evalspark._core.calendar import Duration, epoch_micros, shift


@dataclass(frozen=True)
class Periods:
    """Periods of one `unit` from a window's cut-off, which is `origin` moved by `to_cutoff`."""

    origin: datetime
    to_cutoff: tuple[Duration, ...]
    unit: Duration

    def starts(self, end: datetime) -> Iterator[datetime]:
        for index in count():
            # From the origin, as the window's bounds are, so that a short month does not pull later steps forward.
            start = shift(self.origin, *self.to_cutoff, self.unit * index)
            if epoch_micros(start) >= epoch_micros(end):
                return
            yield start


@dataclass(frozen=True)
class TimeWindow:
    """Two half-open periods. None leaves a side open."""

    name: str
    train_start: datetime | None
    train_end: datetime
    test_start: datetime
    test_end: datetime | None
    steps: Periods | None = None

    @property
    def bounds(self) -> tuple[datetime | None, ...]:
        return self.train_start, self.train_end, self.test_start, self.test_end

    def step_starts(self) -> list[datetime]:
        """When each step after the cut-off starts. Only moving windows have steps."""
        return list(self.steps.starts(self.test_end)) if self.steps and self.test_end else []

    def details(self) -> dict[str, str | None]:
        names = ("train_start", "train_end", "test_start", "test_end")
        return {name: bound.isoformat() if bound else None for name, bound in zip(names, self.bounds, strict=True)}


@dataclass(frozen=True)
class WindowPlan:
    """Windows on the column `time`. If it is `keyed`, train loses every key that is in test.

    Time is cut into slots at every window's bounds, so that one scan can speak for all the windows. A row's *slot* is
    the number of `cuts` at or before its time.
    """

    time: str
    zone: ZoneInfo
    keyed: bool
    windows: Sequence[TimeWindow]
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [window.name for window in self.windows]

    @cached_property
    def cuts(self) -> list[datetime]:
        bounds = {epoch_micros(bound): bound for window in self.windows for bound in window.bounds if bound}
        return [bounds[micros] for micros in sorted(bounds)]

    @cached_property
    def slot_ranges(self) -> list[list[int]]:
        """For each window, the slots at which train starts and ends, and test starts and ends."""
        order = [epoch_micros(cut) for cut in self.cuts]

        def slot_from(bound: datetime | None, if_open: int) -> int:
            return bisect_right(order, epoch_micros(bound)) if bound else if_open

        return [list(map(slot_from, window.bounds, (0, 0, 0, len(order) + 1))) for window in self.windows]

    def empty_sides(self, sizes: Sequence[int], trainable: Container[int]) -> dict[str, str]:
        """Why each window that has an empty side has one, given the rows in each slot."""
        reasons, before = {}, [0, *accumulate(sizes)]
        for index, (window, ends) in enumerate(zip(self.windows, self.slot_ranges, strict=True)):
            train_start, train_end, test_start, test_end = (before[slot] for slot in ends)
            if test_start == test_end:
                reasons[window.name] = f"no test rows {_period(window.test_start, window.test_end)}"
            elif train_start == train_end:
                reasons[window.name] = f"no train rows {_period(window.train_start, window.train_end)}"
            elif index not in trainable:
                reasons[window.name] = "no train rows once the keys that are in test are removed"
        return reasons


def _period(start: datetime | None, end: datetime | None) -> str:
    return " and ".join(f"{word} {bound.isoformat()}" for word, bound in (("from", start), ("before", end)) if bound)
