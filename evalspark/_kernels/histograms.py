"""The second scan's sums for regression charts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from evalspark._kernels.rows import Rows
from evalspark._kernels.slicing import Slicing
from evalspark._kernels.spec import Array
from evalspark._kernels.totals import Totals

MOST_CHARTED_SLICES = 200


@dataclass(frozen=True)
class Grid:
    """`bins` bins of width `step` from `start`, and one more on each side for all that lies outside."""

    start: float
    step: float
    bins: int

    @property
    def width(self) -> int:
        return self.bins + 2

    def locate(self, values: Array) -> Array:
        # The nudge keeps a value such as 0.3, which is a hair under 3 steps of 0.1, in the bin that it names.
        positions: Array = np.clip((values - self.start) / self.step + (1 + 1e-9), 0, self.bins + 1).astype(np.intp)
        return positions


def add_histograms(totals: Totals, rows: Rows, amounts: Grid, errors: Grid) -> None:
    slicings = rows.slicings if rows.slicings[0].slices <= MOST_CHARTED_SLICES else [Slicing(None, 1, rows.size)]
    label_bins = amounts.locate(rows.label)
    for model, prediction in enumerate(rows.predictions):
        error = prediction - rows.label
        parts = {
            "density": (label_bins * amounts.width + amounts.locate(prediction), amounts.width**2, rows.weight),
            "residuals": (errors.locate(error), errors.width, rows.weight),
            "error": (label_bins, amounts.width, rows.weighted(error)),
            "absolute": (label_bins, amounts.width, rows.weighted(np.abs(error))),
            "squared": (label_bins, amounts.width, rows.weighted(np.square(error))),
        }
        for name, part in parts.items():
            totals["sums"][model, "chart", name] = np.sum([slicing.sum_by(*part) for slicing in slicings], axis=0)
