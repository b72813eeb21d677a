"""The output of a local JVM, kept off the terminal."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_STAGE = re.compile(r"\r\[Stage \d+:[^\r]*?\((\d+) \+ \d+\) / (\d+)\][^\r]*\r?$")
_log: IO[bytes] | None = None


@contextmanager
def captured() -> Iterator[None]:
    """Give a JVM that starts in this block a nameless file as its standard output and error.

    Log4j settings would not do: the JVM and Spark's launcher print warnings of their own.
    """
    global _log
    if os.environ.get("EVALSPARK_DEBUG"):
        yield
        return
    # It stays open for as long as the JVM writes to it.
    _log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(_log.fileno(), stream)
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def tail(size: int) -> str:
    """The last bytes that the JVM wrote."""
    if _log is None or sys.platform == "win32":
        return ""
    end = os.fstat(_log.fileno()).st_size
    return os.pread(_log.fileno(), size, max(0, end - size)).decode(errors="replace")


def stage_progress() -> str:
    """How far the running stage is, from Spark's own progress bar."""
    found = _STAGE.search(tail(400))
    return f"{found[1]} of {found[2]} tasks" if found else ""
