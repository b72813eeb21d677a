"""What a task adds to the reports on its results. Each task's `charts.py` defines one as `REPORT`."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalspark._present import drawing
from evalspark._present.drawing import INK, plain, series
from evalspark._present.page import Axes, Block, Chapter, Notice
from evalspark._present.wording import for_each, number, title
from evalspark._results.evaluation import Evaluation

Models = Mapping[str, Evaluation]
"""Results on the same rows, the champion first. A lone model has the empty name."""


class ChartGroup(NamedTuple):
    chapter: str
    curve: str | None
    """The curve that a result must have."""
    blocks: Callable[[Models], Iterable[Block]]
    compares: bool = True
    """Whether it can show several models."""


class TaskReport:
    def __init__(self, *charts: ChartGroup) -> None:
        self._charts = charts

    def charts(self, models: Models) -> dict[str, list[Block]]:
        """By chapter, the charts that every model has the curves for."""
        curves = set.intersection(*map(self.drawable_curves, models.values()))
        chapters: dict[str, list[Block]] = {}
        for group in self._charts:
            if group.curve in {None, *curves} and (group.compares or len(models) == 1):
                chapters.setdefault(group.chapter, []).extend(group.blocks(models))
        return chapters

    def drawable_curves(self, result: Evaluation) -> set[str]:
        return set(result.curves)

    def why_missing(self, result: Evaluation) -> str:
        """How to get the charts that a result lacks, if it lacks any."""
        options = result.options
        if result.curves or not any(group.curve for group in self._charts):
            return ""
        if not options[result._task.estimate]:
            return "Curves need a score column, and this evaluation has only hard classes."
        if options["charts"]:
            causes = "the result was stored without them, has no weight, or is one of very many slices"
            return f"Curves were not kept: {causes}."
        cause = "Naming metrics turns the charts off" if options["metrics"] else "The charts were turned off"
        return f"{cause}. To get them, evaluate with charts=True (in a config, charts: true)."

    def class_shares(self, result: Evaluation) -> dict[Any, float]:
        """Each class's share of the labels' weight, if every row has one class."""
        return {}

    def facts(self, result: Evaluation) -> list[str]:
        """What the line under the title says of the labels."""
        return []

    def first_things(self, models: Models) -> list[Notice]:
        """What a report must say even before its leading metric."""
        return []

    def class_chapter(self, result: Evaluation) -> Chapter:
        return Chapter("Classes", [])

    def frames(self, result: Evaluation) -> dict[str, pd.DataFrame]:
        """The tables that MLflow is given beside the metrics."""
        return {}


def champion(models: Models) -> Evaluation:
    return next(iter(models.values()))


def lines(models: Models, alone: str = "") -> list[tuple[Evaluation, dict[str, Any]]]:
    """Each model, with the style and label of its line. `alone` labels a lone model's."""
    first = [{"color": INK, "linestyle": (0, (6, 2))}] if len(models) > 1 else []
    styles = first + [series(index) for index in range(len(models))]
    return [
        (models[name], {**style, "label": plain(name, 22) or alone})
        for name, style in zip(models, styles, strict=False)
    ]


def quoted(models: Models, metric: str) -> str:
    """The start of a caption: each model's value of the metric."""
    values = {name: number(model[metric], metric) for name, model in models.items() if metric in model}
    return f"{title(metric, capital=True)} is {for_each(values)}. " if values else ""


def inner_bins(bins: pd.DataFrame) -> pd.DataFrame:
    """The bins that have two ends, each with its share of all the weight."""
    ends = bins.filter(regex="lower$|upper$")
    return bins.assign(share=bins["weight"] / bins["weight"].sum())[np.isfinite(ends).all(axis=1)]


def draw_bins(ax: Axes, bins: pd.DataFrame, style: dict[str, Any]) -> None:
    """Draw `inner_bins` as a histogram. Empty bins are not stored, so they are put back."""
    if not bins.empty:
        edges = np.union1d(bins["lower"], bins["upper"])
        drawing.histogram(ax, bins.groupby("lower")["share"].sum().reindex(edges[:-1], fill_value=0), edges, style)


def report_of(result: Evaluation) -> TaskReport:
    report: TaskReport = import_module(f"evalspark._tasks.{result.task}.charts").REPORT
    return report
