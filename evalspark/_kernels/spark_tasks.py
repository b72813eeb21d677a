"""Stages as functions for Spark's `mapInArrow`."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from evalspark._kernels.feed import Feed
from evalspark._kernels.reading.parts import Part
from evalspark._kernels.regrouping import QueryPiece
from evalspark._kernels.spec import Refusal
from evalspark._kernels.stages import TOTALS, Mail, Stage
from evalspark._kernels.state.base import State
from evalspark._kernels.wire import pack, travels, unpack
from evalspark._kernels.worker import ArrowFunction

_FEW_TASKS = 32
_LARGE_MESSAGES = (State, QueryPiece)
_ABORTED = "evalspark stopped this job: "


@travels
@dataclass
class Refused:
    reason: str


def on_rows(stage: Stage) -> ArrowFunction:
    """A first stage whose batches are the rows themselves."""

    return _packed(lambda batches: _reading(stage, batches, _task_number()), stage)


def _task_number() -> int:
    """A number that no other task has. Serverless compute may give a task no context to ask."""
    from pyspark import TaskContext

    context = TaskContext.get()
    return context.partitionId() if context else secrets.randbits(62)


def on_parts(stage: Stage, feed: Feed, parts: Sequence[Part]) -> ArrowFunction:
    """A first stage whose batches hold only the numbers of the parts that it is to read."""

    def mail(batches: Iterator[pa.RecordBatch]) -> Mail:
        for number in [number for batch in batches for number in batch.column(0).to_pylist()]:
            yield from _reading(stage, feed.batches(parts[number], number), number)

    return _packed(mail, stage)


def on_messages(stage: Stage) -> ArrowFunction:
    return _packed(lambda batches: stage.work(unless_refused(unpack(batches))), stage)


def unless_refused(messages: Iterable[object]) -> Iterator[object]:
    for message in messages:
        if isinstance(message, Refused):
            raise Refusal(message.reason)
        yield message


def refusal_in(error: Exception) -> str | None:
    """On the driver, the reason why a task aborted the job, if that is what the error reports."""
    found = re.search(_ABORTED + r'("(?:[^"\\]|\\.)*")', str(error))
    return json.loads(found[1]) if found else None


def _reading(stage: Stage, rows: Iterator[pa.RecordBatch], task: int) -> Mail:
    """Failing a task is the only way to stop the others, but it fills Spark's log with stack traces.

    So a refusal fails the task only if the scan is likely to go on for long. Otherwise it travels as a message.
    """
    try:
        yield from stage.work(rows, task)
    except Refusal as refusal:
        if task >= _FEW_TASKS or next(rows, None) is not None:
            raise RuntimeError(_ABORTED + json.dumps(str(refusal))) from None
        raise


def _packed(mail: Callable[[Iterator[pa.RecordBatch]], Mail], stage: Stage) -> ArrowFunction:
    def with_refusal(batches: Iterator[pa.RecordBatch]) -> Mail:
        try:
            yield from mail(batches)
        except Refusal as refusal:
            yield TOTALS, Refused(str(refusal))

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # A metric outside its domain is NaN by design, and the driver says why.
        with np.errstate(all="ignore"):
            yield from pack(with_refusal(iter(batches)), stage.partitions, spaced=_LARGE_MESSAGES)

    return run
