"""Slices that follow one another, as times and a forecast's horizons do, drawn as lines."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalspark._core.calendar import ISO_TEXT
from evalspark._core.errors import counted
from evalspark._present import drawing, wording
from evalspark._present.page import Axes, Chart
from evalspark._results.slices import written

# A year far from these stands for "never", and would squeeze all the other times into one point.
_TIME = re.compile(rf"(?=19|2[01]){ISO_TEXT}", re.ASCII)
_MOST_LINES, _MOST_MARKERS = 5, 120
# Orange is kept for the slices that are clearly worse.
_LINE_STYLES = (0, 2, 3, 5, 4)


@dataclass(frozen=True)
class Trend:
    column: str
    points: pd.DataFrame
    """The slices of a `SliceOrder` in their own order, each with its place `at` on the axis and its `line`."""

    @classmethod
    def among(cls, slices: pd.DataFrame) -> "Trend | None":
        """The trend of slices by the same columns, if one of those holds times, or is a horizon."""
        slices = slices.sort_index()
        values = pd.DataFrame(list(map(json.loads, slices["slice_values"])), slices.index, dtype=object)
        for column in values:
            if (at := _places(column, values[column].dropna())) is not None and at.nunique() > 1:
                line = [", ".join(map(written, others)) for others in values.drop(columns=column).to_numpy()]
                return cls(column, slices.assign(line=line).loc[at.index].assign(at=at))
        return None

    def chart(self, name: str, subject: str, metric: str, reference: float, reference_name: str) -> Chart:
        largest = self.points.groupby("line")["rows"].sum().sort_values(ascending=False, kind="stable").index
        shown = self.points[self.points["line"].isin(largest[:_MOST_LINES])]
        caption = f"{counted(len(shown), 'slice')} in order."
        if len(known := shown[shown["judged"]] if shown["judged"].any() else shown.dropna(subset="value")):
            low, high = (known.loc[at] for at in (known["value"].idxmin(), known["value"].idxmax()))
            ends = (f"{wording.number(each['value'], metric)} ({each['slice']})" for each in (low, high))
            caption += " The lowest is {}, and the highest {}.".format(*ends)
        caption += " The band is the interval." * bool(shown["lower"].notna().any())
        caption += f" These are the {_MOST_LINES} largest of {len(largest):,} groups." * (len(largest) > _MOST_LINES)
        caption += " Orange is clearly worse, allowing for the number of slices." * bool(shown["worse"].any())
        caption += " Grey has too little data to rank." * (not shown["judged"].all())

        def draw(ax: Axes) -> None:
            _draw_lines(ax, shown)
            ax.axhline(reference, label=reference_name, **drawing.REFERENCE)
            drawing.label(ax.xaxis, self.column)
            drawing.label(ax.yaxis, subject, metric)

        by = " & ".join(json.loads(shown["slice_values"].iloc[0]))
        return Chart(f"{name}:{by}", f"By {by}", caption, draw, wide=True)


def _places(column: str, values: pd.Series) -> pd.Series | None:
    if all(isinstance(each, str) and _TIME.match(each) for each in values):
        return pd.Series(np.array([each.strip()[:16] for each in values], "datetime64[ns]"), values.index)
    is_horizon = "horizon" in column.lower() and all(re.fullmatch(r"-?\d+(\.\d+)?", str(each)) for each in values)
    return values.astype(float) if is_horizon else None


def _draw_lines(ax: Axes, points: pd.DataFrame) -> None:
    from matplotlib import dates, ticker

    for index, (line, own) in zip(_LINE_STYLES, points.sort_values("at").groupby("line"), strict=False):
        style = drawing.series(index, drawing.plain(line, 22))
        at, value, lower, upper = (own[name].to_numpy() for name in ("at", "value", "lower", "upper"))
        ax.plot(at, value, linewidth=1.2, **style)
        if not np.isnan(lower).all():
            ax.fill_between(at, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
        colours = np.where(own["worse"], drawing.RED, np.where(own["judged"], style["color"], drawing.GREY))
        ax.scatter(at, value, s=np.where(own["worse"], 26, 12 * (len(own) <= _MOST_MARKERS)), color=colours, zorder=3)
    if points["at"].dtype == float:
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
    else:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator("UTC", minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, "UTC"))
