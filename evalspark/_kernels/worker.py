"""A task's dealings with Spark and with the Python worker that runs it."""

from __future__ import annotations

import gc
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa

from evalspark._kernels.spec import Refusal

T = TypeVar("T")
Stage = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]

_FEW_PARTITIONS = 32
_ABORTED = "evalspark stopped this job: "


def partition_id() -> int:
    from pyspark import TaskContext

    task = TaskContext.get()
    return task.partitionId() if task else 0


def abort_if_long(refusal: Refusal, unread: Iterator[pa.RecordBatch]) -> None:
    """Fail the task, which is the only way to stop the other tasks, unless the scan is likely to end soon anyway.

    A failed task fills Spark's log with stack traces, so a small table's refusal travels to the driver as a value.
    """
    if partition_id() >= _FEW_PARTITIONS or next(unread, None) is not None:
        raise RuntimeError(_ABORTED + json.dumps(str(refusal))) from None


def refusal_in(error: Exception) -> str | None:
    """On the driver, the reason why a task aborted the job, if that is what the error reports."""
    found = re.search(_ABORTED + r'("(?:[^"\\]|\\.)*")', str(error))
    return json.loads(found[1]) if found else None


def once_per_worker(work: Callable[[], T]) -> T:
    """Code that travels by value gets new globals in every task, so the answers are kept on a module that stays."""
    answers: dict[str, T] = vars(sys).setdefault("_evalspark_answers", {})
    if work.__name__ not in answers:
        answers[work.__name__] = work()
    return answers[work.__name__]


def _freeze_garbage() -> None:
    """Spark collects garbage after each task, and walking the imported modules takes longer than a small task.

    This exempts what is alive after a worker's first task. Reference counting still frees it.
    """
    gc.collect()
    gc.freeze()


def tuned(function: Stage) -> Stage:
    """The same stage, with two of a Python worker's overheads taken away."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # glibc keeps freed memory in proportion to the largest block under 32 MB that it has seen freed. Otherwise
        # every chunk's arrays go back to the system, and fault in again page by page.
        np.empty(31 << 20, np.uint8)
        yield from function(batches)
        once_per_worker(_freeze_garbage)

    return run
