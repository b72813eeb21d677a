"""What a run's estimate adds to its report: the estimate while it waits, and then the truth beside it."""

from dataclasses import replace

from evalspark._explain.estimate.page import cell
from evalspark._explain.estimate.result import ASSUMPTION
from evalspark._nightly.outcome import NightlyRun
from evalspark._present import wording
from evalspark._present.page import Cell, Chapter, Page, PageTable

_OPEN_ROWS, _MOST_ROWS = 12, 200


def estimate_part(run: NightlyRun) -> Page:
    if run.estimate:
        own = run.estimate._page()
        blocks = [block for chapter in own.chapters[::-1] for block in chapter.blocks]
        chapter = Chapter(own.title, [f"{own.line}.", *own.left_out, *own.notices, *blocks], notebook=True)
        [table, *_], warnings = chapter.tables(), [f"{each.title} {each.text}" for each in own.notices]
        return replace(own, chapters=[chapter], printed=[replace(table, title=own.title), *warnings])
    if run.estimate_and_truth is None:
        return Page("", "")
    known = run.estimate_and_truth.dropna(subset=["truth"])
    rows = []
    for row in known.head(_MOST_ROWS).itertuples():
        is_outside = row.truth < row.lower or row.truth > row.upper
        truth = Cell(
            wording.number(row.truth, row.metric), "outside the range" * is_outside, "warning" if is_outside else None
        )
        rows.append([row.slice, row.metric, cell(row), truth])
    table = PageTable(
        ["Slice", "Metric", "Estimate", "Truth"], rows, "", ASSUMPTION, (0, 1), _OPEN_ROWS, total=len(known)
    )
    title = "The estimate beside the truth"
    return Page(
        "", "", chapters=[Chapter(title, [table])], printed=[replace(table, title=title, rows=rows[:_OPEN_ROWS])]
    )
