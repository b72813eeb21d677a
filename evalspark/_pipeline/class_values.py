"""Class values from flags and YAML, where 1 and "1" cannot be told apart, in the type of the label column."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, IntegralType, NumericType, StringType

from evalspark._errors import InputError
from evalspark._inputs.columns import find_field

_PYTHON_TYPES: dict[type, Any] = {BooleanType: bool, IntegralType: int, NumericType: float}


def typed_like_label(values: Sequence[object], data: DataFrame, label: str, option: str) -> list[object]:
    field = find_field(data, label, "label")
    if isinstance(field.dataType, StringType):
        return [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
    wanted = next((python for spark, python in _PYTHON_TYPES.items() if isinstance(field.dataType, spark)), Any)
    try:
        return [TypeAdapter(wanted).validate_python(value) for value in values]
    except ValidationError as error:
        raise InputError(
            f"{option} names the class {error.errors()[0]['input']!r}, but the label column {field.name!r} is of type "
            f"{field.dataType.simpleString()}. Give the class as it is written in the data."
        ) from None
