"""What `drift` returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from evalspark._core.ledger import Ledger, ledgers_table
from evalspark._core.names import find_name
from evalspark._results.plain_data import from_plain
from evalspark._results.result import Result
from evalspark._results.tables import frame_of_records

if TYPE_CHECKING:
    from evalspark._present.page import Page

NUMBER, TIME, CATEGORY = "number", "time", "category"
_FIGURES = ["psi", "ks", "null_rate", "reference_null_rate", "new_values", "new_value_rate"]


class Bin(NamedTuple):
    """A bin's name, and the rows that each table has in it."""

    name: str
    reference: int
    current: int


@dataclass(frozen=True)
class ColumnDrift:
    """A figure that the column does not have is NaN."""

    column: str
    kind: str
    psi: float = math.nan
    ks: float = math.nan
    null_rate: float = math.nan
    reference_null_rate: float = math.nan
    new_values: float = math.nan
    new_value_rate: float = math.nan
    note: str | None = None
    commonest_new: list[str] = field(default_factory=list)
    bins: list[Bin] = field(default_factory=list)

    @property
    def null_rate_change(self) -> float:
        return self.null_rate - self.reference_null_rate


class Drift(Result, kind="drift"):
    """How far each column has shifted from the reference. `rows` and `reference_rows` are the two tables' sizes.

    >>> found = es.drift({"os": ["ios"] * 8 + ["web"] * 2}, reference={"os": ["ios", "web"] * 50}, columns="os")
    >>> found.distribution("os")
       bin  reference  current
    0  ios        0.5      0.8
    1  web        0.5      0.2
    """

    def __init__(
        self,
        rows: int,
        reference_rows: int,
        shifts: Sequence[ColumnDrift],
        engine: str,
        notes: Sequence[str] = (),
        title: str | None = None,
        ledger: Mapping[str, Ledger] | None = None,
    ) -> None:
        self._ledgers = ledger or {"current": Ledger(evaluated=rows), "reference": Ledger(evaluated=reference_rows)}
        self.rows, self.reference_rows, self.engine = rows, reference_rows, engine
        self.notes, self.title = list(notes), title
        self._shifts = sorted(shifts, key=lambda shift: math.inf if math.isnan(shift.psi) else -shift.psi)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each column, the largest PSI first.

        It has column, kind, psi, ks, null_rate, reference_null_rate, new_values, new_value_rate and note.
        """
        types = {"column": object, "kind": object, **dict.fromkeys(_FIGURES, "float64"), "note": object}
        return frame_of_records([vars(shift) for shift in self._shifts], types)

    @property
    def ledger(self) -> pd.DataFrame:
        """What became of the current rows and of the reference's, as `side`, `step` and `rows`."""
        return ledgers_table(self._ledgers)

    def distribution(self, column: str) -> pd.DataFrame:
        """The bins behind a column's PSI: bin, and the share of the reference's and of the current rows in it."""
        shift = self._shifts[find_name([shift.column for shift in self._shifts], column, "drift")]
        shares = [(name, before / self.reference_rows, now / self.rows) for name, before, now in shift.bins]
        return pd.DataFrame(shares, columns=["bin", "reference", "current"])

    def _contents(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("engine", "rows", "reference_rows", "title", "notes")}
        return {**named, "columns": self._shifts, "ledger": self._ledgers}

    @classmethod
    def _from_dict(cls, document: dict[str, Any]) -> "Drift":
        named = {name: document[name] for name in ("engine", "rows", "reference_rows", "title", "notes")}
        ledger = from_plain(dict[str, Ledger], document.get("ledger", {}))
        return cls(shifts=from_plain(list[ColumnDrift], document["columns"]), ledger=ledger, **named)

    @classmethod
    def _migrated(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        return vars(cls(**{name.lstrip("_"): value for name, value in attributes.items()}))

    def _page(self) -> "Page":
        from evalspark._explain.drift.page import page

        return page(self)
