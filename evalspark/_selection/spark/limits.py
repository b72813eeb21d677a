"""Refuse work that could not finish, before any of it starts."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark._core.errors import InputError, counted
from evalspark._io.spark.columns import column, is_ml_vector
from evalspark._selection.problem import Problem
from evalspark._selection.spark.columns import feature_values
from evalspark._selection.spark.folds import SparkFoldRoles

# 80 MB. A task holds several copies (as sent, as pandas, the training rows, the estimator's own) and must stay under
# 1 GB, and Spark Connect refuses messages over 128 MB.
MOST_VALUES = 10_000_000
MOST_MLLIB_FOLDS = 500
MOST_MLLIB_LEFT_OUT = 100

_USE_MLLIB = (
    "Use an MLlib estimator, which trains on the whole cluster, or pass fewer rows or features. If the rows fit in "
    "memory, pass a pandas or Polars frame, which trains in process with no such limit."
)


def require_fits_a_worker(problem: Problem, data: DataFrame) -> None:
    """Reads no more rows than could be accepted."""
    fields = [data.schema[name] for name in dict.fromkeys([*problem.features, *problem.carried])]
    lists = [feature_values(f) for f in fields if is_ml_vector(f.dataType) or isinstance(f.dataType, T.ArrayType)]
    first = data.select(*map(F.size, lists)).first() if lists else None
    width = len(fields) + sum(max((size or 1) - 1, 0) for size in first or ())
    most_rows = MOST_VALUES // width
    texts = [column(field.name) for field in fields if isinstance(field.dataType, T.StringType | T.BinaryType)]
    size = sum((F.coalesce(F.octet_length(text), F.lit(0)) for text in texts), F.lit(0)).alias("size")
    sample = data.select(size).limit(most_rows + 1)
    rows, text_bytes = sample.agg(F.count("*"), F.sum("size")).collect()[0]
    if rows * width + (text_bytes or 0) // 8 > MOST_VALUES:
        found = f"over {most_rows:,}" if rows > most_rows else f"{rows:,}"
        raise InputError(
            f"On Spark, a scikit-learn estimator trains in one worker, on at most {MOST_VALUES:,} values (rows times "
            f"columns, with 8 bytes of text as a value). The data has {found} rows of {counted(width, 'column')}"
            f"{' and long text' if rows <= most_rows else ''}. {_USE_MLLIB}"
        )


def require_few_mllib_folds(folds: SparkFoldRoles) -> None:
    count, most = len(folds.names), MOST_MLLIB_LEFT_OUT if folds.leaves_one_out else MOST_MLLIB_FOLDS
    if count > most:
        raise InputError(
            f"Each MLlib fit takes several Spark jobs, so this splitter may make at most {most} folds, not {count:,}. "
            "Use KFold, or a scikit-learn estimator, whose fits share a job."
        )


def require_small_results(problem: Problem, folds: SparkFoldRoles) -> None:
    """Of scikit-learn's fits, whose folds and predictions the driver holds."""
    if problem.rows * len(problem.target.classes) > MOST_VALUES:
        raise InputError(
            f"{counted(problem.rows, 'row')} with {len(problem.target.classes):,} class probabilities each are "
            f"over the {MOST_VALUES:,} values that a scikit-learn fit may return. {_USE_MLLIB}"
        )
    if problem.rows * folds.bytes_per_row > 8 * MOST_VALUES:
        raise InputError(
            f"With a scikit-learn estimator, rows times folds may be at most {8 * MOST_VALUES:,} under this "
            f"splitter, not {problem.rows:,} times {len(folds.names):,}. Use fewer folds, or an MLlib estimator."
        )
