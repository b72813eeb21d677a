"""Charts of how well each tag is found."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from evalspark._core.errors import counted
from evalspark._present import drawing
from evalspark._present.charts import ChartGroup, Models, TaskReport, lines, quoted
from evalspark._present.drawing import BLUE, RED
from evalspark._present.page import Axes, Chapter, Chart
from evalspark._present.wording import number, shortened
from evalspark._results.evaluation import Evaluation
from evalspark._tasks.classification.charts import class_table

_MOST_NAMED = 15
_MOST_DOTS = 500


def by_tag(models: Models) -> Iterator[Chart]:
    if any(model._lacks_threshold for model in models.values()):
        return
    tables = [_labelled(model.per_class()) for model in models.values()]
    if len(tables[0]):
        yield _commonest(models, tables)
    if len(tables[0]) > _MOST_NAMED:
        yield _against_rows(models, tables)


def _labelled(tags: pd.DataFrame) -> pd.DataFrame:
    """The tags that some label has, the commonest first. They are the same for every model."""
    return tags[tags["rows"] > 0].sort_values("rows", ascending=False, kind="stable")


def _dots(models: Models) -> list[dict[str, Any]]:
    """Each model's style. Markers differ too, for grey print."""
    markers = cycle("osD^vP")
    return [style | {"linestyle": "none", "marker": next(markers)} for _, style in lines(models)]


def _commonest(models: Models, tables: list[pd.DataFrame]) -> Chart:
    shown = [table.head(_MOST_NAMED) for table in tables]
    first, at = shown[0], np.arange(len(shown[0]))

    def draw(ax: Axes) -> None:
        if len(models) == 1:
            ax.hlines(at, first["precision"], first["recall"], color="#c3cbd3", linewidth=1.2)
            ax.plot(first["precision"], at, "o", color=BLUE, markersize=5, label="precision")
            ax.plot(first["recall"], at, "D", color=RED, markersize=5, fillstyle="none", label="recall")
        else:
            for table, style in zip(shown, _dots(models), strict=True):
                ax.plot(table["f1"], at, markersize=5, fillstyle="none", **style)
        drawing.name_rows(ax, first["class"])
        ax.set(xlim=(-0.03, 1.03), xticks=np.linspace(0, 1, 5), xlabel="F1" if len(models) > 1 else "")

    scope = "each tag" if len(first) == len(tables[0]) else f"the {len(first)} commonest of {len(tables[0]):,} tags"
    caption = quoted(models, "f1_micro") + "The commonest tag is at the top."
    if len(models) == 1:
        weakest = first.iloc[first["f1"].argmin()]
        caption += f" The weakest here is {shortened(weakest['class'], 30)}, with an F1 of {number(weakest['f1'])}."
    heading = f"{'F1' if len(models) > 1 else 'Precision and recall'} of {scope}"
    return Chart("tags", heading, caption, draw, max(1.8, 1 + 0.2 * len(first)))


def _against_rows(models: Models, tables: list[pd.DataFrame]) -> Chart:
    total = len(tables[0])
    kept = np.unique(np.linspace(0, total - 1, _MOST_DOTS).astype(int))
    dots = "a tag" if len(kept) == total else f"one of {len(kept)} tags, taken evenly from {counted(total, 'tag')}"
    caption = quoted(models, "f1_macro") + f"Each dot is {dots}. Rare tags count in macro F1 as much as common ones."
    draw = partial(_draw_against_rows, models, [table.iloc[kept] for table in tables])
    return Chart("f1_by_rows", "F1 against how common a tag is", caption, draw)


def _draw_against_rows(models: Models, tables: list[pd.DataFrame], ax: Axes) -> None:
    for table, style in zip(tables, _dots(models), strict=True):
        ax.plot(table["rows"], table["f1"], markersize=3.5, alpha=0.55, **style)
    rows = tables[0]["rows"]
    ax.set(xscale="log", ylim=(-0.03, 1.03), xlabel="Rows that have the tag", ylabel="F1")
    ticks = 10 ** np.arange(np.floor(np.log10(rows.min())), np.floor(np.log10(rows.max())) + 2)
    ax.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    ax.minorticks_off()


class TagReport(TaskReport):
    def facts(self, result: Evaluation) -> list[str]:
        return [counted(len(result.classes or []), "tag")]

    def class_chapter(self, result: Evaluation) -> Chapter:
        return Chapter("Each tag", [class_table(result, "tag", "tags")])

    def frames(self, result: Evaluation) -> dict[str, pd.DataFrame]:
        return {"per_class": result.per_class()}


REPORT = TagReport(ChartGroup("Tags", None, by_tag))
