"""What the driver tells the second scan, having seen the first."""

from __future__ import annotations

from dataclasses import dataclass, field

from evalspark._kernels.histograms import Grid
from evalspark._kernels.runs import Track
from evalspark._kernels.spec import Array, Needs, SliceKey, Spec
from evalspark._kernels.spread import Centres


@dataclass(frozen=True)
class Plan:
    spec: Spec
    needs: Needs
    slices: list[SliceKey]
    tracks: list[Track]
    buckets: list[int]
    """The task that merges each range."""
    chunk_rows: int
    classes: int = 1
    """How many sources each model has."""
    with_survey: bool = False
    """Whether this scan also does the first one's work, because only a sample came before it."""
    weight_scale: float = 1.0
    """A power of two that brings weights near one, so that their squares neither overflow nor vanish."""
    groups: int = 0
    """How many groups clusters are hashed into. Zero for independent rows."""
    homes: int = 0
    """How many tasks join placements back to their rows. Zero where no row's placements need to meet."""
    centres: Centres = field(default_factory=dict)
    curve_points: Array | None = None
    """For each slice, the points to keep for each class. Zero keeps them all."""
    score_edges: list[Array] = field(default_factory=list)
    grids: tuple[Grid, Grid] | None = None

    @property
    def squares(self) -> bool:
        """Whether variances come from the squared influences of single rows."""
        return self.needs.intervals and not self.groups

    @property
    def lane_shape(self) -> tuple[int, int, int]:
        return len(self.spec.models), self.classes, len(self.slices)
