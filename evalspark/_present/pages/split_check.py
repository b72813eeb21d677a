"""The report on whether a split can be trusted."""

from typing import Any

import numpy as np
import pandas as pd

from evalspark._core.errors import counted
from evalspark._present import cautions, drawing
from evalspark._present.drawing import BLUE, GREY, INK, ORANGE, RED
from evalspark._present.page import Axes, Cell, Chapter, Chart, Notice, Page, PageTable, Tile, Tone
from evalspark._present.wording import number, percent
from evalspark._results.split_check import SplitCheck

_MOST_NOTICES, _MOST_BARS, _MOST_CHARTS, _MOST_ROWS = 50, 15, 6, 300
_CHECKS = {
    "shared_keys": ("Shared keys", "Is a key on both sides?", "key"),
    "duplicate_rows": ("Duplicate rows", "Are test rows copies of train rows?", ""),
    "time_order": ("Time order", "Does train run past the start of test?", "time"),
    "label_shift": ("Label shift", "Is the label distributed differently in test?", "label"),
    "feature_shift": ("Feature shift", "Is a feature distributed differently in test?", "columns"),
    "unseen_categories": ("Unseen categories", "Has test a category that train lacks?", "a categorical feature"),
    "class_size": ("Class size", "Has a class too few rows on either side?", "a label of classes"),
    "size": ("Size", "Is either side too small to measure on?", ""),
    "columns": ("Columns", "Is a column missing from one side, or impossible to compare?", ""),
}


def page(check: SplitCheck) -> Page:
    findings, shift = check.findings, check.shift
    errors, warnings = (int((findings["severity"] == name).sum()) for name in ("error", "warning"))
    problems = ", ".join(counted(count, name) for name, count in (("error", errors), ("warning", warnings)) if count)
    tone: Tone = "error" if errors else "warning" if warnings else "good"
    verdict = "Not sound" if errors else "Look closer" if warnings else "Passed"
    sizes = {"train": check.train_rows, "test": check.test_rows}
    tiles = [Tile("Verdict", verdict, [problems or "no errors or warnings"], tone)]
    for side, rows in sizes.items():
        share = [f"{percent(rows / sum(sizes.values()))} of all"] if rows else []
        tiles.append(Tile(f"{side.capitalize()} rows", f"{rows:,}", share))
    notices = [Notice(_heading(row), row.message, row.severity) for row in findings.head(_MOST_NOTICES).itertuples()]
    if more := len(findings) - len(notices):
        notices.append(Notice(f"{more:,} more.", "All are in the result's .findings.", "info"))
    distributions = [_distribution(check, row) for row in shift.itertuples()]
    left_out = f"These are the {_MOST_CHARTS} columns of {len(shift):,} that differ most." * (len(shift) > _MOST_CHARTS)
    metrics = {"ok": check.ok, "errors": errors, "warnings": warnings} | {f"{side}_rows": sizes[side] for side in sizes}
    return Page(
        "Split check",
        f"Split check: {problems or 'ok'} ({', '.join(counted(rows, f'{side} row') for side, rows in sizes.items())})",
        [f"{counted(len(check.checked), 'check')} ran", f"{counted(len(shift), 'column')} compared"],
        tiles=tiles,
        notices=notices,
        chapters=[
            Chapter("Shift from train to test", [_shift_chart(shift), _shift_table(shift)] if len(shift) else [], True),
            Chapter("Distributions", [left_out, *distributions[:_MOST_CHARTS]]),
            Chapter("Checks", [_checks_table(check, findings)]),
        ],
        printed=[f"Checked: {', '.join(check.checked)}"],
        metrics=metrics | {f"psi/{row.column}": row.psi for row in shift.itertuples()},
        frames={"findings": findings, "shift": shift},
        extra_charts=distributions[_MOST_CHARTS:],
        missing_charts="" if len(shift) else "No column was compared. Name some as label or in columns.",
        left_out=cautions.about_ledgers(check._ledgers),
    )


def _heading(finding: Any) -> str:
    name = _CHECKS[finding.check][0] if finding.check in _CHECKS else finding.check
    return f"{name} ({finding.severity})" + (f": {finding.column}." if finding.column else ".")


def _checks_table(check: SplitCheck, findings: pd.DataFrame) -> PageTable:
    rows = []
    for name in dict.fromkeys([*_CHECKS, *check.checked]):
        heading, meaning, needs = _CHECKS.get(name, (name, "", ""))
        if severities := list(findings.loc[findings["check"] == name, "severity"]):
            worst = severities[0]
            outcome = Cell(counted(severities.count(worst), "note" if worst == "info" else worst), tone=worst)
        else:
            outcome = Cell("passed") if name in check.checked else Cell("not run", needs and f"needs {needs}")
        rows.append([Cell(heading, meaning), outcome])
    return PageTable(["Check", "Outcome"], rows, text_columns=(0, 1), width="beside")


def _shift_chart(shift: pd.DataFrame) -> Chart:
    shown = shift.head(_MOST_BARS)

    def draw(ax: Axes) -> None:
        at = np.arange(len(shown))
        ax.barh(at, shown["psi"], 0.6, color=np.where(shown["shifted"], RED, GREY).tolist())
        ax.plot(shown["noise"], at, "|", color=INK, markersize=11, label="reach of chance", clip_on=False)
        drawing.name_rows(ax, shown["column"])
        ax.set_xlabel("PSI")

    caption = f"{shift['shifted'].sum():,} of {counted(len(shift), 'column')} shifted (orange)."
    caption += f" The chart has the first {len(shown)}." * (len(shown) < len(shift))
    return Chart("shift", "Population stability index", caption, draw, 1.0 + 0.25 * len(shown))


def _shift_table(shift: pd.DataFrame) -> PageTable:
    rows: list[list[str | Cell]] = []
    for row in shift.head(_MOST_ROWS).itertuples():
        verdict = Cell("shifted", tone="warning") if row.shifted else "not shifted"
        rows.append([row.column + " (label)" * (row.role == "label"), number(row.psi), number(row.noise), verdict])
    header = ["Column", "PSI", "Chance", "Verdict"]
    note = "PSI measures how far two distributions differ: 0 is not at all. Chance is what sampling alone may give."
    note += " A column counts as shifted only where the difference is both beyond chance and large enough to matter."
    return PageTable(header, rows, note=note, open_rows=_MOST_BARS, width="beside", total=len(shift), things="columns")


def _distribution(check: SplitCheck, row: Any) -> Chart:
    bins = check.distribution(row.column)
    caption = f"PSI is {number(row.psi)}."
    for widest in bins.iloc[np.argsort(-(bins["train"] - bins["test"]).abs().to_numpy())[:1]].itertuples():
        shares = f"{percent(widest.train)} of train and {percent(widest.test)} of test"
        caption += f" The widest gap is at {widest.bin}: {shares}."
    return drawing.distribution_chart(row.column, caption, bins, (BLUE, ORANGE))
