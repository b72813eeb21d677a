"""What `check_split` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalspark._core.errors import InputError, suggestion
from evalspark._core.ledger import Ledger, ledgers_table
from evalspark._results.plain_data import from_plain
from evalspark._results.result import Result
from evalspark._results.tables import frame_of_records

if TYPE_CHECKING:
    from evalspark._present.page import Page

_SEVERITIES = ("error", "warning", "info")
_FINDING_COLUMNS = {"check": object, "column": object, "severity": object, "value": float, "message": object}
_SHIFT_COLUMNS = {"column": object, "role": object, "psi": float, "noise": float, "shifted": bool}


@dataclass(frozen=True)
class Finding:
    check: str
    column: str | None
    severity: str
    value: float
    message: str


@dataclass(frozen=True)
class Shift:
    """One column's distribution on both sides. `noise` is the PSI that chance alone may reach."""

    column: str
    role: str
    psi: float
    noise: float
    shifted: bool
    bins: list[str]
    train: list[float]
    test: list[float]


def _ledgers_of(train_rows: int, test_rows: int) -> dict[str, Ledger]:
    """For a check that was stored with no ledger."""
    return {"train": Ledger(evaluated=train_rows), "test": Ledger(evaluated=test_rows)}


class SplitCheck(Result, kind="split check"):
    """Whether a split can be trusted, and if not, why. `checked` names the checks that ran.

    >>> train, test = {"id": range(100)}, {"id": range(90, 120)}
    >>> check = es.check_split(train, test, key="id")
    >>> check.ok, check.train_rows, check.test_rows
    (False, 100, 30)
    """

    def __init__(
        self,
        train_rows: int,
        test_rows: int,
        checked: Sequence[str],
        findings: Sequence[Finding],
        shifts: Sequence[Shift] = (),
        ledger: Mapping[str, Ledger] | None = None,
    ) -> None:
        self._ledgers = ledger or _ledgers_of(train_rows, test_rows)
        self.train_rows, self.test_rows, self.checked = train_rows, test_rows, list(checked)
        self._findings = sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))
        self._shifts = {shift.column: shift for shift in sorted(shifts, key=lambda shift: -shift.psi)}

    @property
    def ok(self) -> bool:
        """True unless a finding is an error or a warning."""
        return all(finding.severity == "info" for finding in self._findings)

    @property
    def findings(self) -> pd.DataFrame:
        """check, column, severity, value and message, the worst first."""
        return frame_of_records([vars(finding) for finding in self._findings], _FINDING_COLUMNS)

    @property
    def shift(self) -> pd.DataFrame:
        """column, role, psi, noise and shifted, for the label and every compared feature, the largest PSI first."""
        return frame_of_records([vars(shift) for shift in self._shifts.values()], _SHIFT_COLUMNS)

    @property
    def ledger(self) -> pd.DataFrame:
        """What became of every row of train and of test, as `side`, `step` and `rows`."""
        return ledgers_table(self._ledgers)

    def distribution(self, column: str) -> pd.DataFrame:
        """bin, and the share of train and of test rows in it."""
        if column not in self._shifts:
            advice = suggestion(column, self._shifts) if self._shifts else "Name it as label or in columns."
            raise InputError(f"The column {column!r} was not compared. {advice}")
        shift = self._shifts[column]
        return pd.DataFrame({"bin": shift.bins, "train": shift.train, "test": shift.test})

    def _contents(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("ok", "train_rows", "test_rows", "checked")}
        return {**named, "findings": self._findings, "shift": list(self._shifts.values()), "ledger": self._ledgers}

    @classmethod
    def _from_dict(cls, document: dict[str, Any]) -> "SplitCheck":
        findings, shifts = from_plain(list[Finding], document["findings"]), from_plain(list[Shift], document["shift"])
        ledger = from_plain(dict[str, Ledger], document.get("ledger", {}))
        return cls(document["train_rows"], document["test_rows"], document["checked"], findings, shifts, ledger)

    @classmethod
    def _migrated(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        return attributes | {"_ledgers": _ledgers_of(attributes["train_rows"], attributes["test_rows"])}

    def _page(self) -> "Page":
        from evalspark._present.pages.split_check import page

        return page(self)
