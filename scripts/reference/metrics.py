"""The tables of docs/reference/metrics.md, from the tasks' declarations."""

from collections import defaultdict

from evalspark._tasks import TASK_NAMES, task_named
from evalspark._tasks.metric import Metric
from evalspark._tasks.task import Task
from scripts.reference.text import as_code, paragraphs, table

_DIRECTIONS = {"higher": "↑", "lower": "↓", "zero": "→0", "one": "→1", None: "↔"}


def metrics_of(task: Task) -> list[Metric]:
    """All that it has. A family is shown by its example, unless some other member is listed."""
    listed = [*task.metrics, *task.on_request]
    unlisted = [family for family in task.families if not any(family.member(metric.name) for metric in listed)]
    return [*listed, *filter(None, (family.member(family.example) for family in unlisted))]


def parts() -> dict[str, str]:
    """A table for each task. A metric that an earlier task has too is only named."""
    found: dict[str, str] = {}
    defined: set[tuple[str, str]] = set()
    for task in map(task_named, TASK_NAMES):
        repeated, by_formula = [], defaultdict(list)
        for metric in metrics_of(task):
            if (metric.name, metric.latex) in defined:
                repeated.append(metric.name)
            else:
                by_formula[metric.latex, metric.better].append(metric)
            defined.add((metric.name, metric.latex))
        rows = [row(task, *alike) for alike in by_formula.values()]
        also = f"These are defined as above: {as_code(repeated)}." if repeated else ""
        found[task.name] = paragraphs(table(("Metric", "Formula", "Meaning"), rows), also)
    return found


def row(task: Task, first: Metric, *alike: Metric) -> tuple[str, str, str]:
    def name(metric: Metric) -> str:
        return f"`{metric.name}`" + r"\*" * (metric not in task.metrics)

    likewise = f" Likewise {', '.join(map(name, alike))}." if alike else ""
    return f"{name(first)} {_DIRECTIONS[first.better]}", f"${first.latex}$", first.explanation + likewise
