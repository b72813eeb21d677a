"""The ROC curves of several classes, and the report on a multiclass result."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evalspark._core.errors import counted
from evalspark._present import drawing
from evalspark._present.charts import ChartGroup, Models, champion, lines, quoted
from evalspark._present.drawing import plain, series
from evalspark._present.page import Axes, Chapter, Chart
from evalspark._results.evaluation import Evaluation
from evalspark._tasks.classification.charts import CALIBRATION, CONFUSION, ClassificationReport, class_table

_MOST_COLOURED, _MOST_CURVES = 6, 100


def roc(models: Models) -> Iterator[Chart]:
    """One model's classes, or the mean over classes for each of several."""
    if all(map(_class_curves, models.values())):
        yield _mean_roc(models) if len(models) > 1 else _class_roc(champion(models))


def _class_curves(result: Evaluation) -> list[tuple[Any, Any, Any]]:
    """Class, x and y. A class that no label or every label has gives no curve."""
    curves = result.curve("roc").dropna().groupby("class", sort=False)
    return [(name, points["fpr"].to_numpy(), points["tpr"].to_numpy()) for name, points in curves]


def _class_roc(result: Evaluation) -> Chart:
    curves, areas = _class_curves(result), result.per_class().set_index("class").get("roc_auc")
    caption = "Each class against the rest."
    coloured = len(curves) if len(curves) <= _MOST_COLOURED else 4
    if coloured < len(curves):
        curves.sort(key=lambda curve: np.diff(curve[1]) @ (curve[2][1:] + curve[2][:-1]))
        rest = "the others" if len(curves) <= _MOST_CURVES else f"the next {_MOST_CURVES - coloured} of {len(curves):,}"
        caption += f" The {coloured} weakest are in colour and {rest} in grey."

    def draw(ax: Axes) -> None:
        for index, (name, x, y) in enumerate(curves[:coloured]):
            area = "" if areas is None else f" ({areas[name]:.3f})"
            ax.plot(x, y, zorder=3, **series(index, plain(name, 14) + area))
        for _, x, y in curves[coloured:_MOST_CURVES]:
            kept = np.unique(np.linspace(0, len(x) - 1, 80).astype(int))
            ax.plot(x[kept], y[kept], color="#c3cbd3", linewidth=0.5)
        drawing.roc_axes(ax)

    return Chart("roc", "ROC curve of each class", quoted({"": result}, "roc_auc_macro") + caption, draw, 3.9)


def _mean_roc(models: Models) -> Chart:
    def draw(ax: Axes) -> None:
        grid = np.linspace(0, 1, 301) ** 2
        for model, style in lines(models):
            mean = np.mean([np.interp(grid, x, y) for _, x, y in _class_curves(model)], axis=0)
            ax.plot([0, *grid], [0, *mean], **style)
        drawing.roc_axes(ax)

    caption = quoted(models, "roc_auc_macro") + "The mean of the classes' curves, each against the rest."
    return Chart("roc", "Mean ROC curve", caption, draw)


class MulticlassReport(ClassificationReport):
    def facts(self, result: Evaluation) -> list[str]:
        return [counted(len(result.classes or []), "class")]

    def class_chapter(self, result: Evaluation) -> Chapter:
        return Chapter("Classes", [class_table(result, "class", "classes")])


REPORT = MulticlassReport(CONFUSION, ChartGroup("Scores", "roc", roc), CALIBRATION)
