"""What each name in a task's `charts` draws."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from evalspark._present.drawing import Models, champion
from evalspark._present.page import Block
from evalspark._results.evaluation import Evaluation
from evalspark._tasks import task_named
from evalspark._tasks.binary import charts as scores
from evalspark._tasks.classification import charts as classes
from evalspark._tasks.multilabel import charts as tags
from evalspark._tasks.ranking import charts as cuts
from evalspark._tasks.regression import charts as errors


class _Entry(NamedTuple):
    chapter: str
    curve: str | None
    """The curve that a result must have."""
    blocks: Callable[[Models], Iterable[Block]]
    compares: bool = True
    """Whether it can show several models."""


_ENTRIES = {
    "roc": _Entry("Ranking", "roc", scores.roc),
    "pr": _Entry("Ranking", "pr", scores.precision_recall),
    "lift": _Entry("Ranking", "lift", scores.lift),
    "confusion": _Entry("Decisions", None, classes.confusion, compares=False),
    "cost": _Entry("Decisions", "cost", scores.cost),
    "thresholds": _Entry("Decisions", "thresholds", scores.thresholds, compares=False),
    "scores": _Entry("Scores", "scores", scores.distribution, compares=False),
    "class_roc": _Entry("Scores", "roc", classes.roc),
    "calibration": _Entry("Scores", "calibration", scores.calibration),
    "density": _Entry("Errors", "density", errors.density),
    "residuals": _Entry("Errors", "residuals", errors.residuals),
    "error_by_label": _Entry("Errors", "error_by_label", errors.error_by_label),
    "at_k": _Entry("Length of the list", "at_k", cuts.at_k),
    "tags": _Entry("Tags", None, tags.by_tag),
}


def by_chapter(models: Models) -> dict[str, list[Block]]:
    """The task's charts that every model has the curves for."""
    curves = set.intersection(*map(_drawable, models.values()))
    chapters: dict[str, list[Block]] = {}
    for name in task_named(champion(models).task).charts:
        entry = _ENTRIES[name]
        if entry.curve in {None, *curves} and (entry.compares or len(models) == 1):
            chapters.setdefault(entry.chapter, []).extend(entry.blocks(models))
    return chapters


def why_missing(result: Evaluation) -> str:
    """How to get the charts that a result lacks, if it lacks any."""
    task, options = result._task, result.options
    if task.has_tags:
        return ""
    if not options[task.estimate]:
        return "Curves need a score column, and this evaluation has only hard classes."
    if result.curves or not task.charts:
        one_class = _drawable(result) != set(result.curves)
        return "Most curves need both classes among the labels, and these rows have one." if one_class else ""
    if options["charts"]:
        return "Curves were not kept: the result was stored without them, has no weight, or is one of very many slices."
    cause = "Naming metrics turns the charts off" if options["metrics"] else "The charts were turned off"
    return f"{cause}. To get them, evaluate with charts=True (in a config, charts: true)."


def _drawable(result: Evaluation) -> set[str]:
    one_class = task_named(result.task).has_positive_class and not (result.per_class()["weight"] > 0).all()
    return set(result.curves) - ({"roc", "pr", "lift", "cost", "thresholds"} if one_class else set())
