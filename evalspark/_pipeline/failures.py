"""What a command says, and exits with, when it does not succeed."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from evalspark._errors import InputError, pyspark_required
from evalspark._pipeline import terminal

BROKE, BAD_INPUT, GATE_FAILED = 1, 2, 3

# Spark gives one error for any file that it fails to read. Only the causes tell a bad file from a lost connection.
_BAD_FILES = {
    "is damaged, cut short or in another format than its name says ({}). Export it again, or give --format.": (
        r"is not a Parquet file|CANNOT_READ_FILE_FOOTER|Could not read footer|Parquet magic bytes not found|"
        r"can not read class org\.apache\.parquet|Couldn't deserialize thrift|ParquetDecodingException|"
        r"could not decode the dictionary|FAILED_TO_UNCOMPRESS|Corrupt snappy|Zstd(IO)?Exception|Checksum error|"
        r"Malformed ORC file|Illegal type id|Buffer size too small|InvalidProtocolBufferException|"
        r"not a gzip file|incorrect header check|ZipException|gzip stream CRC failure|"
        r"Unexpected end of (ZLIB )?(input )?stream$"
    ),
    "holds a column in another type than the other files do ({}). Write every file with the same types.": (
        r"(?<=SchemaColumnConvertNotSupportedException: ).+"
    ),
    "has a colon in its name, which Spark cannot open ({}). Rename it.": r"Relative path in absolute URI",
}
_LOST_CONNECTION = re.compile(r"java\.net\.(Socket|Connect|UnknownHost)|javax\.net\.ssl")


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
    if message := bad_file(error):
        return BAD_INPUT, message
    if is_from_spark(error):
        return BROKE, f"Spark failed: {spark_message(error)}\nSet EVALSPARK_DEBUG=1 for the traceback and Spark's log."
    return BROKE, None


def bad_file(error: Exception, name: str = "the input") -> str | None:
    """What to tell the user, if a file's own fault is why it could not be read."""
    said = str(error)
    if _LOST_CONNECTION.search(said):
        return None
    file = re.search(r"(?:reading file|converted in file|input source) '?(?:file:/*(?=/))?(\S*[^\s.':])", said)
    for message, causes in _BAD_FILES.items():
        if cause := re.search(causes, said, re.IGNORECASE | re.MULTILINE):
            return f"{unquote(file[1]) if file else f'A file of {name}'} {message.format(cause[0])}"
    return None


def is_from_spark(error: BaseException) -> bool:
    """Whether Spark raised this. Its classes differ between versions and between classic Spark and Connect."""
    return type(error).__module__.startswith(("pyspark.", "py4j."))


def spark_message(error: BaseException) -> str:
    """What Spark said, and the root cause, without the stack frames and query plan."""
    text = re.split(r"\n\s*at [\w.$/]+\(|\n+JVM stacktrace:|;\n['A-Z]|\n+Driver stacktrace:", str(error))[0]
    text = re.sub(r"^An error occurred while calling \S+\n: |\s*SQLSTATE: \w+", "", text.strip())
    if (causes := re.findall(r"^Caused by: (.+)", str(error), re.MULTILINE)) and causes[-1] not in text:
        text += f"\nCaused by: {causes[-1]}"
    return text if len(text) <= 1500 else f"{text[:500]} ... {text[-1000:]}"
