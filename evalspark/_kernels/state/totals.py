"""All the state of a scan."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evalspark._kernels.slicing import check_slice_count
from evalspark._kernels.spec import MAX_CELLS, MAX_SLICES, Array, Refusal, SliceKey, Spec
from evalspark._kernels.state.base import Moves, State, merged, moved
from evalspark._kernels.state.cells import Cells, UnitCells
from evalspark._kernels.state.facts import Facts, require_few_classes, require_one_width
from evalspark._kernels.state.sums import Influences, LossSums, Sample
from evalspark._kernels.wire import travels


@travels
@dataclass
class ModelTotals(State):
    states: dict[str, State] = field(default_factory=dict)
    """That of each aggregator, by its name."""
    # From the first scan
    losses: dict[str, LossSums] = field(default_factory=dict)
    cells: Cells | None = None
    # From the second
    influences: dict[str, Influences] = field(default_factory=dict)
    unit_cells: UnitCells | None = None


@travels
@dataclass
class Totals(State):
    slices: list[SliceKey] = field(default_factory=list)
    """What the first axis of every array stands for. Empty where the driver has already numbered the slices."""
    classes: list[Any] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    rows: Array | None = None
    """The valid ones, those of zero weight included. None until a row has been seen."""
    dropped: Array | None = None
    stored_rows: Array | None = None
    """The valid rows as they are stored, where each stands for several."""
    weight: Array | None = None
    """None until a valid row with some weight has been seen."""
    models: dict[int, ModelTotals] = field(default_factory=dict)
    sample: Sample | None = None
    unit_weights: Influences | None = None
    """The weights summed as influences are, which gives the effective number of rows or clusters."""
    attribution: dict[str, Array] = field(default_factory=dict)
    """Under the names that `ModelTotals.influences` has."""

    def model(self, position: int) -> ModelTotals:
        return self.models.setdefault(position, ModelTotals())

    def merged(self, other: Totals) -> Totals:
        slices = list(dict.fromkeys(self.slices + other.slices))
        classes = list(dict.fromkeys(self.classes + other.classes))
        mine, theirs = (each.renumbered(slices, classes)._sums() for each in (self, other))
        return Totals(slices, classes, **merged(mine, theirs))

    def renumbered(self, slices: list[SliceKey], classes: list[Any]) -> Totals:
        """The same totals over these slices and classes, which include its own."""
        if self.slices == slices and self.classes == classes:
            return self
        moves = Moves(_positions(self.slices, slices), _positions(self.classes, classes), len(slices))
        return Totals(slices, classes, **moved(self._sums(), moves))

    def has_same_rows_as(self, other: Totals) -> bool:
        """Both must number their slices alike."""
        counts = [(self.rows, other.rows), (self.dropped, other.dropped)]
        return all(np.array_equal(*pair) for pair in counts) and self.facts.same_rows_as(other.facts)  # type: ignore[arg-type]

    def _sums(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("slices", "classes")}


def _positions(old: list[Any], new: list[Any]) -> Array:
    position = {key: index for index, key in enumerate(new)}
    return np.array([position[key] for key in old], np.int32)


def merged_within_limits(a: Totals, b: Totals, spec: Spec) -> Totals:
    """Raises Refusal once the result passes a limit."""
    for widths in merged(a.facts.widths, b.facts.widths).values():
        require_one_width(list(widths))
    totals = a.merged(b)
    if len(totals.slices) > MAX_SLICES:
        [(largest, _)] = Counter(key[0] for key in totals.slices).most_common(1)
        check_slice_count(len(totals.slices), spec.slicings[largest], spec)
    values = sum(len(each) for each in totals.facts.class_values.values())
    require_few_classes(values, "The labels and predictions have")
    if totals.models and (cells := next(iter(totals.models.values())).cells):
        cells.require_few(len(totals.classes))
    tables = [table for model in totals.models.values() for table in (model.cells, model.unit_cells) if table]
    if sum(len(table.slice) for table in tables) > MAX_CELLS:
        raise Refusal(
            f"The confusion counts for these classes, slices and models have more than {MAX_CELLS:,} cells in use, "
            "which is the limit. Use fewer slices or models in one call, or leave out intervals."
        )
    return totals
