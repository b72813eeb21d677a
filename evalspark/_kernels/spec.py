"""What the executors are told about the projected table, and the limits that keep their memory bounded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
SliceKey = tuple[Any, ...]
"""The slicing's position in `Spec.slicings`, then one value for each of its columns."""

MAX_SLICES = 50_000
MAX_CLASSES = 10_000
MAX_CELLS = 4_000_000

CUSTOM = "custom "
"""Starts the name of a custom metric's per-row value, so that it cannot be taken for one of the engine's own."""


class Refusal(Exception):
    """The data cannot be evaluated. The driver raises the text as an InputError."""


@dataclass(frozen=True)
class Sizes:
    """How work is cut up. These affect speed and memory, never an answer."""

    survey_rows: int = 1 << 18
    chunk_rows: int = 1 << 21
    chunk_bytes: int = 48 << 20
    range_rows: int = 1 << 21
    samples_per_range: int = 64

    @property
    def sample_rate(self) -> float:
        return min(1.0, self.samples_per_range / self.range_rows)


@dataclass(frozen=True)
class Model:
    """One model's columns. `scores` is one column of numbers or arrays, or a column of numbers for each class."""

    scores: tuple[str, ...]
    prediction: str | None
    threshold: float
    custom: dict[str, str]


@dataclass(frozen=True)
class Spec:
    """Columns go by their projected names: `label`, `weight`, `cluster` and those given here."""

    task: str
    models: tuple[Model, ...]
    """The champion comes first."""
    slicings: tuple[tuple[str, ...], ...]
    """The columns of each way to slice. No columns means all rows, and then comes first."""
    names: dict[str, str]
    """The user's name for each projected column."""
    positive: Any
    positive_index: int
    """Where the positive class is in a binary score of two elements."""
    classes: tuple[Any, ...] | None
    sizes: Sizes


@dataclass(frozen=True)
class Needs:
    """The summaries that the chosen metrics are computed from."""

    losses: tuple[str, ...] = ()
    """Per-row quantities whose weighted means are wanted."""
    moments: tuple[str, ...] = ()
    ranks: tuple[str, ...] = ()
    medians: bool = False
    calibration: bool = False
    charts: bool = False
    intervals: bool = False

    def second_scan(self, task: str) -> bool:
        return bool(self.ranks) or self.medians or self.intervals or (self.charts and task == "regression")
