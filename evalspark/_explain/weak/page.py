"""The report on where a model is weak."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from evalspark._core.bins import bin_names
from evalspark._core.errors import counted
from evalspark._present import cautions
from evalspark._present.drawing import INK, RED, Forest, plain
from evalspark._present.page import Axes, Cell, Chapter, Chart, Notice, Page, PageTable
from evalspark._present.wording import ends, joined, level, number, p_value, percent, title
from evalspark._results.slices import name_of_slice, written

if TYPE_CHECKING:
    from evalspark._explain.weak.result import SearchScope, WeakSlice, WeakSlices

_IN_WORDS = 3
_MOST_DRAWN = 20


def page(result: "WeakSlices") -> Page:
    scope, slices = result._scope, result._slices
    outcome = counted(len(slices), "weak slice") if slices else "No weak slice"
    facts = [f"{scope.rows:,} {scope.unit}", f"{_subject(scope)} {number(scope.overall, scope.metric)} overall"]
    facts += [f"{counted(scope.candidates, 'slice')} tried"]
    facts += [f"weighted by {scope.weight}"] * bool(scope.weight)
    facts += [f"clustered by {joined(scope.cluster)}"] * bool(scope.cluster)
    table = _table(scope, slices)
    return Page(
        "Where the model is weak",
        f"{outcome} by {title(scope.metric)}, of {scope.candidates:,} tried in {scope.rows:,} {scope.unit}",
        facts,
        answers=list(_findings(scope, slices)) or [_nothing_found(scope)],
        notices=[Notice("Note:", note) for note in result.notes],
        left_out=list(cautions.about_ledger(scope.ledger)),
        chapters=[
            Chapter("Weak slices", [table, _chart(scope, slices)] if slices else [], notebook=True),
            Chapter("How they were looked for", list(_method(scope))),
        ],
        printed=[table],
        interval_name=level(scope.confidence),
        metrics={"weak_slices": len(slices), scope.metric: scope.overall},
        frames={"weak_slices": result.table},
        missing_charts="" if slices else "No weak slice was found, so there is nothing to draw.",
    )


def _subject(scope: "SearchScope", *, capital: bool = False) -> str:
    """What a slice's value is."""
    if scope.against_scores:
        return "Share of positives" if capital else "share of positives"
    return title(scope.metric, capital=capital)


def _findings(scope: "SearchScope", slices: list["WeakSlice"]) -> Iterator[Notice]:
    metric = scope.metric
    for position, each in enumerate(slices[:_IN_WORDS]):
        where = " and ".join(_in_words(scope, column, value) for column, value in each.values.items())
        rows = f"In these {each.rows:,} {scope.unit} ({percent(each.rows / scope.rows)} of all)"
        if scope.against_scores:
            heading = f"The scores are too {'low' if each.value > each.expected else 'high'} where {where}."
            text = f"{rows}, {percent(each.value)} are positive, and the scores predict {percent(each.expected)}."
            yield Notice(heading, text, "warning")
            continue
        heading = f"It is also weak where {where}." if position else f"The model loses most where {where}."
        text = (
            f"{rows}, {title(metric)} is "
            f"{number(each.value, metric)}, against {number(each.rest, metric)} in the rest{_times(scope, each)}."
        )
        if each.as_expected:
            text += (
                f" That is only what the model's own scores predict there ({number(each.expected, metric)}): these "
                f"{scope.unit} are harder, and the scores already say so."
            )
        elif not position:
            text += (
                f" If they did as well as the rest, overall {title(metric)} would go from "
                f"{number(scope.overall, metric)} to {number(each.rest, metric)}."
            )
        yield Notice(heading, text, "info" if each.as_expected else "warning")


def _in_words(scope: "SearchScope", column: str, value: object) -> str:
    if value is None:
        return f"{column} is missing"
    if not (edges := scope.edges.get(column)):
        return f"{column} is {written(value)}"
    between = [f"from {low} to under {high}" for low, high in pairwise(edges)]
    ranges = [f"under {edges[0]}", *between, f"{edges[-1]} or more"]
    return f"{column} is {ranges[bin_names(edges).index(str(value))]}"


def _times(scope: "SearchScope", each: "WeakSlice") -> str:
    ratio = each.value / each.rest if scope.better == "lower" and each.rest > 0 else 0
    if not 1.01 <= ratio < 1000:
        return ""
    return f": {ratio:.1f} times as high" if ratio >= 2 else f": {ratio - 1:.0%} higher"


def _nothing_found(scope: "SearchScope") -> Notice:
    if not scope.candidates:
        text = (
            f"No slice has at least {scope.min_rows:,} {scope.unit} that count, with as many outside it. Give more "
            f"{scope.unit} or other columns, or lower min_rows."
        )
        return Notice("Nothing could be searched.", text, "warning")
    fault = "differs from its scores" if scope.against_scores else f"has a worse {title(scope.metric)} than the rest"
    text = (
        f"None of the {counted(scope.candidates, 'slice')} tried {fault} by "
        "more than chance could give. A small or mild weakness may be missed, as may one in a column not searched."
    )
    return Notice("No weak slice was found.", text, "info")


def _table(scope: "SearchScope", slices: list["WeakSlice"]) -> PageTable:
    metric, has_expected = scope.metric, any(not math.isnan(each.expected) for each in slices)
    rows: list[list[str | Cell]] = [
        [
            Cell(each.name, "harder rows, as the scores predict" * each.as_expected),
            f"{each.rows:,}",
            percent(each.rows / scope.rows),
            Cell(number(each.value, metric), interval=ends(each.lower, each.upper, metric)),
            *[number(each.expected, metric)] * has_expected,
            number(each.rest, metric),
            p_value(each.p_adjusted),
        ]
        for each in slices
    ]
    header = ["Slice", scope.unit.capitalize(), "Share", _subject(scope, capital=True)]
    header += [*["Scores predict"] * has_expected, "The rest", "Adjusted p"]
    note = "Each slice explains the most of the loss that those above it leave unexplained. Slices may overlap."
    note += f" There may be more than these {scope.top}: raise top to see them." * (len(slices) == scope.top)
    return PageTable(header, rows, note=note, things="slices")


def _chart(scope: "SearchScope", slices: list["WeakSlice"]) -> Chart:
    shown, name = slices[:_MOST_DRAWN], _subject(scope, capital=True)
    points = [(each.name, each.value, each.lower, each.upper, RED) for each in shown]
    forest = Forest(points, name, scope.metric, scope.overall, "all rows")
    caption = f"{name} with its {level(scope.confidence)}, beside {number(scope.overall, scope.metric)} for all rows."
    caption += f" {scope.better.capitalize()} is better." * (not scope.against_scores)
    expected = [each.expected for each in shown]
    caption += " A cross marks what the model's own scores predict." * (not all(map(math.isnan, expected)))
    caption += f" The chart has the first {len(shown)} slices." * (len(shown) < len(slices))
    chart = forest.chart("weak_slices", f"{name} in each weak slice", caption, wide=True)

    def with_a_line_for_each_column(ax: Axes) -> None:
        chart.draw(ax)
        ax.plot(expected, range(len(shown)), "x", color=INK, zorder=5)
        lines = [[plain(name_of_slice(dict([one]))) for one in each.values.items()] for each in shown]
        ax.set_yticklabels(["\n".join(each) for each in lines])

    tallest = max(len(each.values) for each in shown)
    return replace(chart, draw=with_a_line_for_each_column, height=chart.height + 0.14 * (tallest - 1) * len(shown))


def _method(scope: "SearchScope") -> Iterator[str]:
    crossed = f", alone and in combinations of up to {scope.depth} columns" * (scope.depth > 1)
    binned = f" Numbers were cut into ranges in {joined(list(scope.edges), 30)}." * bool(scope.edges)
    yield (
        f"The search tried the values of {joined(scope.columns, 30)}{crossed}: {counted(scope.candidates, 'slice')} "
        f"with at least {scope.min_rows:,} {scope.unit}.{binned}"
    )
    sound = "calibrated" if scope.against_scores else "equally good"
    together = f"{scope.unit.capitalize()} that share {joined(scope.cluster)} are not taken to be independent."
    apart = f"It takes the {scope.unit} to be independent: if many come from one user or the like, name it as cluster."
    yield (
        "Among so many slices, some look bad by chance. The tests and intervals allow for that: a model that is "
        f"{sound} everywhere gets an empty list at least {100 * scope.confidence:g}% of the time. "
        + (together if scope.cluster else apart)
    )
    if not scope.against_scores:
        yield "A weak slice shows where the loss is, and not why. Its rows may be harder for any model."
