"""What `find_slices` returns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evalspark._core.ledger import Ledger
from evalspark._results import tables
from evalspark._results.plain_data import from_plain
from evalspark._results.result import Result
from evalspark._results.slices import name_of_slice

if TYPE_CHECKING:
    from evalspark._present.page import Page

_FIGURES = ("value", "rest", "lower", "upper", "p_adjusted")
_COLUMNS = {"slice": object, "rows": np.int64, **dict.fromkeys(_FIGURES, np.float64), "slice_values": object}
_OF_SCORES = {"expected": np.float64, "as_expected": bool}


@dataclass(frozen=True)
class WeakSlice:
    values: dict[str, Any]
    rows: int
    value: float
    rest: float
    lower: float
    upper: float
    p_adjusted: float
    expected: float = np.nan
    as_expected: bool = False

    @property
    def name(self) -> str:
        return name_of_slice(self.values)


@dataclass(frozen=True)
class SearchScope:
    """What was searched, and how."""

    metric: str
    better: str
    overall: float
    rows: int
    unit: str
    """What `rows` counts, in the plural."""
    ledger: Ledger
    columns: list[str]
    edges: dict[str, list[float]]
    depth: int
    min_rows: int
    top: int
    candidates: int
    confidence: float
    weight: str | None
    cluster: list[str]
    engine: str
    title: str | None
    against_scores: bool = False

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(vars(from_plain(SearchScope, _with_ledger(stored))))


def _with_ledger(stored: dict[str, Any]) -> dict[str, Any]:
    """Release 0.2 stored only the valid and the invalid rows."""
    counts = {
        "evaluated": stored["valid_rows"],
        "invalid": stored["dropped"],
        "invalid_by_cause": stored["dropped_by_cause"],
    }
    return {"ledger": counts, **stored}


class WeakSlices(Result, kind="slice search"):
    """The slices in which a model does worse than on the other rows, beyond chance. `notes` lists any cautions."""

    def __init__(self, _scope: SearchScope, _slices: Sequence[WeakSlice], _notes: Sequence[str]) -> None:
        self._scope, self._slices, self.notes = _scope, list(_slices), list(_notes)

    @property
    def table(self) -> pd.DataFrame:
        """slice, rows, value, rest, lower, upper, p_adjusted and slice_values, with the slice that explains most first.

        `rest` is the metric on all other rows. `lower` and `upper` bound `value`. They and `p_adjusted` allow for the
        number of slices that were tried.

        Two more columns follow. `expected` is the value that the model's own probabilities predict for the slice.
        `as_expected` is True where that accounts for the weakness: the rows are hard, and the model knows it. In a
        search by calibration, `value` and `rest` are shares of positives, and `expected` is the mean score.
        """
        columns = {name: [getattr(each, name) for each in self._slices] for name in ("rows", *_FIGURES, *_OF_SCORES)}
        columns["slice"] = [each.name for each in self._slices]
        columns["slice_values"] = [json.dumps(each.values, ensure_ascii=False) for each in self._slices]
        return tables.typed_frame(columns, _COLUMNS | _OF_SCORES)

    @property
    def metric(self) -> str:
        """The name of the metric that was searched by."""
        return self._scope.metric

    @property
    def overall(self) -> float:
        """The metric on all rows."""
        return self._scope.overall

    @property
    def candidates(self) -> int:
        """How many slices were tried."""
        return self._scope.candidates

    @property
    def dropped(self) -> int:
        """How many invalid rows were left out."""
        return self._scope.ledger.invalid

    @property
    def ledger(self) -> pd.DataFrame:
        """What became of the rows, as in an `Evaluation`."""
        return self._scope.ledger.table()

    @property
    def engine(self) -> str:
        """What ran the search: "local" or "spark"."""
        return self._scope.engine

    @property
    def title(self) -> str | None:
        return self._scope.title

    def _contents(self) -> dict[str, Any]:
        ledger = self._scope.ledger
        counts = {
            "valid_rows": ledger.evaluated,
            "dropped": ledger.invalid,
            "dropped_by_cause": ledger.invalid_by_cause,
        }
        return {"slices": self.table, **vars(self._scope), **counts, "notes": self.notes}

    @classmethod
    def _from_dict(cls, document: dict[str, Any]) -> "WeakSlices":
        slices = [
            from_plain(WeakSlice, row | {"values": json.loads(row["slice_values"])}) for row in document["slices"]
        ]
        return cls(from_plain(SearchScope, _with_ledger(document)), slices, document["notes"])

    def _page(self) -> "Page":
        from evalspark._explain.weak.page import page

        return page(self)
