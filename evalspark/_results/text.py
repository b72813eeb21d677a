"""Results as plain text."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from evalspark._errors import counted

if TYPE_CHECKING:
    from evalspark._results.comparison import Comparison
    from evalspark._results.evaluation import Evaluation


def evaluation_text(result: "Evaluation", own: pd.DataFrame) -> str:
    """`own` has the rows of the result's own slice."""
    name, *others = result.slices
    scope = [f"model {result.model}"] * (result.model is not None) + [name] * (name != "overall")
    title = ", ".join([f"{result.task.capitalize()} evaluation", *scope, _rows(result.rows, result.dropped)])
    rows = [
        [row.metric, _number(row.value), _span(row.lower, row.upper), _number(row.baseline, ""), row.note or ""]
        for row in own[own["class"].isna()].itertuples()
    ]
    header = ["metric", "value", f"{100 * (result.confidence or 0):g}% interval", "best constant", "note"]
    lines = [title, *_table(header, rows)]
    if own["class"].notna().any():
        lines.append(f"{counted(len(result.classes or []), 'class')}: see .per_class()")
    if others:
        lines.append(f"{counted(len(others), 'slice')}: see .metrics and .slice()")
    return "\n".join(lines + [f"Note: {note}" for note in result.notes])


def comparison_text(comparison: "Comparison") -> str:
    champion, differences = comparison[comparison.champion], comparison.differences
    lines = [f"Comparison with champion {comparison.champion}, {_rows(comparison.rows, comparison.dropped)}"]
    for model, overall in differences[differences["slice"] == "overall"].groupby("model", sort=False):
        rows = [
            [
                *(row.metric, _number(champion[row.metric]), _number(comparison[model][row.metric])),
                *(_number(row.difference), _span(row.lower, row.upper), _number(row.p_adjusted, "")),
            ]
            for row in overall.itertuples()
        ]
        interval = f"{100 * (champion.confidence or 0):g}% interval"
        lines += _table(["metric", comparison.champion, model, "difference", interval, "adjusted p"], rows)
    if len(champion.slices) > 1:
        lines.append(f"{counted(len(champion.slices) - 1, 'slice')}: see .differences")
    return "\n".join(lines + [f"Note: {note}" for note in comparison.notes])


def _rows(rows: int, dropped: int) -> str:
    return counted(rows, "row") + (f" ({dropped:,} invalid dropped)" if dropped else "")


def _number(value: float, missing: str = "undefined") -> str:
    if math.isnan(value):
        return missing
    return (
        f"{value:.4f}"
        if value == 0 or 0.01 <= abs(value) < 100
        else f"{value:,.1f}"
        if 100 <= abs(value) < 1e12
        else f"{value:.3g}"
    )


def _span(lower: float, upper: float) -> str:
    return "" if math.isnan(lower) else f"{_number(lower)} to {_number(upper)}"


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Aligned lines, without the columns that are empty throughout."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  " + "  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
