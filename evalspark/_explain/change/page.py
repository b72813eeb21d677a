"""The report on a change: what explains it, in words, and then the figures for each way to slice."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from evalspark._core.errors import counted
from evalspark._explain.change.answer import PARTS, answer, is_clear, is_worse, leading_entry, with_interval
from evalspark._explain.change.result import Change
from evalspark._present import cautions, drawing, wording
from evalspark._present.page import Axes, Block, Cell, Chapter, Chart, Notice, Page, PageTable, Tile
from evalspark._present.wording import number, percent, title

_MOST_BARS, _OPEN_SLICES, _MOST_SLICES = 8, 8, 50
_MEANING = (
    "Performance is the change that remains when each slice keeps the share that it had before. Mix is the rest: the "
    "effect of slices growing, shrinking, coming and going. Each row tries one way to slice, so rows do not add up."
)


def page(change: Change) -> Page:
    metric, summary, lead = change.metric, change.summary, leading_entry(change)
    way = "fell" if lead.total < 0 else "rose" if lead.total > 0 else "went"
    heading = f"{title(metric, capital=True)} {way} from {' to '.join(wording.ends(lead.before, lead.after, metric))}"
    rows = [f"{counted(each['rows'], 'row')} {side}" for side, each in change.inputs.items()]
    level, table = wording.level(change.options["confidence"]), summary_table(change)
    entries = [lead, *(row for row in summary.itertuples() if row.by != lead.by)]
    return Page(
        heading,
        f"{heading} ({', '.join(rows)})",
        [f"{change.options['task'].capitalize()} task", *rows],
        [answer(change)],
        [_tile(lead, name, level) for name in ("total", *PARTS)],
        list(_cautions(change)),
        [
            Chapter("Mix and performance", [_forest(change, entries[:6], level), table], notebook=True),
            *(Chapter(f"By {row.by}", slice_blocks(change, row), notebook=row is lead) for row in entries),
        ],
        printed=[table, _slice_table(change, lead)],
        interval_name=level,
        metrics={f"{row.by}/{metric}_{name}": getattr(row, name) for row in entries for name in ("total", *PARTS)},
        left_out=cautions.about_ledgers(change._header.ledgers()),
        frames={"summary": summary, "slices": change.slices},
    )


def summary_table(change: Change) -> PageTable:
    rows = [
        [Cell(row.by, row.note or ""), *(with_interval(row, name) for name in ("performance", "mix", "total"))]
        for row in change.summary.itertuples()
    ]
    return PageTable(["By", "Performance", "Mix", "Total"], rows, note=_MEANING, width="beside")


def slice_blocks(change: Change, entry: Any, chart_name: str = "slices") -> list[Block]:
    largest = _slices(change, entry).dropna(subset=["total"]).head(_MOST_BARS)
    if largest.empty:
        return [_slice_table(change, entry)]
    top = largest.iloc[0]
    caption = f"{top['slice']} has the largest part: {number(top.total, change.metric, signed=True)} in all."
    draw, height = partial(_bars, largest, change.metric), max(1.9, 1.1 + 0.36 * len(largest))
    chart = Chart(f"{chart_name}:{entry.by}", "Each slice's part in the change", caption, draw, height)
    return [chart, _slice_table(change, entry)]


def _slices(change: Change, entry: Any) -> pd.DataFrame:
    return change._slices[change._slices["by"] == entry.by]


def _tile(entry: Any, name: str, level: str) -> Tile:
    label = {"total": "Total change", "mix": f"From the mix of {entry.by}", "performance": "From performance"}[name]
    cell = with_interval(entry, name)
    return Tile(label, cell.text, [f"{level} {' to '.join(cell.interval)}" * bool(cell.interval)])


def _cautions(change: Change) -> Iterator[Notice]:
    for side, other, word in (("after", "before", "New"), ("before", "after", "Gone")):
        alone = change._slices[change._slices[f"share_{other}"] == 0].sort_values(f"share_{side}", ascending=False)
        for by, own in alone.groupby("by", sort=False):
            share = own[f"share_{side}"].sum()
            text = (
                f"That is {percent(share)} of {side}, and counts as mix, since {other} has nothing to compare it with."
            )
            names = wording.joined(list(own["slice"]), 3) if len(own) <= 3 else f"{len(own):,} slices of {by}"
            yield Notice(f"{word}: {names}.", text, "warning" if share > 0.1 else "info")
    yield from (Notice("Note:", note, "info") for note in change.notes)


def _forest(change: Change, entries: list[Any], level: str) -> Chart:
    figures = [(entries[0], "total", "total")]
    figures += [(row, name, f"{wording.shortened(row.by, 13)}: {name}") for row in entries for name in PARTS]
    points = []
    for row, name, label in figures:
        value, lower, upper = (getattr(row, name + end) for end in ("", "_lower", "_upper"))
        worse = is_worse(change, row, name) if is_clear(row, name) else None
        points.append((label, value, lower, upper, {True: drawing.RED, False: drawing.BLUE, None: drawing.GREY}[worse]))
    caption = "Orange is a change for the worse, and blue one for the better. " * bool(change._header.better)
    caption += f"Lines are {level}s." * bool(change.options["confidence"])
    forest = drawing.Forest(points, f"Change in {title(change.metric)}", change.metric)
    return forest.chart("change", "The change and its parts", caption)


def _bars(slices: pd.DataFrame, metric: str, ax: Axes) -> None:
    parts = {name: slices[name] for name in ("performance", "mix")}
    drawing.paired_bars(ax, slices["slice"], parts, (drawing.INK, drawing.ORANGE))
    ax.axvline(0, **drawing.REFERENCE)
    drawing.label(ax.xaxis, f"Change in {title(metric)}", metric)


def _slice_table(change: Change, entry: Any) -> PageTable:
    metric, slices = change.metric, _slices(change, entry)
    rows = [
        [
            row.slice,
            f"{percent(row.share_before)} → {percent(row.share_after)}",
            f"{_value(row, 'before', metric)} → {_value(row, 'after', metric)}",
            *(number(part, metric, signed=True) for part in (row.performance, row.mix)),
        ]
        for row in slices.head(_MOST_SLICES).itertuples()
    ]
    rests = {name: getattr(entry, name) - slices[name].sum() for name in PARTS}
    rests = {name: rest for name, rest in rests.items() if abs(rest) > 1e-9 * (abs(entry.before) + abs(entry.after))}
    note = ""
    if rests:
        left = " and ".join(f"{number(rest, metric, signed=True)} of {name}" for name, rest in rests.items())
        verb = "belongs" if len(rests) == 1 else "belong"
        note = f"{title(metric, capital=True)} is not an average of its slices, so {left} {verb} to no one slice."
    header = ["Slice", "Share", title(metric, capital=True), "Performance", "Mix"]
    return PageTable(
        header, rows, note=note, open_rows=_OPEN_SLICES, width="beside", total=len(slices), things="slices"
    )


def _value(row: Any, side: str, metric: str) -> str:
    value = getattr(row, f"value_{side}")
    return "absent" if math.isnan(value) and not getattr(row, f"share_{side}") else number(value, metric)
