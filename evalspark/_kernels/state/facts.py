"""Counts over the whole table, from which the driver judges whether the data is fit."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evalspark._kernels.spec import MAX_CLASSES, Array, Refusal
from evalspark._kernels.state.base import State
from evalspark._kernels.wire import travels


@travels
@dataclass
class Checksum(State):
    total: float
    size: float
    """The sum of the terms' sizes, to which the rounding in `total` is proportional."""

    def differs_from(self, other: Checksum) -> bool:
        return abs(self.total - other.total) > 1e-12 * self.size


@travels
@dataclass
class ListProfile(State):
    """What a column of arrays holds. It tells lists of items from arrays that have a flag or a grade for each item."""

    types: Counter[str]
    """The number of items that are "text", and that are "numbers"."""
    lengths: Counter[int]
    """The number of arrays of each length but 0."""
    unaligned: int
    """The rows in which the label's array and the prediction's differ in length."""
    small: Counter[int] = field(default_factory=Counter)
    """How often each of the small whole numbers that grades take is found."""
    first: Counter[int] = field(default_factory=Counter)
    """How often it starts an array, in a column whose order should mean nothing."""
    repeated: Counter[int] = field(default_factory=Counter)
    """In how many arrays it is found twice. These three are complete only for flags, and for arrays with a shape."""

    @property
    def holds_only_flags(self) -> bool:
        return self.small[0] + self.small[1] == self.types.total()

    @property
    def has_shape(self) -> bool:
        """Whether the arrays have lengths that would give each position a meaning."""
        return len(self.lengths) == 1 or not self.unaligned


@travels
@dataclass
class Facts(State):
    """The counts are of rows."""

    invalid: dict[str, Counter[str]] = field(default_factory=dict)
    """By column and cause."""
    invalid_by_model: Counter[int] = field(default_factory=Counter)
    class_values: dict[str, Counter[Any]] = field(default_factory=dict)
    """By column: every value in a binary task, and in a multiclass one those that are not among its classes."""
    widths: dict[str, Counter[int]] = field(default_factory=dict)
    """By score column, for scores that have a number for each class."""
    lists: dict[str, ListProfile] = field(default_factory=dict)
    """By column, for labels and predictions that are arrays of items."""
    not_probabilities: Counter[int] = field(default_factory=Counter)
    far_from_probabilities: Counter[int] = field(default_factory=Counter)
    """By model, the rows with a score outside 0 to 1, and those with one well outside."""
    tallies: Counter[str] = field(default_factory=Counter)
    """Whatever a task's reducer counts for the task's own checks and remarks."""
    checksums: dict[str, Checksum] = field(default_factory=dict)
    null_clusters: int = 0
    kept_rows: int = 0
    """The valid ones that have some weight."""
    paired_rows: int = 0

    def same_rows_as(self, other: Facts) -> bool:
        return (
            (self.invalid, self.class_values, self.widths) == (other.invalid, other.class_values, other.widths)
            and self.checksums.keys() == other.checksums.keys()
            and not any(mine.differs_from(other.checksums[name]) for name, mine in self.checksums.items())
        )


def require_one_width(widths: list[int]) -> None:
    if len(widths) > 1 or widths == [0]:
        found = " and ".join(map(str, sorted(widths)[:5]))
        raise Refusal(
            f"The scores have {found} values a row. Every row needs one value for each class: pad the others with 0."
        )


def require_few_classes(count: int, subject: str) -> None:
    if count > MAX_CLASSES:
        raise Refusal(
            f"{subject} more than {MAX_CLASSES:,} distinct values, which is the limit on classes. If they are "
            "probabilities, pass the column as score; if they are amounts, use task='regression'."
        )


def marks_of(values: Iterable[Any]) -> Array:
    """A number from 1 to 2 that depends only on the value."""
    return np.array([zlib.crc32(ascii(value).encode()) / 2**32 + 1 for value in values])
