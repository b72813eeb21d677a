"""Custom metrics: SQL expressions that the user wrote."""

import re

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType

from evalspark._core.errors import InputError
from evalspark._io.spark.columns import quoted
from evalspark._tasks.projection import CustomColumn

# Quoted text is matched first, so that braces inside it are left alone.
_PLACEHOLDER = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|\{(\w+)\}""")
_ROW_FAILURE = re.compile(r"(?:Arithmetic|ArrayIndexOutOfBounds|DateTime|NumberFormat|SparkRuntime)Exception: (.+)")


def custom_column(data: DataFrame, custom: CustomColumn) -> Column:
    name, placeholders = custom.metric, custom.placeholders

    def substitute(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        if match[1] not in placeholders:
            known = ", ".join(f"{{{key}}}" for key in placeholders)
            raise InputError(f"The custom metric {name!r} uses {match[0]}, but this model has only {known}.")
        value = placeholders[match[1]]
        return quoted(value) if isinstance(value, str) else f"double('{value!r}')"

    _refuse_text_as_number(data, custom)
    try:
        # Inside coalesce a generator cannot multiply rows, and beside a plain column an aggregate cannot merge them.
        expression = F.coalesce(F.expr(_PLACEHOLDER.sub(substitute, custom.sql)))
        kind = data.select(expression, "*").schema[0].dataType
    except AnalysisException as error:
        raise InputError(
            f"The custom metric {name!r} is not a SQL expression with one value for each row: {_first_line(error)}"
        ) from None
    if not isinstance(kind, NumericType | BooleanType):
        raise InputError(f"The custom metric {name!r} gives {kind.simpleString()}, not a number. Cast it to double.")
    return expression.cast("double")


def _refuse_text_as_number(data: DataFrame, custom: CustomColumn) -> None:
    """Without ANSI mode, Spark cuts the text 2.5 down to 2 in order to compare it with an integer."""
    for field in data.schema:
        name = rf"(?<![\w.])`?{re.escape(field.name)}`?(?!\w)"
        comparison = rf"(?i){name}\s*([<>=!]+|(not\s+)?(between|in\s*\())\s*[-\d{{]|[\d}}]\s*[<>=!]+\s*{name}"
        if "decimal_mark" in field.metadata and re.search(comparison, custom.sql):
            raise InputError(
                f"The custom metric {custom.metric!r} compares {field.name!r} with a number, but that column was read "
                "as text, to keep its values as they are written. Quote the number, or cast the column to double."
            )


def row_failure(error: Exception) -> str | None:
    """Spark's words, if the error is ANSI mode's for a value that an expression cannot take."""
    # Spark 4 raises these kinds as Python classes, and Spark 3.5 names them inside a Java error.
    found = _ROW_FAILURE.search(f"{type(error).__name__}: {error}")
    return found[1] if found else None


def _first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0]
