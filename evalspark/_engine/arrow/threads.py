"""Run the stages in this process, on a thread for each core. NumPy and Arrow let go of the GIL while they work."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import TypeVar

import numpy as np

from evalspark._core.errors import InputError
from evalspark._kernels.feed import Feed
from evalspark._kernels.reading.parts import ChangedFile, DamagedFile, Part
from evalspark._kernels.stages import Mail, Stage
from evalspark._kernels.worker import keep_freed_memory

T = TypeVar("T")
Found = TypeVar("Found")

_ROWS_WORTH_A_THREAD = 1 << 16


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(rows: int) -> int:
    return min(cores(), 1 + rows // _ROWS_WORTH_A_THREAD)


def scan_in_threads(firsts: Sequence[tuple[Stage, Feed, Sequence[Part]]], later: Sequence[Stage]) -> list[object]:
    """Each table's parts have a first stage of their own, and their messages meet in the later ones."""
    keep_freed_memory()
    stopped = Event()
    tasks = [
        partial(first.work, _until(stopped, feed.batches(part, number)), number)
        for first, feed, parts in firsts
        for number, part in enumerate(parts)
    ]
    inboxes = _delivered(tasks, stopped)
    for stage in later:
        inboxes = _delivered([partial(stage.work, _until(stopped, _emptying(inbox))) for inbox in inboxes], stopped)
    return [message for inbox in inboxes for message in inbox]


def read_each(read: Callable[[T], Found], items: Sequence[T]) -> list[Found]:
    """What is found in each piece or part, in their order."""
    try:
        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(read, items))
    except (ChangedFile, DamagedFile) as error:
        raise InputError(str(error)) from None


def _delivered(tasks: Sequence[Callable[[], Mail]], stopped: Event) -> list[list[object]]:
    """Run the tasks, and give each partition's messages in the order of the tasks, so that rounding repeats."""

    def run(task: Callable[[], Mail]) -> list[tuple[int, object]]:
        try:
            # A metric outside its domain is NaN by design, and the driver says why.
            with np.errstate(all="ignore"):
                return list(task())
        except Exception:
            # The first failure stops the other tasks, and is the one to report.
            if stopped.is_set():
                return []
            stopped.set()
            raise

    inboxes: dict[int, list[object]] = defaultdict(list)
    with ThreadPoolExecutor(cores()) as pool:
        try:
            for mail in pool.map(run, tasks) if len(tasks) > 1 else map(run, tasks):
                for partition, message in mail:
                    inboxes[partition].append(message)
        except BaseException:
            stopped.set()
            raise
    return [inboxes[partition] for partition in sorted(inboxes)]


def _until(stopped: Event, items: Iterable[T]) -> Iterator[T]:
    """After a refusal or Ctrl-C, the other threads stop at their next batch."""
    for item in items:
        if stopped.is_set():
            raise InterruptedError
        yield item


def _emptying(inbox: list[object]) -> Iterator[object]:
    """The messages, each let go of once it is taken."""
    inbox.reverse()
    while inbox:
        yield inbox.pop()
