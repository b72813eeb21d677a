"""What a command says, and exits with, when it does not succeed."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from evalspark._errors import InputError, pyspark_required
from evalspark._pipeline import terminal

BROKE, BAD_INPUT, GATE_FAILED = 1, 2, 3


class GateFailed(Exception):
    """The job did its work and stored it, and the verdict is a failure."""


class SetupError(RuntimeError):
    """The machine lacks something that the job needs. The message says how to supply it."""


@contextmanager
def explained() -> Iterator[None]:
    """Turn an exception into a message on standard error and `SystemExit` with the documented code."""
    try:
        with pyspark_required():
            yield
    except Exception as error:
        code, message = _judge(error)
        if message is None or os.environ.get("EVALSPARK_DEBUG"):
            traceback.print_exc()
        terminal.error(message or f"The job broke: {type(error).__name__}. The traceback is above.")
        # Databricks shows the exception that ended a task, so keep the cause attached.
        raise SystemExit(code) from error


def _judge(error: Exception) -> tuple[int, str | None]:
    if isinstance(error, GateFailed):
        return GATE_FAILED, str(error)
    if isinstance(error, InputError):
        return BAD_INPUT, str(error)
    if isinstance(error, SetupError | ModuleNotFoundError):
        return BROKE, str(error)
    if is_from_spark(error):
        return BROKE, f"Spark failed: {spark_message(error)}\nSet EVALSPARK_DEBUG=1 for the traceback and Spark's log."
    return BROKE, None


def is_from_spark(error: BaseException) -> bool:
    """Whether Spark raised this. Its classes differ between versions and between classic Spark and Connect."""
    return type(error).__module__.startswith(("pyspark.", "py4j."))


def spark_message(error: BaseException) -> str:
    """What Spark said, without its stack frames and query plan."""
    text = re.split(r"\n\s*at [\w.$/]+\(|\n+JVM stacktrace:|;\n['A-Z]|\n+Driver stacktrace:", str(error))[0]
    text = re.sub(r"^An error occurred while calling \S+\n: |\s*SQLSTATE: \w+", "", text.strip())
    return text if len(text) <= 1500 else f"{text[:500]} ... {text[-1000:]}"
