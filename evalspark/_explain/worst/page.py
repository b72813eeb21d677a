"""The worst rows as a command shows them. This is the only report that holds rows of the data."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evalspark._core.errors import counted
from evalspark._core.ledger import Ledger
from evalspark._present import cautions, wording
from evalspark._present.page import Chapter, Page, PageTable
from evalspark._results.reportable import Reportable
from evalspark._results.result import envelope
from evalspark._tasks.metric import Metric

_MOST_SHOWN, _WIDEST = 500, 200


@dataclass(frozen=True, repr=False)
class WorstRows(Reportable):
    table: pd.DataFrame
    """Its last column is the loss."""
    metric: Metric
    ledger: Ledger
    notes: Sequence[str]
    title: str | None

    def to_dict(self) -> dict[str, Any]:
        rows = self.table.to_dict("records")
        facts = {"metric": self.metric.name, "ledger": self.ledger.to_dict()}
        # Infinity and NaN are no JSON, so they become null.
        plain = json.loads(json.dumps(rows, default=_plain), parse_constant=lambda _: None)
        return {**envelope("worst rows"), **facts, "notes": list(self.notes), "rows": plain}

    def _page(self) -> Page:
        rows, metric = self.table, self.metric.name
        heading = f"The {counted(len(rows), 'worst row')} of {self.ledger.evaluated:,}, by {wording.title(metric)}"
        # The loss leads, so that it is in view however many columns follow.
        shown = rows[[rows.columns[-1], *rows.columns[:-1]]].head(_MOST_SHOWN)
        cells = [[wording.number(loss), *map(_cell, others)] for loss, *others in shown.itertuples(index=False)]
        texts = [at for at, dtype in enumerate(shown.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]
        part = (self.metric.root_of or self.metric).name
        meaning = "own" if self.metric.better == "lower" else "shortfall in"
        note = f"The loss is each row's {meaning} {wording.title(part)}, before any weight."
        table = PageTable(list(shown), cells, "", note, texts, total=len(rows), source="the file that --output writes")
        return Page(
            heading,
            heading,
            notices=cautions.about_notes(self.notes),
            chapters=[Chapter("Rows, worst first", [table], notebook=True)],
            printed=[table],
            left_out=list(cautions.about_ledger(self.ledger)),
        )


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return None if pd.isna(value) else value.hex() if isinstance(value, bytes) else str(value)


def _cell(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return wording.shortened(f"[{', '.join(map(_cell, value[:_WIDEST]))}]", _WIDEST)
    # Whole numbers may be ids, which a gap in their column has made floats.
    is_fraction = isinstance(value, float | np.floating) and not float(value).is_integer()
    text = f"{value:.6g}" if is_fraction else f"{value:.0f}" if isinstance(value, float) else _plain(value)
    return "null" if pd.isna(value) is True else wording.shortened(text, _WIDEST)
