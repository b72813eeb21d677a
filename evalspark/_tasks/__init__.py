"""The kinds of prediction that can be evaluated, each in a folder whose `task.py` defines `TASK`."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalspark._core.errors import InputError, suggestion

if TYPE_CHECKING:
    from evalspark._tasks.task import Task

# Names rather than imports, so that a command can list the tasks without waiting for NumPy.
TASK_NAMES = ("binary", "multiclass", "multilabel", "regression", "ranking", "mean")


def task_named(name: object) -> "Task":
    if not isinstance(name, str) or name not in TASK_NAMES:
        raise InputError(f"task cannot be {name!r}. {suggestion(name, TASK_NAMES)}")
    task: Task = import_module(f"{__name__}.{name}.task").TASK
    return task
