"""Tell a model that failed, which a search sets aside, from a cancel or a full session, which stop it."""

import re

from evalspark._core.errors import InputError
from evalspark._io.spark.errors import is_from_spark

# Spark has no exception class for a cancel. When a query fails, it cancels the query's other jobs itself and lists
# them as suppressed.
_CANCELLED = re.compile(
    r"^(?!\s*Suppressed:).*(Job \d+ cancelled|OPERATION_CANCELED|SESSION_CLOSED|SparkContext was shut down"
    r"|stopped SparkContext)",
    re.MULTILINE,
)


def is_cancel(error: BaseException | None) -> bool:
    """Whether someone stopped Spark's work, even if an estimator has wrapped Spark's error in its own."""
    if error is None:
        return False
    said_by_spark = is_from_spark(error) and _CANCELLED.search(str(error))
    return bool(said_by_spark) or is_cancel(error.__cause__ or error.__context__)


def reason_or_raise(error: Exception) -> str:
    """Why a model failed, without the stack traces that Spark wraps around that. A cancel is raised again."""
    if is_cancel(error):
        raise error
    if "ML_CACHE_SIZE_OVERFLOW" in str(error):
        # Whichever model came next would have failed, so setting this one aside would crown another unfairly.
        raise InputError(
            "The models that this Spark session holds fill the memory that it allows them. Delete models that you no "
            "longer need, use fewer folds or smaller models, or run on classic compute."
        ) from error
    lines = [line.strip() for line in str(error).splitlines()]
    causes = [line.removeprefix("Caused by: ") for line in lines if line.startswith("Caused by: ")]
    java = [line.removeprefix(": ") for line in lines if line.startswith(": ")]
    python = [line for line in lines if re.match(r"[\w.]*(Error|Exception): ", line)]
    plain = f"{type(error).__name__}: {next(filter(None, lines), '')}"
    return [*causes[-1:], *java, *python, plain][0][:400]
