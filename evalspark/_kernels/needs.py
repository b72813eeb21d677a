"""What the scans must collect for the chosen metrics."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from evalspark._kernels.losses import Loss
from evalspark._kernels.ranks.statistics import RankStatistic
from evalspark._kernels.reducers.reducer import Reducer
from evalspark._kernels.spec import Array, Spec


@dataclass(frozen=True)
class LabelMoments:
    """The mean and variance of a function of the label, with the weights multiplied by another if it is given."""

    name: str
    values: Callable[[Array], Array] = field(compare=False)
    emphasis: Callable[[Array], Array] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Needs:
    """Metrics that need the same thing share the work: `a | b` has each need once."""

    losses: tuple[Loss, ...] = ()
    means: tuple[Loss, ...] = ()
    """Averaged as losses are, but with no interval."""
    moments: tuple[LabelMoments, ...] = ()
    spans: tuple[Literal["label", "score", "error"], ...] = ()
    """The members of `ModelRows` whose least and greatest values are wanted."""
    ranks: tuple[RankStatistic, ...] = ()
    medians: bool = False
    calibration: bool = False
    calibration_ratio: bool = False
    normalized_entropy: bool = False
    """Each of these two has influences of its own, which only intervals need."""
    curves: bool = False
    """Points of the ROC and precision-recall curves."""
    thresholds: bool = False
    """The ROC hull, the lift and calibration by decile, and the histogram of scores."""
    histograms: bool = False
    """Of the labels and the errors."""
    charts: bool = False
    """Whether these needs include those of the task's charts."""
    intervals: bool = False
    attribution: bool = False
    """Each slice's part in the influences on the metrics of all rows. It needs `intervals` too."""
    checksums: bool = False
    """By which to tell whether two scans saw the same rows."""

    def __or__(self, other: Needs) -> Needs:
        def both(mine: Any, theirs: Any) -> Any:
            return tuple(dict.fromkeys(mine + theirs)) if isinstance(mine, tuple) else mine or theirs

        return Needs(**{name: both(mine, getattr(other, name)) for name, mine in vars(self).items()})

    @property
    def sort(self) -> bool:
        return bool(self.ranks) or self.medians

    @property
    def second_scan(self) -> bool:
        return self.sort or self.intervals or self.histograms


@dataclass(frozen=True)
class Request:
    """All that the first scan is told."""

    spec: Spec
    reducer: Reducer
    needs: Needs
