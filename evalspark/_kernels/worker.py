"""What lasts from task to task in a Python worker."""

from __future__ import annotations

import gc
import pickle
import sys
import zipimport
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa

T = TypeVar("T")
ArrowFunction = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


def once_per_worker(work: Callable[[], T]) -> T:
    """Code that travels by value gets new globals in every task, so the answers are kept on a module that stays."""
    answers: dict[str, T] = vars(sys).setdefault("_evalspark_answers", {})
    if work.__name__ not in answers:
        answers[work.__name__] = work()
    return answers[work.__name__]


def unpickled(stage: bytes) -> ArrowFunction:
    """A worker runs many tasks of one stage, and loading its code takes as long as a small task, so it keeps one."""
    last: tuple[bytes, ArrowFunction] | None = vars(sys).get("_evalspark_stage")
    if last is None or last[0] != stage:
        last = vars(sys)["_evalspark_stage"] = stage, pickle.loads(zlib.decompress(stage))
    return last[1]


def keep_freed_memory() -> None:
    """glibc keeps freed memory in proportion to the largest block under 32 MB that it has seen freed.

    Otherwise every chunk's arrays go back to the system, and fault in again page by page.
    """
    np.empty(31 << 20, np.uint8)


def _freeze_garbage() -> None:
    """Spark collects garbage after each task, and walking the imported modules takes longer than a small task.

    This exempts what is alive after a worker's first task. Reference counting still frees it.
    """
    gc.collect()
    gc.freeze()


def _forget_archives() -> None:
    """Before each task, Spark has every cached importer read its archive's index again, which can take 0.15 s.

    An importer that is dropped from the cache is made again when an import needs it.
    """
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]


def tuned(function: ArrowFunction) -> ArrowFunction:
    """The same function, with three of a Python worker's overheads taken away."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        keep_freed_memory()
        yield from function(batches)
        once_per_worker(_freeze_garbage)
        _forget_archives()

    return run
